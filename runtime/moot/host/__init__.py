"""Runs that are asked for from afar: what `moot serve` and `moot mcp` have in common."""
