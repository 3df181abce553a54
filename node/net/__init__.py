"""Ports, associations, and our cures for pynetdicom."""
