"""Remember between runs which of a project's tests are flaky."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from moot_records import Record

KEPT_SECONDS = 30 * 24 * 3_600


class FlakyTests(Record):
    last_seen: dict[str, float] = {}
    """When each test last both passed and failed on one base commit, in seconds since the epoch."""


@dataclass(frozen=True)
class FlakyMemory:
    """It only saves reruns and settles close calls, so a file that cannot be read counts as empty."""

    file: Path

    def recall(self) -> FlakyTests:
        with suppress(OSError, ValueError):
            kept = FlakyTests.model_validate_json(self.file.read_bytes()).last_seen
            oldest = time.time() - KEPT_SECONDS
            return FlakyTests(last_seen={name: seen for name, seen in kept.items() if seen > oldest})
        return FlakyTests()

    def add(self, tests: Collection[str]) -> None:
        if not tests:
            return
        updated = FlakyTests(last_seen=self.recall().last_seen | dict.fromkeys(tests, time.time()))
        with suppress(OSError):
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = self.file.with_suffix(f".{os.getpid()}")
            draft.write_text(updated.model_dump_json())
            draft.replace(self.file)
