"""Reading, checking and editing `moot.json`."""
