"""Single-agent mode: what the built-in agent gains when it works in the user's own folder."""
