"""The page for people at a desktop: static files that use the HTTP API."""
