"""The files of a run, and which destination gets which."""
