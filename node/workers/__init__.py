"""The work on a case, and the processes that do it."""
