"""A run from its request to its stored result, whichever face asked for it."""
