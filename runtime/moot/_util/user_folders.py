"""Where one user's config and state are: in the platform's folders, or at a path that they name."""

import os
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


def named_path(named: str | os.PathLike[str]) -> Path:
    """A host's settings reach Moot without a shell to expand `~`. An unknown user's name stays as it is."""
    return Path(os.path.expanduser(named)).absolute()  # noqa: PTH111
