"""Building the context of a run from files and diffs, and dividing one that is too large."""
