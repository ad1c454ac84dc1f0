"""Watching a site: its figures, Prometheus metrics and the dashboard."""
