"""The outbox, and a file for each kind of destination."""
