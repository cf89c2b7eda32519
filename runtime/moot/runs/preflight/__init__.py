"""What is settled before any model is called."""
