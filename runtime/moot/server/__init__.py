"""`moot serve`: the HTTP face of a host."""
