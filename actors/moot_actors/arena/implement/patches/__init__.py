"""These pure functions read a patch's text. They run nothing."""
