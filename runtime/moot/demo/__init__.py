"""`moot demo` runs a council and an arena on a bundled project, with scripted replies."""
