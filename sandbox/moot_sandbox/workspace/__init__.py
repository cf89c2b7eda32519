"""Worktrees for contestants and checks: their files, dependencies and sandboxes, and what becomes of them."""
