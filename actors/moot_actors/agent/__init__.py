"""The built-in agent: a tool loop over one model and one sandbox."""
