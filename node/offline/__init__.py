"""Triage and calibration of files, with no server."""
