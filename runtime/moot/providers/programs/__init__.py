"""Members that are programs: a command of the user's own, or a known agent CLI."""
