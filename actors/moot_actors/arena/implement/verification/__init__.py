"""This package runs a patch's checks beside the base's, and says what they show."""
