"""The same peers on a virtual clock and a faulty network."""
