"""Runs real arenas on tasks with hidden tests, and labels every patch that they produce.

A task is a folder with:

    repo/       a clean checkout of the base, with its dependencies installed and no later history
    task.md     what the contestants are asked to do
    hidden/     test files that are copied over a patch to label it
    task.json   {"test": COMMAND, "verify": [COMMAND, ...], "set": NAME}

A patch is right if `test` exits 0 with the hidden files in place of the patch's own tests. `verify` replaces
the checks that Moot would detect, and `set` names a group of tasks to report on its own. Both are optional.
"""

import json
import os
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import trio

import moot
from benchmarks.harness import require
from moot_records import Record
from moot_sandbox.checks.paths import is_test


class Task(Record):
    folder: Path
    text: str
    test: str
    verify: list[str] = []
    set: str = ""

    @classmethod
    def load(cls, folder: Path) -> Self:
        for name in ("repo", "task.md", "hidden", "task.json"):
            require((folder / name).exists(), f"{folder} has no {name}")
        try:
            settings = json.loads((folder / "task.json").read_text(encoding="utf-8-sig"))
            text = (folder / "task.md").read_text(encoding="utf-8-sig")
            return cls(**settings, folder=folder.resolve(), text=text)
        except (ValueError, TypeError) as error:
            raise SystemExit(f"bench: cannot read the task in {folder}: {error}") from None

    @property
    def name(self) -> str:
        return self.folder.name


@dataclass(frozen=True)
class Arm:
    """One way to run a task."""

    name: str
    options: dict[str, Any]
    """Keywords for `Runtime.arena`."""


class Trial(Record):
    """One arm's arena on one task."""

    task: str
    arm: str
    result: moot.ArenaResult
    tokens: dict[str, int]
    """Input and output together, by phase."""
    is_right: dict[str, bool]
    """The label of each patch, by its commit."""


@dataclass
class TaskRunner:
    task: Task
    runtime: moot.Runtime
    _labels: dict[str, bool] = field(default_factory=dict)
    """By tree, since several arms may produce the same patch."""

    async def require_failure_on_base(self) -> None:
        if await self.is_right("HEAD"):
            raise TrialError("its hidden tests pass without a patch, so they cannot tell right from wrong")

    async def run(self, arm: Arm) -> Trial:
        tokens = Counter[str]()

        def count_tokens(event: moot.Event) -> None:
            if isinstance(event, moot.ModelCalled):
                tokens[event.phase] += event.cost.input_tokens + event.cost.output_tokens

        result = await self.runtime.arena(
            self.task.text,
            mode="implement",
            verify=self.task.verify or None,
            on_event=count_tokens,
            **arm.options,
        )
        if result.status not in ("ok", "no_winner") or result.no_examiner:
            raise TrialError(result.no_examiner.why if result.no_examiner else result.message)
        versions = [each for contestant in result.contestants for each in (contestant, *contestant.rounds)]
        is_right = {each.commit: await self.is_right(each.commit) for each in versions if each.commit}
        return Trial(task=self.task.name, arm=arm.name, result=result, tokens=tokens, is_right=is_right)

    async def is_right(self, commit: str) -> bool:
        """Run the hidden tests in Moot's sandbox, since a model wrote the code. Failures are rerun."""
        tree = await self._tree_with_hidden_tests(commit)
        if tree not in self._labels:
            identity = ("-c", "user.name=Moot", "-c", "user.email=moot@localhost")
            labelled = await self._git(*identity, "commit-tree", tree, "-p", commit, "-m", "Hidden tests")
            result = await self.runtime.check(base=labelled, verify=[self.task.test])
            if not result.checks or result.checks[0].status == "unavailable":
                raise TrialError(f"the hidden tests could not be run: {result.message}")
            self._labels[tree] = result.checks[0].status == "pass"
        return self._labels[tree]

    async def _tree_with_hidden_tests(self, commit: str) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            await self._git("read-tree", commit, **index)
            # The patch's own tests prove nothing, and their names may clash with those of the hidden ones.
            changed = await self._git("diff", "--name-only", "--no-renames", "-z", "HEAD", commit)
            if own_tests := list(filter(is_test, changed.split("\0"))):
                await self._git("--literal-pathspecs", "reset", "--quiet", "HEAD", "--", *own_tests, **index)
            hidden = f"--work-tree={self.task.folder / 'hidden'}"
            await self._git(hidden, "add", "--force", "--ignore-removal", ":/", **index)
            return await self._git("write-tree", **index)

    async def _git(self, *arguments: str, **variables: str) -> str:
        done = await trio.run_process(
            ["git", *arguments],
            cwd=self.task.folder / "repo",
            env=os.environ | variables,
            capture_stdout=True,
            capture_stderr=True,
            check=False,
        )
        if done.returncode:
            raise TrialError(f"git failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout.decode().strip()


class TrialError(Exception):
    """The trial says nothing about accuracy, for example because a provider was down."""
