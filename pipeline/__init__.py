"""Image in, verdict out. Nothing here listens on a socket or opens a database."""
