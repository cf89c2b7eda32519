"""Each mode has one folder, with its preflight and whatever else only that mode needs."""
