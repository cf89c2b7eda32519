"""Who does what in a run, and the rules that they apply. Not public API: import from `moot`."""
