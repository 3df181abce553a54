"""The whole loop on one machine: a sender, the node and an archive."""
