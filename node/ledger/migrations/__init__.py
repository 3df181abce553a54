"""The ledger's revisions. `open_ledger` applies those that are missing."""
