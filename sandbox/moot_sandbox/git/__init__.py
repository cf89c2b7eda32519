"""Git on the host: for the primary checkout and for objects, never for files that a contestant wrote."""
