"""SDS channels: one state key holds a channel and all its members at this site."""

from .core import SdsCore

CORE = SdsCore

__all__ = ["CORE", "SdsCore"]
