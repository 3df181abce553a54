"""The web console: pages, a JSON API, health and metrics."""
