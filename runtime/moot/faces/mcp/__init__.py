"""Moot as an MCP server, over a `Host`."""
