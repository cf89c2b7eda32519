"""Divide a workspace's tests by package, so that a package whose inputs are unchanged need not run again.

A package's inputs are its own files, those of every package that it refers to, and all files outside the
packages. References are found in the text of the files, so one that no manifest declares counts too.
"""

import hashlib
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import trio

from moot_sandbox.check_records import CheckRun, CheckSpec, CheckStatus, Rerun, SingleTests
from moot_sandbox.checks.paths import declares_dependencies
from moot_sandbox.checks.running import MAX_TAIL_CHARACTERS
from moot_sandbox.ecosystems.project import Package
from moot_sandbox.ecosystems.registry import collect
from moot_sandbox.git.program import git
from moot_sandbox.git.staging import TreeEntry, folders_of, is_within, list_tree
from moot_sandbox.git.trees import Trees
from moot_sandbox.git.user_checkout import UserCheckout

_OUTSIDE = ""
"""Stands for the files that are in no package."""
_PLAIN_NAME = re.compile(r"[\w@./-]+", re.ASCII)
_NUMBER = re.compile(r"( \(\d+\))+$")
_QUOTE = "\"'`"
# These two are POSIX expressions, for git. This one matches `../../x`, and `'..', '..', 'x'` too.
_RELATIVE_PATH = f"[{_QUOTE}/ =:]\\.\\.((/|[{_QUOTE}], *[{_QUOTE}])[[:alnum:]_@.-]+)*([^[:alnum:].]|$)"
_ALIAS = "[@~#][[:alnum:]_-]*/"
_NOT_SEARCHED = (":!*.md", ":!.github", ":!pnpm-workspace.yaml")
_GREP_SETTINGS = ("grep.lineNumber=false", "grep.column=false")


@dataclass(frozen=True)
class PackageTests:
    """One package's share of a check."""

    folder: str
    command: str
    inputs: str
    """A digest of all the files that its outcome may depend on."""
    built_first: frozenset[str]
    """The packages that it uses and whose commands may build something. They must run whenever it does."""


async def divide(checkout: UserCheckout, commit: str, spec: CheckSpec) -> list[PackageTests]:
    """Return the check as one command for each package of this commit, or nothing if it cannot be divided."""

    def read_packages() -> Sequence[Package]:
        with Trees(checkout) as trees:
            files = trees.files(commit)
            return collect(lambda each: each.packages_of(spec, files))

    packages = await trio.to_thread.run_sync(read_packages) if spec.essential else ()
    names = [name for package in packages for name in (package.folder, package.name) if name]
    if not packages or not all(map(_PLAIN_NAME.fullmatch, names)):
        return []
    entries, mentions = await list_tree(checkout.root, commit), await _search(checkout, commit, packages)
    return await trio.to_thread.run_sync(_Workspace(packages).divide, entries, mentions)


async def _search(checkout: UserCheckout, commit: str, packages: Sequence[Package]) -> list[tuple[str, str]]:
    """Return each text that may refer to a package, after the path of the file that has it."""

    def any_of(names: Iterable[str]) -> str:
        return f"({'|'.join(name.replace('.', '[.]') for name in names if name)})"

    folders = [package.folder for package in packages]
    names = any_of([*(package.name for package in packages), *folders])
    patterns = (
        _RELATIVE_PATH,
        f"([{_QUOTE}:]|node_modules/){names}[{_QUOTE}/@]",
        f"[/ =]{any_of(folders)}([{_QUOTE}/ ]|$)",
        f"[{_QUOTE}]{_ALIAS}{any_of(map(posixpath.basename, folders))}[{_QUOTE}/]",
    )
    flags = ("--no-color", "--text", "--null", "--only-matching", "--extended-regexp")
    printed = await git(
        checkout.root,
        *("grep", *flags, "-e", "|".join(patterns), commit, "--", ".", *_NOT_SEARCHED),
        env={"LC_ALL": "C"},
        settings=_GREP_SETTINGS,
        ok=(0, 1),
    )
    found = re.findall(r"([^\0]*)\0([^\n]*)\n", os.fsdecode(printed))
    return [(path.removeprefix(f"{commit}:"), text) for path, text in found]


class _Workspace:
    def __init__(self, packages: Sequence[Package]) -> None:
        self._packages = {package.folder: package for package in packages}
        self._by_name = defaultdict[str, set[str]](set)
        for folder, package in self._packages.items():
            for name in (package.name, folder, posixpath.basename(folder)):
                self._by_name[name].add(folder)

    def divide(
        self, entries: Mapping[str, TreeEntry], mentions: Iterable[tuple[str, str]]
    ) -> list[PackageTests]:
        digests = {folder: hashlib.sha256() for folder in (_OUTSIDE, *self._packages)}
        uses = {folder: {_OUTSIDE, *package.uses} for folder, package in self._packages.items()}
        uses[_OUTSIDE] = set()
        for path, entry in entries.items():
            owner = self._owner(path)
            digests[owner].update(os.fsencode(f"{entry.mode} {entry.id} {path}\0"))
            if not entry.is_file and not path.endswith(".md"):  # A link or a submodule may lead anywhere.
                uses[owner].update(self._packages)
        for folder in self._packages:
            if outer := self._owner(folder):
                uses[outer].add(folder)
                uses[folder].add(outer)
        for path, text in set(mentions):
            owner = self._owner(path)
            # The root's manifest and lock file name every package, and use none.
            if owner or not declares_dependencies(path):
                uses[owner].update(self._referred_to(path, text))

        divided = []
        for folder, package in self._packages.items():
            if package.command:
                used = sorted(_reachable(folder, uses))
                inputs = hashlib.sha256(b"".join(digests[each].digest() for each in used)).hexdigest()
                builders = frozenset(each for each in used if each and self._packages[each].may_build)
                divided.append(PackageTests(folder, package.command, inputs, builders))
        return divided

    def _owner(self, path: str) -> str:
        return next((folder for folder in folders_of(path) if folder in self._packages), _OUTSIDE)

    def _referred_to(self, path: str, text: str) -> Iterator[str]:
        if not text[1:].startswith(".."):
            name = text.removeprefix("node_modules")[1:].rstrip(f"{_QUOTE}/@ ")
            without_alias = name.partition("/")[2]
            yield from self._by_name[name] or self._by_name[without_alias]
            return
        relative = "/".join(re.findall(r"[\w@.-]+", text[1:]))
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), relative))
        yield self._owner(f"{target}/_")
        yield from (each for each in self._packages if target.startswith("..") or is_within(each, [target]))
        # It may also be relative to the package's own folder, where its tests start.
        yield self._owner(posixpath.normpath(posixpath.join(self._owner(path), relative, "_")))


def _reachable(start: str, uses: Mapping[str, set[str]]) -> set[str]:
    found, waiting = {start}, [start]
    while waiting:
        new = uses[waiting.pop()] - found
        found |= new
        waiting += new
    return found


def is_concerned(passed: CheckRun, rerun: Rerun) -> bool:
    """Tell whether a package that has passed may hold one of the tests that a rerun is about."""
    if passed.tests is None or passed.tests.unnamed_passes or passed.spec.name in rerun.tests:
        return not rerun.until_passed  # That kind is about tests that failed on this very tree.
    names = {_NUMBER.sub("", name) for name in passed.tests.passed}
    return any(_NUMBER.sub("", name) in names for name in rerun.tests)


def combine(spec: CheckSpec, runs: Sequence[CheckRun], *, reused: int) -> CheckRun:
    """Return the packages' runs as the one run that the whole check would have been."""
    tests = _all_tests([run.tests for run in runs if run.tests])
    failing = [run for run in runs if run.status != "pass"]
    status: CheckStatus = "pass"
    cause = ""
    if stopped := [run for run in failing if run.status == "timeout"]:
        status, cause = "timeout", stopped[0].cause
    elif failing:
        none_started = all(run.status == "unavailable" for run in failing) and not (tests and tests.executed)
        status = "unavailable" if none_started else "fail"
        cause = f"{len(tests.failed)} failed" if tests and tests.failed else failing[0].cause
    share = MAX_TAIL_CHARACTERS // max(1, len(failing))
    return CheckRun(
        spec=spec,
        status=status,
        cause=cause,
        missing=next((run.missing for run in failing if run.missing), None),
        port_taken=any(run.port_taken for run in failing),
        clues=[clue for run in failing for clue in run.clues],
        duration_ms=sum(run.duration_ms for run in runs),
        longest_idle_ms=max(run.longest_idle_ms for run in runs),
        tests=tests,
        output_tail="\n".join(run.output_tail[-share:] for run in failing),
        reused_packages=reused,
    )


def _all_tests(parts: Sequence[SingleTests]) -> SingleTests | None:
    """A name that an earlier package has too is numbered, as in the output of one run."""
    if not parts:
        return None
    lists: dict[str, list[str]] = {"passed": [], "failed": [], "unloaded": [], "skipped": []}
    taken: set[str] = set()
    for part in parts:
        renamed = {}
        for name in sorted({*part.passed, *part.failed}):
            unique, number = name, 1
            while unique in taken:
                number += 1
                unique = f"{name} ({number})"
            taken.add(unique)
            renamed[name] = unique
        for kind, names in lists.items():
            names += [renamed.get(name, name) for name in getattr(part, kind)]
    return SingleTests(
        **lists,
        unnamed_passes=sum(part.unnamed_passes for part in parts),
        damaged_reports=sum(part.damaged_reports for part in parts),
        # A rerun by title goes through the root's script, which would start every package's runner.
        selects_by_title=False,
    )
