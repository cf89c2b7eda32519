"""Find and read the JUnit XML reports that a check wrote."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from xml.parsers import expat

from moot_sandbox.check_records import SingleTests
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.registry import ECOSYSTEMS, collect

MAX_REPORT_CHARACTERS = 1 << 30

_CHUNK = 1 << 20
_NOT_SEARCHED = {".git", *collect(lambda each: each.layout.unsearched)}
# File times come from a coarser clock than the one that a program reads.
_CLOCK_TICK_NS = 5_000_000
# Some runners copy what a test printed into the report, with characters that XML forbids.
_FORBIDDEN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#0*(?:[0-8]|1[124-9]|2\d|3[01]|x0*(?i:[0-8bcef]|1[\da-f]));"
)
_FAILED_STATUSES = {"fail", "failed", "failure", "error"}
_SKIPPED_STATUSES = {"notrun", "disabled", "skipped", "suppressed", "ignored"}


def read_report_files(sandbox: Sandbox, since_ns: int) -> list[SingleTests]:
    """Read each report that was written since that time. The check has ended, and no link is followed."""
    trees = [each.source for each in sandbox.mounts if each.access == "write" and each.inside == sandbox.cwd]
    reports = []
    for file in sorted(file for folder in (*trees, sandbox.scratch) for file in _xml_files(folder, since_ns)):
        with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as opened:
            report = _Report(str(sandbox.cwd))
            report.read(iter(partial(opened.read, _CHUNK), ""))
            if report.is_junit:
                reports.append(report.tests())
    return reports


def read_report_stream(text: str, root: str) -> list[SingleTests]:
    """Read the reports that runners wrote one after another. `root` is removed from paths in test names."""
    reports = []
    rest = _FORBIDDEN.sub("", text).strip().encode()
    while rest:
        report = _Report(root)
        report.read([rest.decode(errors="replace")])
        if report.is_junit:
            reports.append(report.tests())
        next_start = -1 if report.stopped_at is None else rest.find(b"<?xml", max(1, report.stopped_at))
        rest = rest[next_start:] if next_start > 0 else b""
    return reports


class _NotAReport(Exception):
    pass


class _Report:
    """One XML document, parsed as a stream so that the output of its tests is never held in memory."""

    def __init__(self, root: str) -> None:
        self.is_junit = False
        self.stopped_at: int | None = None
        """The byte at which parsing stopped, if it stopped before the end."""
        self._root = root
        self._is_complete = False
        self._depth = 0
        self._case: Mapping[str, str] = {}
        self._children: set[str] = set()
        self._names: dict[str, list[str]] = {"passed": [], "failed": [], "unloaded": [], "skipped": []}

    def read(self, chunks: Iterable[str]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.EntityDeclHandler = self._refuse_entity
        size = 0
        try:
            for chunk in chunks:
                parser.Parse(_FORBIDDEN.sub("", chunk if size else chunk.lstrip()))
                if (size := size + len(chunk)) > MAX_REPORT_CHARACTERS:
                    break
            parser.Parse("", True)
        except (expat.ExpatError, _NotAReport):
            self.stopped_at = parser.ErrorByteIndex

    def tests(self) -> SingleTests:
        """Return the tests that were read. A damaged report keeps those before the damage."""
        return SingleTests.model_validate({**self._names, "damaged_reports": int(not self._is_complete)})

    def _refuse_entity(self, *_: object) -> None:
        """The code under test can write reports too, and nested entities can fill the memory."""
        raise _NotAReport

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self.is_junit = self.is_junit or tag in ("testsuite", "testsuites")
        if self._depth > 1 and not self.is_junit:
            raise _NotAReport
        self._depth += 1
        if tag == "testcase":
            # A test's name may hold a path, which must be the same in every worktree.
            self._case = {key: value.replace(f"{self._root}/", "") for key, value in attributes.items()}
            self._children = set()
        else:
            self._children.add(tag)

    def _end(self, tag: str) -> None:
        self._depth -= 1
        self._is_complete = self._depth == 0
        if tag != "testcase":
            return
        name = _test_name(self._case)
        statuses = {self._case.get(key, "").lower() for key in ("status", "result")}
        if self._children & {"failure", "error"} or statuses & _FAILED_STATUSES:
            self._names["failed"].append(name)
            if "error" in self._children and not self._case.get("classname"):
                self._names["unloaded"].append(name)
        elif "skipped" in self._children or statuses & _SKIPPED_STATUSES:
            self._names["skipped"].append(name)
        elif name:
            self._names["passed"].append(name)


def _test_name(case: Mapping[str, str]) -> str:
    for ecosystem in ECOSYSTEMS:
        if own_name := ecosystem.junit_name(case):
            return own_name
    owner = case.get("classname") or case.get("file")
    return "::".join(filter(None, [owner, case.get("name")]))


def _xml_files(root: Path, since_ns: int) -> Iterator[Path]:
    folders = [str(root)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _NOT_SEARCHED and not entry.name.startswith("pytest-of-"):
                        folders.append(entry.path)
                elif (
                    entry.name.endswith(".xml")
                    and entry.is_file(follow_symlinks=False)
                    and entry.stat().st_mtime_ns >= since_ns - _CLOCK_TICK_NS
                ):
                    yield Path(entry.path)
