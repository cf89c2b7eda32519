"""This package runs an implement arena's jobs on other machines, through Temporal.

`coordinator` sends tasks and `worker` carries them out. Neither imports the other: they exchange the
records in `messages` over the transport in `temporal`.
"""
