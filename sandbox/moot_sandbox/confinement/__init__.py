"""Run a command so that it sees only what it was given and leaves no process behind."""
