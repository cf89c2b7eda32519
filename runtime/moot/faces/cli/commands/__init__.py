"""The commands that are not operations: they set Moot up, or keep a process running."""
