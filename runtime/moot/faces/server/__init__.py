"""This package is `moot serve`: the HTTP API, the web page and MCP on one port."""
