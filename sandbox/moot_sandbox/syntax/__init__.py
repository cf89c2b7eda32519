"""Read source code. A parser is loaded only when a file needs it."""
