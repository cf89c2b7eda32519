"""An executor with no git and no processes, and builders for the values that executors return."""

from contextlib import nullcontext

import trio

from moot_actors.arena.implement.contestant import ContestantRun
from moot_actors.arena.implement.jobs import CheckJob, CommitChecks, ContestantJob
from moot_actors.arena.implement.patches.patch import ChangedFile, Patch
from moot_sandbox.check_records import CheckRun, CheckSpec, SingleTests
from moot_sandbox.checks.repeating import is_complete

BASE = "base"
TESTS = CheckSpec(name="tests", kind="test", command="run-tests")
LINT = CheckSpec(name="lint", kind="lint", command="run-lint")


def ran(passed="", failed="", spec=TESTS, **more):
    """A run that reports single tests, named by the words given."""
    tests = SingleTests(passed=passed.split(), failed=failed.split(), **more)
    cause = f"{len(tests.failed)} failed" if failed else ""
    return CheckRun(spec=spec, status="fail" if failed else "pass", cause=cause, tests=tests)


def exited(status, spec=TESTS, **more):
    """A run that reports no single tests."""
    return CheckRun(spec=spec, status=status, cause="" if status == "pass" else "the cause", **more)


def report(*runs, **more):
    return CommitChecks(runs=list(runs), **more)


def make_patch(commit="patch", lines=2, *, edits=(), adds=(), like=None, effect="code", **more):
    """It changes `lines` of source, `edits` existing tests and `adds` new ones. `like` names its twin."""
    files = [ChangedFile(path="source.py", role="source", added_lines=lines, effect=effect)] if lines else []
    files += [ChangedFile(path=path, role="test", added_lines=1, removed_lines=1) for path in edits]
    files += [ChangedFile(path=path, role="test", new=True, added_lines=5) for path in adds]
    return Patch(
        commit=commit,
        branch=f"moot/{commit}",
        files=files,
        fingerprint={like or commit},
        diff=f"+ {commit}",
        **more,
    )


class FakeAgent:
    """Takes its time, and then raises `error` if it has one."""

    def __init__(self, seconds=1, error=None):
        self.seconds = seconds
        self.error = error

    async def work(self, assignment):
        await trio.sleep(self.seconds)
        if self.error:
            raise self.error
        return "Done."


class FakeTree:
    def __init__(self, files):
        self.files = files

    async def paths(self):
        return list(self.files)

    async def read(self, path):
        return self.files.get(path)


class FakeExecutor:
    """`checking(job)` gives a report or raises. Every job and answer goes through JSON, as to a worker."""

    flaky_memory = None

    def __init__(self, run, agents, patches, checking, check_seconds=1):
        self.run = run
        self.agents = agents
        self.patches = patches
        self.checking = checking
        self.check_seconds = check_seconds
        self.implemented = []
        self.jobs = []
        self.checked = []
        self.discarded = []

    async def implement(self, job, salvage):
        job = ContestantJob.model_validate_json(job.model_dump_json())
        self.implemented.append(job.seat)
        attempt = ContestantRun(self.run, job)
        self.jobs.append(job)
        if isinstance(patch := self.patches.get(job.workspace, self.patches[job.seat]), Exception):
            raise patch
        try:
            try:
                await attempt.make(self.agents[job.seat], member=None, sandbox=None)
            finally:
                attempt.amend(patch=patch, worktree=f"trees/{job.workspace}")
        except trio.Cancelled:
            salvage(attempt.work)
            raise
        return attempt.work

    async def check(self, job):
        job = CheckJob.model_validate_json(job.model_dump_json())
        if not job.rerun:
            self.checked.append(job)
            await trio.sleep(self.check_seconds)
        answer = self.checking(job)
        if job.rerun:
            name = job.policy.checks[-1].name
            reruns = [answer.run_of(name)]
            while not is_complete(job.rerun, reruns):
                reruns.append(self.checking(job).run_of(name))
            answer = CommitChecks(reruns=reruns)
        return CommitChecks.model_validate_json(answer.model_dump_json())

    def open(self):
        return nullcontext()

    def tree(self, commit):
        return FakeTree({"source.py": f"the source of {commit}\n".encode()})

    async def reclaim(self, job, work):
        return work

    async def discard(self, worktree):
        self.discarded.append(worktree)
        return True
