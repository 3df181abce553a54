"""Stage I: files, datasets and arrays become radiographs."""
