"""From labelled images to a bundle. The only package that imports torch."""
