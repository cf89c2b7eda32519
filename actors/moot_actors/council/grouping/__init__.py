"""This package decides which findings are one issue, with a model or without."""
