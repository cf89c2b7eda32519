"""This package starts plan and implement arenas, applies their patches and frees their worktrees."""
