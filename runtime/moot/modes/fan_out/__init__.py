"""A fan-out asks several models for a reply of the caller's own schema."""
