"""Free-text questions over the tools of triage. Research only: the node uses none of it."""
