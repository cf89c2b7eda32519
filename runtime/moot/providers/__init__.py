"""Reaching models: wire formats, programs, and the limits on calling them."""
