"""Ground truth for the images that a node holds."""
