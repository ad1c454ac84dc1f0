"""p2panda replication: announcements, log heights, set reconciliation and live mode."""

from .core import PandaCore

CORE = PandaCore

__all__ = ["CORE", "PandaCore"]
