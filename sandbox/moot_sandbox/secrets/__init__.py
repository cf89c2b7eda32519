"""Keep secrets out of the text that a model is given."""
