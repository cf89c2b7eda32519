"""Helpers that do not depend on runs or models."""
