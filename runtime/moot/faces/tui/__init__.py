"""`moot tui`: a conversation with the agent, the council and the arena, drawn by Textual."""
