"""The one client for language models, with its limits and its circuit breaker."""
