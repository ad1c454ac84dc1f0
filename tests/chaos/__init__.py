"""Crash tests on the real stack. `make chaos` runs the full form."""
