"""These small helpers know nothing of runs or models."""
