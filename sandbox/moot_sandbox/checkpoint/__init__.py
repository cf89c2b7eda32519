"""Record the changes to a folder, and undo them. The folder need not be a git repository."""
