"""A fan-out is a council's first round on its own, for any schema."""
