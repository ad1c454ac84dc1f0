"""The keys of other sites."""

from .core import SitesCore

CORE = SitesCore

__all__ = ["CORE", "SitesCore"]
