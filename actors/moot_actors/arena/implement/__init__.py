"""In an implement arena contestants write patches, which are verified and ranked."""
