"""Results and progress as people and other tools read them."""
