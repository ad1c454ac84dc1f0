"""Scalable Data Sync: group logs over an unreliable broadcast, with repair."""
