"""The rules that say whether a patch is accepted, and whether a review passes."""
