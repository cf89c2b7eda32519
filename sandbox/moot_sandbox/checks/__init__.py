"""A project's tests, type check and lint: finding them, running them and reading what they report."""
