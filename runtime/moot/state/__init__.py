"""What Moot keeps between runs: the ledger, outcome memory, approvals, spending and the run store."""
