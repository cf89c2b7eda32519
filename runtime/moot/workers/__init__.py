"""An implement arena's jobs on other machines, through Temporal."""
