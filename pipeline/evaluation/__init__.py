"""Labelled images in; metrics, calibration and reports out."""
