"""Search spaces, and the ledger that proposes, prunes and records trials."""
