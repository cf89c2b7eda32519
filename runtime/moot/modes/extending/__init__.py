"""What a caller adds to a mode: its own functions as tools and checks, and the tools of MCP servers."""
