"""This package is the side that `moot worker` runs: it takes tasks from a queue and carries them out."""
