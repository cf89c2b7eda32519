"""Put several AI models to work on one job, and learn how far to trust the outcome."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from moot.api import *  # noqa: F403
else:
    # Loaded on first use, so that a command imports only what it needs.

    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            api = importlib.import_module("moot.api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module 'moot' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(importlib.import_module("moot.api").__all__)
