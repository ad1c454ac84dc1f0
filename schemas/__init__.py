"""Bytes to values and back: envelopes, commands, configuration, keys and wire formats."""
