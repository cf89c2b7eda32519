"""A campaign's branch. It is the record of what has landed, so no crash can land a task twice."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field

import trio

from moot.errors import UsageError
from moot.reports.text import one_line, printable
from moot_sandbox.git import landing
from moot_sandbox.git.branches import checked_out_at
from moot_sandbox.git.program import IDENTITY, GitError, git, git_text, resolve
from moot_sandbox.git.staging import make_commit
from moot_sandbox.git.user_checkout import UserCheckout

_MOST_SUBJECT = 72
_MOST_BODY = 4_000


class BranchUnavailable(Exception):
    """The user has the branch checked out, or has deleted it."""


@dataclass
class CampaignBranch:
    checkout: UserCheckout
    """Its commit is the campaign's base."""
    name: str
    run_id: str
    environ: Mapping[str, str]
    turn: trio.Lock = field(default_factory=trio.Lock)
    """It is held by the task that is landing."""
    _landed: dict[int, str] = field(default_factory=dict)
    _read_up_to: str | None = None

    async def require_free_name(self) -> None:
        """Raise `UsageError` unless a branch of this name can be made."""
        root = self.checkout.root
        checked = await git_text(root, "check-ref-format", "--branch", self.name, ok=(0, 128, 129))
        if checked != self.name:
            raise UsageError(f"--branch {self.name!r} is not a name that git allows.")
        for other in (await git_text(root, "for-each-ref", "--format=%(refname)", "refs/heads")).split("\n"):
            if f"{other}/".startswith(f"{self._ref}/") or self._ref.startswith(f"{other}/"):
                taken = other.removeprefix("refs/heads/")
                raise UsageError(f"There is a branch {taken} already. Name a new one with --branch.")

    async def create(self) -> None:
        """Make it at the base, unless it is there."""
        lock = self.checkout.git_dir / f"{self._ref}.lock"
        if lock.exists():  # A git that outlived the last process is done by then, and a killed one never is.
            await trio.sleep(2)
            lock.unlink(missing_ok=True)
        if not await resolve(self.checkout.root, self._ref):
            await self._move(self.checkout.commit, "")

    async def tip(self) -> str:
        if (commit := await resolve(self.checkout.root, self._ref)) is None:
            raise BranchUnavailable(f"Its branch {self.name} is gone. Make it again at its last commit.")
        if place := await checked_out_at(self.checkout.root, self.name):
            raise BranchUnavailable(
                f"Its branch is checked out at {place}, so it must not move. Switch away from it."
            )
        return commit

    async def commit_of(self, number: int, tip: str) -> str | None:
        """Return the commit with which this task has landed, if it has."""
        since = self._read_up_to or self.checkout.commit
        log = await git_text(self.checkout.root, "rev-list", "--format=%B%x00", tip, f"^{since}", "--")
        for entry in log.split("\0"):
            if found := re.search(rf"\nMoot-Campaign: {self.run_id}\nMoot-Task: (\d+)\s*$", entry):
                self._landed[int(found[1])] = entry.split()[1]
        self._read_up_to = tip
        return self._landed.get(number)

    async def combine(self, tip: str, base: str, commit: str) -> landing.Combination:
        return await landing.combine(self.checkout.model_copy(update={"commit": tip}), base, commit)

    async def make_commit(self, tree: str, tip: str, number: int, task: str, facts: Mapping[str, str]) -> str:
        """Return a task's commit, which is on no branch yet."""
        title, _, detail = printable(task).strip().partition("\n")
        subject = one_line(title, _MOST_SUBJECT)
        body = [] if subject == title.strip() else [textwrap.fill(title[:_MOST_BODY], _MOST_SUBJECT)]
        trailers = {**facts, "Moot-Campaign": self.run_id, "Moot-Task": str(number)}
        closing = "\n".join(f"{name}: {one_line(value)}" for name, value in trailers.items())
        message = "\n\n".join(filter(None, [subject, *body, detail.strip("\n")[:_MOST_BODY], closing]))
        identity = await landing.users_identity(self.checkout, self.environ)
        return await make_commit(self.checkout.root, tree, tip, message, identity)

    async def advance(self, tip: str, commit: str) -> bool:
        """Move it from `tip` to `commit`, and tell whether it was still at `tip`."""
        try:
            if await self.tip() != tip:
                return False
            await self._move(commit, tip)
        except GitError:
            if await self.tip() == tip:
                raise
            return False
        return True

    async def _move(self, new: str, old: str) -> None:
        with trio.CancelScope(shield=True):
            await git(
                self.checkout.root, "update-ref", "-m", "moot campaign", self._ref, new, old, env=IDENTITY
            )

    @property
    def _ref(self) -> str:
        return f"refs/heads/{self.name}"
