"""The peerloom command."""
