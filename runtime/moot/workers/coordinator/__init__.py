"""This package is the side that starts an arena: it finds workers, sends them jobs and takes in the
results.
"""
