"""A council's preflight seats the members and sizes their prompts."""
