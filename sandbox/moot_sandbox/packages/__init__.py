"""Package managers: what a patch changes in its dependencies, and the commands that lock and install them."""
