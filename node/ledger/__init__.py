"""The ledger, which is the only truth about cases and deliveries."""
