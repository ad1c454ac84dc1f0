"""A Swarm node: Kademlia, Hive, retrieval, pushsync, pullsync, postage and accounting."""

from .core import SwarmCore

CORE = SwarmCore

__all__ = ["CORE", "SwarmCore"]
