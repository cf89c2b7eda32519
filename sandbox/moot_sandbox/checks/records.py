"""Moved to `moot_sandbox.check_records`; goes once its last importers have followed."""

from moot_sandbox.check_records import CheckRun, CheckSpec

__all__ = ["CheckRun", "CheckSpec"]
