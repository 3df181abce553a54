"""Every setting of a node, and how a config file is read and written."""
