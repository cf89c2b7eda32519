"""Campaigns: a list of tasks in, a branch out."""
