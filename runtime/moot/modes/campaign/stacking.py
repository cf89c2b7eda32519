"""Give each landed task a commit of its own on the base, stacked on another task only where it needs one.

A task needs another if it waits for it, or if without it its patch does not apply or fails the checks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import cast

from moot.errors import Refused
from moot.modes.arena.apply import recheck_commit
from moot.modes.arena.commits import commit_as_user
from moot.runs.services import Services
from moot.state.results import parse_result
from moot_actors.arena.results import ArenaResult
from moot_actors.campaign.results import TaskResult
from moot_sandbox.git import landing
from moot_sandbox.git.program import git, git_text
from moot_sandbox.git.user_checkout import UserCheckout


@dataclass(frozen=True)
class Placed:
    task: TaskResult
    commit: str
    below: "Placed | None" = None

    @property
    def ids(self) -> set[str]:
        """Its task, and all those below it."""
        ids, placed = {self.task.id}, self.below
        while placed:
            ids.add(placed.task.id)
            placed = placed.below
        return ids


@dataclass
class Stacker:
    services: Services
    checkout: UserCheckout
    tasks: Sequence[TaskResult]
    """The landed tasks, in the order of their commits."""
    published: Mapping[str, str]
    """By task, the commit that was last pushed. It is used again if nothing has changed."""
    notes: list[str] = field(default_factory=list)
    _moved: dict[tuple[str, str], str | None] = field(default_factory=dict)

    async def stack(self) -> list[Placed]:
        base = await git_text(self.checkout.root, "rev-parse", f"{self.tasks[0].commit}^")
        ids = [task.id for task in self.tasks]
        needs = {task.id: set(task.after) & set(ids[:index]) for index, task in enumerate(self.tasks)}
        placed: list[Placed] = []
        while len(placed) < len(self.tasks):
            task = self.tasks[len(placed)]
            if found := await self._place(task, needs[task.id], base, placed):
                placed.append(found)
                continue
            # It needs several stacks, and a pull request has only one base. So join them, and start again.
            wanted = set().union(*(each.ids for each in placed if each.task.id in needs[task.id]))
            if any(wanted <= each.ids for each in placed):
                wanted = set(ids[: len(placed)])
            if not placed or wanted <= placed[-1].ids:
                raise Refused(
                    "conflict",
                    f"Task {task.id} does not pass the checks apart from the rest of the branch. "
                    "Publish without --each.",
                )
            for lower, upper in pairwise(id for id in ids if id in wanted):
                needs[upper].add(lower)
            placed.clear()
        return placed

    async def _place(
        self, task: TaskResult, needs: set[str], base: str, placed: list[Placed]
    ) -> Placed | None:
        """Try the base, and then the lowest stacks first."""
        if not needs and (commit := await self._move(task, base)):
            return Placed(task, commit)
        for below in sorted(placed, key=lambda each: len(each.ids)):
            if needs <= below.ids and (commit := await self._move(task, below.commit)):
                return Placed(task, commit, below)
        return None

    async def _move(self, task: TaskResult, parent: str) -> str | None:
        """Return the task's commit on this parent, if it applies and passes the checks there."""
        if (task.id, parent) not in self._moved:
            self._moved[task.id, parent] = await self._commit_on(task, parent)
        return self._moved[task.id, parent]

    async def _commit_on(self, task: TaskResult, parent: str) -> str | None:
        assert task.commit
        root, on_parent = self.checkout.root, self.checkout.model_copy(update={"commit": parent})
        original_parent = await git_text(root, "rev-parse", f"{task.commit}^")
        if parent == original_parent:
            return task.commit
        combination = await landing.combine(on_parent, original_parent, task.commit)
        if combination.conflicts or not combination.changes:
            return None
        if earlier := self.published.get(task.id):
            found = await git_text(root, "rev-parse", f"{earlier}^@", f"{earlier}^{{tree}}")
            if found.split() == [parent, combination.tree]:
                return earlier
        stored = await git(root, "rev-list", "--max-count=1", "--format=%B", task.commit, "--")
        message = stored.decode(errors="replace").partition("\n")[2].strip()
        made = await commit_as_user(self.checkout, self.services.environ, combination.tree, parent, message)
        if not await self._passes(task, on_parent, made.id):
            return None
        if made.why_unsigned:
            self.notes.append(f"The commit of task {task.id} is not signed: {made.why_unsigned}.")
        return made.id

    async def _passes(self, task: TaskResult, on_parent: UserCheckout, commit: str) -> bool:
        if not (stored := await self.services.state.store.result(task.run_id or "")):
            raise Refused(
                "checks_unavailable",
                f"The run of task {task.id} is no longer stored, so it cannot be checked on its own. "
                "Publish without --each.",
            )
        arena = cast(ArenaResult, parse_result("arena", stored))
        author = next(each for each in arena.contestants if each.id == (task.winner or arena.winner))
        verdict, _ = await recheck_commit(self.services, arena, author, on_parent, commit)
        return verdict.verification == "pass"
