"""A campaign: a list of tasks, each an arena, whose winners land on one branch."""
