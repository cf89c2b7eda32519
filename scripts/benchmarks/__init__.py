"""Moot measured against its floors and its peers. Run them with `scripts/bench`."""
