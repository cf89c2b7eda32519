"""Git on the host: for the user's checkout and for objects, never for files that a contestant wrote."""
