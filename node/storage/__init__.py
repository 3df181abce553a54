"""The data folder, the spool in it, and writes that survive a power cut."""
