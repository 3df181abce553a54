"""Stage II: what is measured on every image."""
