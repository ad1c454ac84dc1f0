"""Scuttlebutt: classic messages, EBT notes, commands and exports."""
