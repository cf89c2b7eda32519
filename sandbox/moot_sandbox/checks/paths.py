"""Classify a changed file as source, a test, or configuration of the checks."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

from moot_sandbox.check_records import CheckSpec
from moot_sandbox.ecosystems.project import Files, read_table
from moot_sandbox.ecosystems.registry import ECOSYSTEMS, any_pattern, collect
from moot_sandbox.syntax.parsing import is_code

Role = Literal["source", "test", "check_config"]

_COMMON_TESTS = (
    r"(^|/)(tests?|testsuite|unit[_-]?tests)/",
    r"^(t|spec|testing|e2e|regress)/",
    r"[._-](test|spec)\.rb$",
    r"\.bats$",
)
_TEST = re.compile(any_pattern(lambda each: each.layout.tests, *_COMMON_TESTS))
_CHECK_CONFIG = collect(lambda each: each.layout.check_config)
_SHADOWS_A_RUNNER = re.compile(any_pattern(lambda each: each.layout.runner_overrides))
_INTERPRETER = any_pattern(lambda each: each.toolchain.interpreters, "(?:ba)?sh")
_RUNS_A_SCRIPT = re.compile(
    rf"""(?:(?:^|[;&|"\t])\s*@?(?:\./|(?=[\w.-]+/))|\b{_INTERPRETER}\s+(?:-\S+\s+)*(?:\./)?)"""
    r"(?P<script>[\w./-]+)",
    re.M,
)
_NAMES_A_SCRIPT = re.compile(
    rf"[\w.-]+{any_pattern(lambda e: map(re.escape, e.toolchain.script_suffixes))}\b"
)
_NAMED_LIKE_EXPECTED_OUTPUT = re.compile(
    r"(^|[/_.-])(expected|goldens?|approved)([/_.-]|$)|(^|/)_*snapshots?_*/|\.(snap|ambr|stdout|stderr)$"
)
_NAMED_LIKE_A_CHECK = re.compile(r"test|check|verify|lint|spec|\bci\b|\.sh$")


def check_scripts(base: Files, checks: Sequence[CheckSpec]) -> frozenset[str]:
    """Return the project's own scripts that the checks run, directly or through its recipes."""
    commands = [*(check.command for check in checks), *collect(lambda each: each.recipe_commands(base))]
    run = [found["script"] for found in _RUNS_A_SCRIPT.finditer("\n".join(commands))]
    run += [name for check in checks for name in _NAMES_A_SCRIPT.findall(check.command)]
    # Match the name alone, since a command may give a full path or change folder first.
    names = {path.rpartition("/")[2] for path in run}
    if not names:
        return frozenset()
    # A check may also run the program under test, which a patch may change.
    return frozenset(p for p in base if p.rpartition("/")[2] in names and _NAMED_LIKE_A_CHECK.search(p))


def role_of(path: str, base: Files, patched: Files, scripts: frozenset[str]) -> Role:
    """Tell whether the change to a file is one to the source, to a test, or to how the checks run."""
    name = path.rpartition("/")[2]
    if _matches(name, _CHECK_CONFIG) or (path not in base and _SHADOWS_A_RUNNER.search(path)):
        return "check_config"
    if path not in base and any(each.subverts_checks(path, base, scripts) for each in ECOSYSTEMS):
        return "check_config"
    if is_test(path) or (path in base and _is_expected_output(path, base)):
        return "test"
    # The base decides, so that a patch cannot make a file a test, or make it stop being one.
    if any(each.is_test_program(path, base if path in base else patched) for each in ECOSYSTEMS):
        return "test"
    if any(each.changes_test_setup(path, base, patched) for each in ECOSYSTEMS):
        return "check_config"
    # A manifest also says how the project is built and what it needs, which a patch may have to change.
    sections = collect(lambda each: each.layout.check_sections.get(name, ()))
    if path in scripts or any(_section(base, path, s) != _section(patched, path, s) for s in sections):
        return "check_config"
    return "source"


def is_self_contained(test_file: str, base: Files, patched: Files) -> bool:
    """Tell whether the change to a test file leaves the tests in all other files as they were."""
    return any(each.is_self_contained(test_file, base, patched) for each in ECOSYSTEMS)


def only_registers_tests(path: str, base: Files, patched: Files) -> bool:
    """Tell whether the change to a build file only adds tests, which do not run without it."""
    return any(each.only_registers_tests(path, base, patched) for each in ECOSYSTEMS)


def is_test(path: str) -> bool:
    """Tell whether a file is a test or a test's data, by its path."""
    return bool(_TEST.search(path))


def _is_expected_output(path: str, base: Files) -> bool:
    """Tell whether it is data that is named like expected output, or that only the tests read."""
    if is_code(path) or declares_dependencies(path):
        return False
    if _NAMED_LIKE_EXPECTED_OUTPUT.search(path):
        return True
    name, code = os.fsencode(path.rpartition("/")[2]), [each for each in base if is_code(each)]
    readers = [text for test in filter(is_test, code) if name in (text := base[test])]
    if not readers:
        return False
    sources = [each for each in code if not is_test(each)]
    modules = {os.fsencode(part.partition(".")[0]) for source in sources for part in source.split("/")}
    tests_code = any(not modules.isdisjoint(re.findall(rb"\w+", reader)) for reader in readers)
    return tests_code and not any(name in base[source] for source in sources)


def declares_dependencies(path: str) -> bool:
    """Tell whether it is a lock file or a manifest, so that a change to it needs a new install."""
    return _matches(path.rpartition("/")[2], collect(lambda each: each.layout.dependency_files))


def may_hold_tests(path: str) -> bool:
    """Tell whether it is source in a language that keeps tests beside the code."""
    return path.endswith(collect(lambda each: each.layout.inline_tests))


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _section(files: Files, path: str, dotted: str) -> object:
    *tables, key = dotted.split(".")
    return read_table(files, path, *tables).get(key)
