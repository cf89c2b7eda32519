"""The platform's folders for one user's config and state."""

from pathlib import Path
from typing import Literal

import platformdirs

from moot.errors import UsageError

_LOCATORS = {"config": platformdirs.user_config_path, "state": platformdirs.user_state_path}


def user_folder(purpose: Literal["config", "state"]) -> Path:
    try:
        return _LOCATORS[purpose]("moot", appauthor=False)
    except RuntimeError:
        raise UsageError(f"This user has no home folder for Moot's {purpose}. Set HOME.") from None
