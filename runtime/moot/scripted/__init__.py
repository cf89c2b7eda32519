"""A real HTTP provider on loopback whose replies come from a Python function, for tests without a key."""

from moot.scripted.script import Answer, Call, Cut, Hang, Request, Reset, Stall, Status, StreamError
from moot.scripted.server import ScriptedProvider

__all__ = [
    "Answer",
    "Call",
    "Cut",
    "Hang",
    "Request",
    "Reset",
    "ScriptedProvider",
    "Stall",
    "Status",
    "StreamError",
]
