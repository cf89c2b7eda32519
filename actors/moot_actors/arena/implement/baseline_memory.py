"""Remember a project's baselines and its last build, so that the next arena need not wait for them."""

import hashlib
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from moot_actors.arena.implement.jobs import CheckJob, CommitChecks

KEPT_SECONDS = 24 * 3_600
BUILD_KEPT_SECONDS = 7 * 24 * 3_600

_DECIDES_A_BASELINE = {
    "checks",
    "setup",
    "timeout_ms",
    "derives_limits",
    "isolation",
    "acceptance",
    "services",
    "host_ports",
    "env",
}


@dataclass(frozen=True)
class BaselineMemory:
    """It is a cache, so whatever goes wrong with it only costs a run of the checks."""

    folder: Path
    """It holds a folder for each project."""
    project: Path
    recalls: bool = True

    @property
    def build(self) -> Path:
        return self._own / "build"

    def recall(self, job: CheckJob, environment: str) -> CommitChecks | None:
        with suppress(OSError, ValueError):
            file = self._file(job, environment)
            if self.recalls and time.time() - file.stat().st_mtime < KEPT_SECONDS:
                return CommitChecks.model_validate_json(file.read_bytes())
        return None

    def keep(self, job: CheckJob, environment: str, report: CommitChecks) -> None:
        """Keep it, unless a failure may be due to something that the digest does not cover."""
        statuses = {run.status for run in report.runs if run.spec.essential}
        may_pass_later = report.obstacles or report.setup_failure or statuses - {"pass", "fail"}
        reaches_out = job.policy.host_ports or job.policy.setup or job.policy.isolation.mode == "full-access"
        file = self._file(job, environment)
        with suppress(OSError):
            file.unlink(missing_ok=True)
            if not (may_pass_later or (reaches_out and "fail" in statuses)):
                self._own.mkdir(mode=0o700, parents=True, exist_ok=True)
                draft = file.with_suffix(f".{os.getpid()}")
                draft.write_text(report.model_dump_json())
                draft.replace(file)
            self._expire()

    @property
    def _own(self) -> Path:
        return self.folder / hashlib.sha256(os.fsencode(self.project)).hexdigest()[:16]

    def _file(self, job: CheckJob, environment: str) -> Path:
        described = job.commit + job.policy.model_dump_json(include=_DECIDES_A_BASELINE) + environment
        return self._own / f"{hashlib.sha256(described.encode()).hexdigest()[:32]}.json"

    def _expire(self) -> None:
        for file in self._own.glob("*.*"):
            if time.time() - file.stat().st_mtime > KEPT_SECONDS:
                file.unlink()
        for project in self.folder.iterdir():
            if time.time() - project.stat().st_mtime > BUILD_KEPT_SECONDS:
                shutil.rmtree(project, ignore_errors=True)
