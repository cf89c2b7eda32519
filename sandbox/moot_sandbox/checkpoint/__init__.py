"""Record what is done to a folder, and put it back. Git is only read, and need not be there."""
