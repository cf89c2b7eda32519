"""One job for each kind of request: its preflight, and the coordinator that does the work."""
