"""This package runs requests for remote callers. `moot serve` and `moot mcp` both build on it."""
