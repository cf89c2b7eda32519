"""Git and confined processes, with no knowledge of models. Not public API: import from `moot`."""
