"""What `moot doctor` finds, and how it says so."""
