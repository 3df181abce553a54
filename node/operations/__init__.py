"""Checking, watching, backing up and tidying a node."""
