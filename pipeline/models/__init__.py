"""The bundle and site-profile formats, and the shipped bundle."""
