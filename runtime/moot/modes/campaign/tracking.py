"""Follow each landed task on the campaign's branch, while the user rebases, squashes, resets or reverts.

Neither the history nor the files can be believed alone. A squash may drop a commit's trailers and keep its
change, and a revert or an amend keeps the trailers and drops the change. So when the branch has moved by
anything but the campaign's own commits, the lines that a task changed are looked for in the new tip.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from moot.modes.campaign.branch import CampaignBranch
from moot_actors.campaign.results import TaskResult
from moot_records import Record
from moot_sandbox.git.program import git, git_text, resolve, split_paths
from moot_sandbox.git.staging import TreeChange, TreeEntry, changes_between

# Blank lines and lone brackets are in every file, so finding one proves nothing.
_HAS_A_WORD = re.compile(rb"[\w\x80-\xff]")

Loss = Literal["all", "part", "branch"]
_LOSSES: dict[Loss, str] = {
    "all": "its change is no longer on the branch: it was dropped, reverted or undone",
    "part": "that commit was dropped or reverted, and only part of its change is on the branch",
    "branch": "the branch has been deleted",
}

Lines = Counter[tuple[str, bytes]]
"""How often each line occurs, by its file's path."""


class Position(Record):
    """Where a landed task was last found."""

    tip: str
    """The latest tip of the branch that had it."""
    commit: str
    """The commit that held it there."""
    is_edited: bool = False
    loss: Loss | None = None
    """What the branch lacks now."""

    def describe(self, landed: TaskResult) -> TaskResult:
        """Return the task's result as it stands now."""
        if self.loss:
            reason = f"It landed as {self.commit[:12]}, but {_LOSSES[self.loss]}."
            return landed.model_copy(update={"status": "failed", "commit": None, "reason": reason})
        notes = list(landed.notes)
        if self.is_edited:
            notes.append("Part of its change was edited or removed on the branch after it was checked.")
        return landed.model_copy(update={"commit": self.commit, "notes": notes})


class Positions(Record):
    """The journal keeps this, so that a resumed campaign sees what the user did while it was stopped."""

    tip: str | None = None
    """Where the branch was last seen."""
    tasks: dict[int, Position] = {}


async def find_positions(
    branch: CampaignBranch, landed: Mapping[int, str], before: Positions, tip: str | None = None
) -> Positions:
    """Find the landed tasks in `tip`, or on the branch as it is now. `landed` has their first commits."""
    known = {
        number: before.tasks.get(number) or Position(tip=commit, commit=commit)
        for number, commit in landed.items()
    }
    if (tip := tip or await branch.current_commit()) is None:
        lost = {number: position.model_copy(update={"loss": "branch"}) for number, position in known.items()}
        last_seen = [branch.last_seen, before.tip, *reversed(list(landed.values()))]
        return Positions(tip=next(filter(None, last_seen), None), tasks=lost)
    search = _Search(branch, tip, own_commits={*landed.values(), *branch.landed_commits})
    found = {}
    for number, position in known.items():
        if position.loss in ("all", "part") and before.tip and await search.is_undisturbed_since(before.tip):
            found[number] = position
        elif position.loss is None and await search.is_undisturbed_since(position.tip):
            found[number] = position.model_copy(update={"tip": tip})
        else:
            found[number] = await search.find(number, landed[number], position)
    return Positions(tip=tip, tasks=found)


@dataclass
class _Search:
    """One look at one tip. It caches what git said, since most tasks ask the same questions."""

    branch: CampaignBranch
    tip: str
    own_commits: set[str]
    _is_undisturbed: dict[str, bool] = field(default_factory=dict)
    _renames: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def root(self) -> Path:
        return self.branch.checkout.root

    async def is_undisturbed_since(self, earlier: str) -> bool:
        """Tell whether the branch has only gained the campaign's own commits since it was at `earlier`."""
        if earlier == self.tip:
            return True
        if earlier not in self._is_undisturbed:
            # A commit that the branch has lost starts with "<", and a pruned `earlier` prints nothing.
            moved = await git_text(
                self.root, "rev-list", "--left-right", f"{earlier}...{self.tip}", "--", ok=(0, 128)
            )
            gained = [line.removeprefix(">") for line in moved.split()]
            self._is_undisturbed[earlier] = bool(gained) and self.own_commits.issuperset(gained)
        return self._is_undisturbed[earlier]

    async def find(self, number: int, landed_as: str, last: Position) -> Position:
        named_in = await self.branch.commit_of(number, self.tip)
        is_vouched_for = named_in is not None and not await self._is_reverted(named_in)
        # If git has pruned the commit, a rewritten copy is all that is left to compare with.
        source = landed_as if await self._exists(landed_as) else named_in
        if source is None:
            return last.model_copy(update={"loss": "all"})
        changes = await changes_between(self.root, f"{source}^", source)
        # Later tasks may have rewritten some of its lines, so only what it had at the last look counts.
        expected = await self._surviving(
            source, changes, last.tip if await self._exists(last.tip) else source
        )
        remaining = await self._surviving(source, changes, self.tip)
        if not remaining and (expected or not is_vouched_for):
            return last.model_copy(update={"loss": "all"})
        is_edited = bool(expected - remaining)
        if is_edited and not is_vouched_for:
            return last.model_copy(update={"loss": "part"})
        commit = named_in or await self._first_commit_with(source, changes, remaining)
        return Position(tip=self.tip, commit=commit, is_edited=is_edited or last.is_edited)

    async def _exists(self, commit: str) -> bool:
        return await resolve(self.root, f"{commit}^{{commit}}") is not None

    async def _is_reverted(self, commit: str) -> bool:
        reverts = f"--grep=^This reverts commit {commit}"
        return bool(await git_text(self.root, "rev-list", "-1", reverts, f"{commit}..{self.tip}", "--"))

    async def _first_commit_with(self, source: str, changes: list[TreeChange], remaining: Lines) -> str:
        """Find the commit that a task was squashed into. For one that has been merged, that is the base."""
        base = self.branch.checkout.commit
        if remaining and remaining <= await self._surviving(source, changes, base):
            return base
        paths = [f":(literal){change.path}" for change in changes[:100]]
        history = f"{base}..{self.tip}"
        for commit in (await git_text(self.root, "rev-list", "--reverse", history, "--", *paths)).split():
            if await self._surviving(source, changes, commit):
                return commit
        return self.tip

    async def _surviving(self, source: str, changes: list[TreeChange], commit: str) -> Lines:
        """Return the lines that `source` added and `commit` has, and those it removed and `commit` lacks."""
        files = {change.path: change.new for change in await changes_between(self.root, f"{source}^", commit)}
        surviving: Lines = Counter()
        for path, old, new in changes:
            now = files.get(path, old)
            if new.exists and not now.exists:
                now = files.get(await self._renamed_to(path, commit), now)
            if now == old:
                continue
            old_lines, new_lines, lines_now = [await self._lines(path, entry) for entry in (old, new, now)]
            if old_lines == new_lines:  # It only moved lines or changed whitespace.
                surviving[path, now.id.encode() if now == new else b""] += 1
            surviving += (new_lines - old_lines) & (lines_now - old_lines)
            surviving += (old_lines - new_lines) & (old_lines - lines_now)
        return surviving

    async def _lines(self, path: str, entry: TreeEntry) -> Lines:
        if not entry.exists:
            return Counter()
        is_submodule = not (entry.is_file or entry.is_link)
        content = entry.id.encode() if is_submodule else await git(self.root, "cat-file", "blob", entry.id)
        lines = Counter((path, line.strip()) for line in content.splitlines() if _HAS_A_WORD.search(line))
        lines[path, f"\0mode {entry.mode}".encode()] = 1  # So that an empty file and a chmod count too.
        return lines

    async def _renamed_to(self, path: str, commit: str) -> str:
        """Renames are read commit by commit, so another task's similar file is not taken for one."""
        if commit not in self._renames:
            options = ("--reverse", "--format=", "-z", "-M", "--diff-filter=R", "--name-status")
            history = f"{self.branch.checkout.commit}..{commit}"
            fields = split_paths(await git(self.root, "log", "--no-show-signature", *options, history, "--"))
            self._renames[commit] = dict(zip(fields[1::3], fields[2::3], strict=True))
        for old, new in self._renames[commit].items():
            if path == old:
                path = new
        return path
