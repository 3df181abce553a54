"""A run and its source header in, DICOM datasets out. There is a file for each object."""
