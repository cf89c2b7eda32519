"""A council: members review one question, and their findings are tiered by agreement."""
