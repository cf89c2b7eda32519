"""This package carries bytes to a Temporal task queue and back. It knows nothing of arenas."""
