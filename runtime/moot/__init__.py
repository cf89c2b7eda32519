"""Put several AI models to work on one job, and learn how far to trust the outcome."""

import functools
import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from moot.api import *  # noqa: F403
else:
    # Each public name is imported on first use, so that a program that holds a council loads no arena.

    @functools.cache
    def _modules() -> dict[str, str]:
        """Return the module of each public name, from the imports in `api.py`, without running them."""
        import ast
        import importlib.resources

        source = importlib.resources.files(__name__).joinpath("api.py").read_bytes()
        imports = [node for node in ast.parse(source).body if isinstance(node, ast.ImportFrom)]
        return {alias.name: node.module for node in imports for alias in node.names}

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return sorted(_modules())
        if name.startswith("_") or name not in _modules():
            raise AttributeError(f"module 'moot' has no attribute {name!r}")
        return getattr(importlib.import_module(_modules()[name]), name)

    def __dir__() -> list[str]:
        return sorted(_modules())
