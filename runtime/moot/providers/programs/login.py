"""A CLI's stored login, of which each run gets a copy and never the original."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moot_sandbox.confinement.host import home_folder


@dataclass(frozen=True, kw_only=True)
class LoginFile:
    folder: str
    """Relative to HOME, which is also where the copy goes."""
    name: str
    moved_by: str
    """The variable with which a user moves it."""
    within: str = ""
    """The way from that variable's value to the folder."""
    needs: str | None = None
    """A variable without which the service no longer takes this login."""
    refresh_token: str | None = None
    """The field to leave empty in the copy. Using a rotating token would log the original out."""
    dropped: tuple[str, ...] = ()
    """Sections that are logins to other things."""

    @property
    def copy_path(self) -> str:
        return f"{self.folder}/{self.name}"

    def read(self, environ: Mapping[str, str]) -> dict[str, Any] | None:
        """What a run may have of it, or None if there is no usable file."""
        if self.needs and not environ.get(self.needs):
            return None
        moved = environ.get(self.moved_by)
        folder = Path(moved, self.within) if moved else home_folder(environ) / self.folder
        try:
            login = json.loads((folder / self.name).read_bytes(), object_hook=self._pared)
        except (OSError, ValueError):
            return None
        return login if isinstance(login, dict) and login else None

    def _pared(self, section: dict[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in section.items() if name not in self.dropped}
        return kept | {self.refresh_token: ""} if self.refresh_token and self.refresh_token in kept else kept
