"""Fetching past chest studies from the PACS, to validate on. Nothing is sent back."""
