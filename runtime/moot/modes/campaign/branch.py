"""A campaign's branch. Its commits' trailers record what has landed, so a crash cannot land a task twice."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import trio

from moot.errors import UsageError
from moot.modes.arena.commits import UsersCommit, commit_as_user, describe_change
from moot.modes.campaign.changelog import merge_changelogs
from moot.modes.campaign.identity import trailer_key
from moot.requests.campaign import CampaignTask
from moot_actors.verdict.decide import Accepted
from moot_sandbox.git import landing
from moot_sandbox.git.branches import checked_out_at
from moot_sandbox.git.program import IDENTITY, GitError, git, git_text, resolve
from moot_sandbox.git.user_checkout import UserCheckout

# The files in which a rebase lists the branches that it will move.
_REBASED_REFS = ("rebase-merge/head-name", "rebase-merge/update-refs", "rebase-apply/head-name")


_TASK_TRAILERS = re.compile(
    # A squash puts several tasks' trailers in one message, and `merge --squash` indents them.
    r"^(?: *Moot-Evidence: (?P<evidence>.*)\n)?(?: *Moot-Task-Key: (?P<key>\S+)\n)?"
    r" *Moot-Campaign: (?P<run>\S+)\n *Moot-Task: (?P<number>\d+)$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class TaskCommit:
    """A task, as the trailers of a commit name it."""

    commit: str
    subject: str
    run_id: str
    number: int
    key: str | None
    """Release 0.1.0 wrote none."""
    evidence: str

    @property
    def mark(self) -> tuple[str, int]:
        return self.run_id, self.number


class BranchUnavailable(Exception):
    """The user has checked the branch out, is rebasing it, or has deleted it."""


@dataclass
class CampaignBranch:
    checkout: UserCheckout
    """Its commit is the campaign's base commit."""
    name: str
    run_id: str
    environ: Mapping[str, str]
    turn: trio.Lock = field(default_factory=trio.Lock)
    """Held by the task that is landing."""
    landed_commits: set[str] = field(default_factory=set)
    """The commits that this process has moved the branch to."""
    last_seen: str | None = None
    """Its latest known commit, from which a deleted branch can be restored."""
    marks: Mapping[int, tuple[str, int]] = field(default_factory=dict)
    """For the tasks that earlier runs landed: the run and the number that their trailers have."""
    _tasks_by_tip: dict[str, list[TaskCommit]] = field(default_factory=dict)

    async def require_free_name(self) -> None:
        """Raise `UsageError` unless a branch of this name can be made."""
        root = self.checkout.root
        checked = await git_text(root, "check-ref-format", "--branch", self.name, ok=(0, 128, 129))
        if checked != self.name:
            raise UsageError(f"--branch {self.name!r} is not a valid branch name.")
        for other in (await git_text(root, "for-each-ref", "--format=%(refname)", "refs/heads")).split("\n"):
            if f"{other}/".startswith(f"{self._ref}/") or self._ref.startswith(f"{other}/"):
                taken = other.removeprefix("refs/heads/")
                raise UsageError(
                    f"A branch named {taken} already exists, and is not this campaign's. "
                    "Choose another with --branch."
                )

    async def create(self) -> None:
        """Create the branch at the base commit, unless this run already has.

        Raises `BranchUnavailable` if someone else has taken the name, as while the approval was pending.
        """
        if (commit := await self.current_commit()) is None:
            await self._move(self.checkout.commit, "")
        elif commit != self.checkout.commit and not await self._has_moved_it():
            raise BranchUnavailable(
                f"A branch named {self.name} was created outside this campaign. Rename or delete it."
            )

    async def _has_moved_it(self) -> bool:
        reflog = await git_text(self.checkout.root, "log", "--walk-reflogs", "--format=%gs", self._ref, "--")
        # Release 0.1.0 wrote the message without the run's id.
        return not {self._reflog_message, "moot campaign"}.isdisjoint(reflog.split("\n"))

    async def remove_stale_lock(self) -> None:
        lock = self.checkout.git_dir / f"{self._ref}.lock"
        if lock.exists():
            # A git that outlived the last Moot process finishes within this time. A killed one never does.
            await trio.sleep(2)
            lock.unlink(missing_ok=True)

    async def current_commit(self) -> str | None:
        """Return where the branch is, or None if it was deleted. After a rename, `name` is the new name."""
        commit = await resolve(self.checkout.root, self._ref)
        if commit is None and (renamed := await self._new_name()):
            self.name = renamed
            commit = await resolve(self.checkout.root, self._ref)
        self.last_seen = commit or self.last_seen
        return commit

    async def tip(self) -> str:
        """Return the commit to build on. Raises `BranchUnavailable` if the branch cannot be moved now."""
        if (commit := await self.current_commit()) is None:
            raise BranchUnavailable(f"The branch {self.name} was deleted.")
        if place := await checked_out_at(self.checkout.root, self.name):
            raise BranchUnavailable(
                f"The branch {self.name} is checked out at {place}, so Moot cannot add commits to it. "
                "Switch to another branch there."
            )
        if self._is_being_rebased():
            raise BranchUnavailable(
                f"The branch {self.name} is being rebased. Finish or abort the rebase, and switch to another "
                "branch."
            )
        return commit

    async def commit_of(self, number: int, tip: str) -> str | None:
        """Return the commit in the history of `tip` whose trailers name this task, if there is one."""
        mark = self.marks.get(number, (self.run_id, number))
        return next((each.commit for each in await self.task_commits(tip) if each.mark == mark), None)

    async def task_commits(self, tip: str) -> list[TaskCommit]:
        """Return the tasks of any campaign between the base and `tip`, newest first."""
        span = f"{self.checkout.commit}..{tip}"
        if (found := self._tasks_by_tip.get(span)) is None:
            found = await self._read_trailers(span)
            self._tasks_by_tip = {span: found}
        return found

    async def combine(self, tip: str, base: str, commit: str) -> landing.Combination:
        combination = await landing.combine(self.checkout.model_copy(update={"commit": tip}), base, commit)
        return await merge_changelogs(self.checkout.root, combination, tip, base, commit)

    async def make_commit(
        self, tree: str, tip: str, number: int, task: CampaignTask, summary: str, facts: Mapping[str, str]
    ) -> UsersCommit:
        """Return a task's commit, which is on no branch yet."""
        trailers = {
            **facts,
            "Moot-Task-Key": trailer_key(task),
            "Moot-Campaign": self.run_id,
            "Moot-Task": str(number),
        }
        message = await describe_change(
            self.checkout, tree, tip, task=task.task, summary=summary, trailers=trailers, issue=task.issue
        )
        return await commit_as_user(self.checkout, self.environ, tree, tip, message)

    async def advance(self, accepted: Accepted, commit: str) -> bool:
        """Move it to a commit of exactly what was accepted, and tell whether it was still at that base."""
        tip = accepted.base
        await self._require_accepted(accepted, commit, tip)
        try:
            if await self.tip() != tip:
                return False
            await self._move(commit, tip)
        except GitError:
            if await self.tip() == tip:
                raise
            return False
        return True

    async def rebuild(self, old_tip: str, onto: str, commits: Sequence[tuple[Accepted, str]]) -> str:
        """Move it to a chain of accepted commits on `onto`. Return the ref that keeps its old tip."""
        new_tip = onto
        for accepted, commit in commits:
            await self._require_accepted(accepted, commit, new_tip)
            new_tip = commit
        if await self.tip() != old_tip:
            raise BranchUnavailable(f"The branch {self.name} was moved meanwhile. Try again.")
        kept = f"refs/moot/previous/{self.run_id}/{old_tip[:12]}"
        await git(self.checkout.root, "update-ref", kept, old_tip, env=IDENTITY)
        await self._move(new_tip, old_tip)
        return kept

    async def _require_accepted(self, accepted: Accepted, commit: str, parent: str) -> None:
        found = await git_text(self.checkout.root, "rev-parse", f"{commit}^@", f"{commit}^{{tree}}")
        if accepted.base != parent or found.split() != [parent, accepted.tree]:
            raise GitError(f"Commit {commit[:12]} is not the patch that was accepted, so it was not landed.")

    async def _move(self, new: str, old: str) -> None:
        with trio.CancelScope(shield=True):
            options = ("--create-reflog", "-m", self._reflog_message)
            await git(self.checkout.root, "update-ref", *options, self._ref, new, old, env=IDENTITY)
            self.landed_commits.add(new)
            self.last_seen = new

    async def _read_trailers(self, span: str) -> list[TaskCommit]:
        options = ("--format=%s%n%B%x00", "--grep=Moot-Campaign: ")
        log = await git_text(self.checkout.root, "rev-list", *options, span, "--")
        commits = []
        for entry in filter(str.strip, log.split("\0")):
            header, subject, message = entry.lstrip().split("\n", 2)
            for found in _TASK_TRAILERS.finditer(message):
                task = (found["run"], int(found["number"]), found["key"], found["evidence"] or "")
                commits.append(TaskCommit(header.split()[1], subject, *task))
        return commits

    async def _new_name(self) -> str | None:
        """A renamed branch takes its reflog along, which names this run and the old name."""
        log = await git_text(self.checkout.root, "log", "--walk-reflogs", "--branches", "--format=%gD %gs")
        moved_by_this_run, renamed = set(), set()
        for branch, message in re.findall(r"^(?:refs/heads/)?(\S+)@\{\S+ (.*)", log, re.MULTILINE):
            if message == self._reflog_message:
                moved_by_this_run.add(branch)
            elif message.startswith(f"Branch: renamed {self._ref} to "):
                renamed.add(branch)
        candidates = moved_by_this_run & renamed
        return candidates.pop() if len(candidates) == 1 else None

    def _is_being_rebased(self) -> bool:
        """A rebase detaches HEAD, and overwrites the branch when it is aborted."""
        git_dir = self.checkout.git_dir
        for worktree in (git_dir, *git_dir.glob("worktrees/*")):
            for name in _REBASED_REFS:
                with suppress(OSError):
                    if os.fsencode(self._ref) in (worktree / name).read_bytes().split():
                        return True
        return False

    @property
    def _reflog_message(self) -> str:
        return f"moot campaign {self.run_id}"

    @property
    def _ref(self) -> str:
        return f"refs/heads/{self.name}"
