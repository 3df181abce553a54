"""Noticing that a device's films are no longer like those that were calibrated on."""
