"""What Moot knows of each language and its tools: one file each, behind `base.Ecosystem`."""
