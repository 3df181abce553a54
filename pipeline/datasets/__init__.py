"""Label tables, and the examples and splits that are read from them."""
