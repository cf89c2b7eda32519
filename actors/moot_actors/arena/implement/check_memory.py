"""Remember the results of checks by tree, commands and environment, so that no tree is checked twice."""

import hashlib
import os
import secrets
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import trio

from moot_actors.arena.implement.flaky_memory import FlakyMemory
from moot_actors.arena.implement.jobs import CheckJob, CommitChecks
from moot_actors.arena.policy import VerificationPolicy
from moot_records import Record
from moot_sandbox.check_records import CheckRun, TimeLimit
from moot_sandbox.locks import lock, try_lock

KEPT_SECONDS = 24 * 3_600
BUILD_KEPT_SECONDS = 7 * 24 * 3_600

_DECIDES_A_RESULT = {
    "checks",
    "setup",
    "timeout_ms",
    "derives_limits",
    "isolation",
    "services",
    "host_ports",
    "env",
}

_Stored = TypeVar("_Stored", bound=Record)


class _Entry(Record):
    report: CommitChecks
    suits_a_baseline: bool
    """Whether the sandbox was ruled out as the cause of each failure."""

    def answers(self, job: CheckJob) -> bool:
        runs = self.report.runs
        if not all(_fits(run, job.limit_of(run.spec.name)) for run in runs):
            return False
        if job.is_baseline:
            return self.suits_a_baseline
        return not uses_the_host(job.policy)


@dataclass(frozen=True)
class CheckMemory:
    """One project's results and its last build. It is a cache, so a fault in it only costs a run."""

    folder: Path
    """It holds a folder for each project."""
    project: Path
    recalls: bool = True

    @property
    def build(self) -> Path:
        return self._own / "build"

    @property
    def flaky(self) -> FlakyMemory:
        """It is kept beside the results, since it outlives them."""
        return FlakyMemory(self.folder.with_name("flaky") / f"{self._own.name}.json")

    @staticmethod
    def key(files: str, policy: VerificationPolicy, environment: str) -> str:
        """`files` identifies what is checked: a tree, or the inputs of one package."""
        described = f"{files}\n{policy.model_dump_json(include=_DECIDES_A_RESULT)}\n{environment}"
        return hashlib.sha256(described.encode()).hexdigest()[:32]

    @asynccontextmanager
    async def after_twin(self, key: str, max_wait_seconds: float) -> AsyncIterator[None]:
        """Wait for a job with this key that is running, in any process. If there is none, be that job."""
        marker = self._own / f"{key}.running"
        with ExitStack() as held:
            with suppress(OSError):
                self._own.mkdir(mode=0o700, parents=True, exist_ok=True)
                marker.mkdir(exist_ok=True)
                if held.enter_context(try_lock(marker)):
                    held.callback(shutil.rmtree, marker, ignore_errors=True)
                elif self.recalls:
                    # The lock is let go at once, so that all who find no usable result run side by side.
                    with trio.move_on_after(max_wait_seconds):
                        async with lock(marker):
                            pass
            yield

    def recall(self, key: str, job: CheckJob) -> CommitChecks | None:
        entry = self._read(key, _Entry)
        return entry.report if entry and entry.answers(job) else None

    def keep(self, key: str, job: CheckJob, report: CommitChecks, *, base_is_sound: bool) -> None:
        """Keep it, unless a failure may be due to something that the key does not cover.

        `base_is_sound` says that no failure on the job's base was traced to the sandbox.
        """
        needed = [run for run in report.runs if run.spec.essential or run.spec.builds]
        failing = [run for run in needed if run.status != "pass"]
        may_pass_later = (
            report.obstacles
            or report.setup_failure
            or any(run.status == "timeout" or run.port_taken for run in report.runs)
            or any(run.status == "unavailable" for run in needed)
            or (failing and (job.policy.setup or uses_the_host(job.policy)))
        )
        as_on_base = base_is_sound and all(run.failed_tests and not job.new_failures(run) for run in failing)
        entry = _Entry(report=report, suits_a_baseline=job.is_baseline or not failing or as_on_base)
        self._write(key, None if may_pass_later else entry)
        with suppress(OSError):
            self._expire()

    def recall_package(self, key: str) -> CheckRun | None:
        return self._read(key, CheckRun)

    def keep_package(self, key: str, run: CheckRun) -> None:
        """Only a pass is kept, so a package that fails always runs again."""
        self._write(key, run if run.status == "pass" else None)

    @property
    def _own(self) -> Path:
        return self.folder / hashlib.sha256(os.fsencode(self.project)).hexdigest()[:16]

    def _read(self, key: str, kind: type[_Stored]) -> _Stored | None:
        file = self._own / f"{key}.json"
        with suppress(OSError, ValueError):
            if self.recalls and time.time() - file.stat().st_mtime < KEPT_SECONDS:
                return kind.model_validate_json(file.read_bytes())
        return None

    def _write(self, key: str, value: Record | None) -> None:
        file = self._own / f"{key}.json"
        with suppress(OSError):
            file.unlink(missing_ok=True)
            if value:
                self._own.mkdir(mode=0o700, parents=True, exist_ok=True)
                draft = file.with_suffix(f".{secrets.token_hex(4)}")
                draft.write_text(value.model_dump_json())
                draft.replace(file)

    def _expire(self) -> None:
        for file in self._own.glob("*.*"):
            if time.time() - file.stat().st_mtime > KEPT_SECONDS:
                (file.rmdir if file.is_dir() else file.unlink)()
        for project in self.folder.iterdir():
            if time.time() - project.stat().st_mtime > BUILD_KEPT_SECONDS:
                shutil.rmtree(project, ignore_errors=True)


def uses_the_host(policy: VerificationPolicy) -> bool:
    """Whether the checks can depend on servers or files of this machine, which no key covers."""
    return bool(policy.host_ports) or policy.isolation.mode == "full-access"


def _fits(run: CheckRun, limit: TimeLimit) -> bool:
    """Whether the run would also have ended under this limit."""
    return run.duration_ms <= limit.total_ms and (not limit.idle_ms or run.longest_idle_ms <= limit.idle_ms)
