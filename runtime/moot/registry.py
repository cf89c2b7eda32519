"""Moot's operations, and the faces that offer each. The entry of NAME is in `moot/operations/NAME.py`.

This module imports nothing of Moot, so any layer can look an operation up, and only that one is loaded.
"""

import importlib
from typing import Any, Literal

Face = Literal["cli", "python", "http", "mcp"]

EVERYWHERE: set[Face] = {"cli", "python", "http", "mcp"}

# A model writes the MCP calls, so nothing there changes the checkout or dismisses a finding.
OPERATIONS: dict[str, set[Face]] = {
    "council": EVERYWHERE,
    "arena": EVERYWHERE,
    "campaign": EVERYWHERE,
    "accept": EVERYWHERE,
    "answer": {"http"},  # Elsewhere, the answer goes into the task file or to the run's handle.
    "drop": EVERYWHERE,
    "rebase": EVERYWHERE,
    "check": EVERYWHERE,
    "run": {"cli", "python", "http"},
    "resume": EVERYWHERE,
    "apply": {"cli", "python", "http"},
    "publish": {"cli"},  # Only a person may push and post.
    "undo": {"cli", "python", "http"},
    "dismiss": {"cli", "python", "http"},
    "clean": {"cli", "python", "http"},
    "runs": EVERYWHERE,
    "show": {"cli", "python"},  # HTTP and MCP have their own way to a result, which can wait for it.
    "diff": EVERYWHERE,
    "ledger": {"cli", "python", "http"},
}


def offered_by(face: Face) -> list[str]:
    return [name for name, faces in OPERATIONS.items() if face in faces]


def load_entry(name: str) -> Any:
    """Return the `Operation` of this name. Layers that may import that class use `moot.operations.load`."""
    return importlib.import_module(f"moot.operations.{name}").OPERATION
