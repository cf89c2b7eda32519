"""Close what Landlock leaves open: a filter stops some system calls, and the keeper makes them instead.

The keeper never lets a checked call go on, since the command could change its arguments after the check.
It copies them, checks the copy and acts on that, from inside the same Landlock rules and without
capabilities. It loads this package once a command, so all but `filter` import only what starts fast.
"""
