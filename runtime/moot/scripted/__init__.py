"""This package is a real HTTP provider on loopback whose replies come from a Python function."""
