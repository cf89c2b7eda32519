"""The web page is a set of static files that use the HTTP API."""
