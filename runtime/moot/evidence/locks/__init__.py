"""A change to a lock file as a short account: packages, versions and sources."""
