"""Stage IV: explanations, and the pictures of them."""
