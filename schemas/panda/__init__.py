"""p2panda, version 1: Bamboo entries, operations and replication messages."""
