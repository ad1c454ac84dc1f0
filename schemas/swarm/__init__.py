"""Swarm DISC: chunks, files, stamps, addresses and messages, byte for byte as Bee has them."""
