"""A finished run, and its trace, captions and picture."""
