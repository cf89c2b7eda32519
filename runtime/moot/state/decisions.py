"""What the user has decided in each project: approved plans, trusted configs and dismissed findings."""

import os
from pathlib import Path
from typing import TypeVar

from pydantic import Field

from moot.state.document import Document, Versioned
from moot.state.writer import Writer
from moot_actors.council.results import Finding
from moot_actors.kernel.results import RunPlan
from moot_records import Record

# Several are kept, so that going back and forth between branches or members does not ask each time.
MAX_APPROVALS = 20
MAX_DISMISSALS = 1_000

Granted = TypeVar("Granted")


class Approval(Record):
    hosts: list[str]
    commands: list[str]
    isolation: str | None
    reads: bool = False

    def covers(self, plan: RunPlan) -> bool:
        return (
            set(plan.hosts) <= set(self.hosts)
            and set(plan.commands) <= set(self.commands)
            and plan.isolation == self.isolation
            and (self.reads or not plan.reads)
        )


class ApprovalFile(Versioned):
    approved: dict[str, dict[str, list[Approval]]] = Field(default_factory=dict)
    """By project, then tool."""
    trusted: dict[str, list[str]] = Field(default_factory=dict)
    """By project: digests of the parts of its config that need trust."""


class Approvals:
    """A damaged file grants nothing. `approve` and `trust` raise `StateError` if they cannot save."""

    def __init__(self, writer: Writer, folder: Path) -> None:
        self._file = Document(writer, folder / "approvals.json", ApprovalFile)

    def is_approved(self, project: Path, tool: str, plan: RunPlan) -> bool:
        """Whether one earlier approval had the same isolation, and all these hosts and commands."""
        earlier = self._file.read().approved.get(_name(project), {}).get(tool, [])
        return any(approval.covers(plan) for approval in earlier)

    async def approve(self, project: Path, tool: str, plan: RunPlan) -> None:
        approval = Approval(
            hosts=sorted(plan.hosts), commands=plan.commands, isolation=plan.isolation, reads=bool(plan.reads)
        )

        def change(file: ApprovalFile) -> None:
            _remember(approval, file.approved.setdefault(_name(project), {}).setdefault(tool, []))

        await self._file.changes.commit(change)

    def is_trusted(self, project: Path, digest: str) -> bool:
        return digest in self._file.read().trusted.get(_name(project), [])

    async def trust(self, project: Path, digest: str) -> None:
        await self._file.changes.commit(
            lambda file: _remember(digest, file.trusted.setdefault(_name(project), []))
        )


class DismissalFile(Versioned):
    projects: dict[str, list[Finding]] = Field(default_factory=dict)


class Dismissals:
    def __init__(self, writer: Writer, folder: Path) -> None:
        self._file = Document(writer, folder / "dismissed.json", DismissalFile)

    def of(self, root: Path) -> list[Finding]:
        return self._file.read().projects.get(_name(root), [])

    async def set(self, root: Path, finding: Finding, *, dismissed: bool) -> None:
        """Raises `StateError` if it cannot be saved."""

        def change(file: DismissalFile) -> None:
            earlier = file.projects.get(_name(root), [])
            kept = [each for each in earlier if each.fingerprint != finding.fingerprint]
            if dismissed:
                kept.append(finding.model_copy(update={"sources": []}))
            file.projects[_name(root)] = kept[-MAX_DISMISSALS:]

        await self._file.changes.commit(change)


def _name(project: Path) -> str:
    # A path need not be UTF-8, and JSON must be.
    return os.fsencode(project).decode(errors="backslashreplace")


def _remember(granted: Granted, earlier: list[Granted]) -> None:
    earlier[:] = [*(other for other in earlier if other != granted), granted][-MAX_APPROVALS:]
