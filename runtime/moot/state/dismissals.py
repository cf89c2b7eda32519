"""The findings that the user has dismissed, by project."""

import os
from pathlib import Path

from pydantic import Field

from moot.state.document import Document, Versioned
from moot.state.writer import Writer
from moot_actors.council.results import Finding

MOST_A_PROJECT = 1_000


class DismissalFile(Versioned):
    projects: dict[str, list[Finding]] = Field(default_factory=dict)


class Dismissals:
    def __init__(self, writer: Writer, folder: Path) -> None:
        self._file = Document(writer, folder / "dismissed.json", DismissalFile)

    def of(self, root: Path) -> list[Finding]:
        return self._file.read().projects.get(_name(root), [])

    async def set(self, root: Path, finding: Finding, *, dismissed: bool) -> None:
        """Raises `StateError` if it cannot be remembered."""

        def change(file: DismissalFile) -> None:
            others = [
                each for each in file.projects.get(_name(root), []) if each.fingerprint != finding.fingerprint
            ]
            kept = [finding.model_copy(update={"sources": []})] * dismissed
            file.projects[_name(root)] = [*others, *kept][-MOST_A_PROJECT:]

        await self._file.changes.commit(change)


def _name(root: Path) -> str:
    return os.fsencode(root).decode(errors="backslashreplace")
