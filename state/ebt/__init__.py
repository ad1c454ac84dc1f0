"""Scuttlebutt feeds, replicated by epidemic broadcast trees."""

from .core import EbtCore

CORE = EbtCore

__all__ = ["CORE", "EbtCore"]
