"""The runtime for callers that do not use trio."""
