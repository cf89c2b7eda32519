"""What an ecosystem declares as plain data. Moot joins the tables of all ecosystems."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from moot_sandbox.check_records import CheckKind

TASK_NAMES: Mapping[CheckKind, Sequence[str]] = {
    "typecheck": ("typecheck", "type-check", "check-types", "types"),
    "test": ("test", "tests", "check"),
    "lint": ("lint",),
}
"""What projects call the script or target for each kind of check, in the order in which the kinds run."""

VENDORED = re.compile(r"(^|/)(vendor|third[_-]?party|3rdparty|extern(al)?|deps|subprojects|node_modules)/")
"""Is found in the path of another project's code, whose tests are not this project's."""

COMMAND_START = (
    r"""(?:^|[;&|({\n`]|\bsh -\w*c ["'])\s*"""
    r"""(?:(?:\w+=(?:"[^"]*"|'[^']*'|[^\s"'])*|if|then|else|do|!|exec|env|time|nice|command|xvfb-run|sh|bash"""
    r"|timeout|uvx|(?:uv|poetry|pdm|pipx|pixi|hatch) run|-[\w-]+|\d+[smh]?)\s+)*"
)
"""Matches what precedes a program's name in a shell command, so that an argument is not taken for one."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The roles of a project's files. A pattern is a regular expression, searched for in a path."""

    manifests: Sequence[str] = ()
    """Names of files that make their folder a project."""
    tests: Sequence[str] = ()
    """Patterns for tests and their data."""
    inline_tests: Sequence[str] = ()
    """Suffixes of source files that may hold tests."""
    silencers: Sequence[str] = ()
    """Patterns for a comment or attribute that turns a linter or a type checker off."""
    check_config: Sequence[str] = ()
    """Globs for the names of files that configure the checks as a whole."""
    check_sections: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The dotted keys that configure the checks, in each TOML or JSON file that does so only in part."""
    runner_overrides: Sequence[str] = ()
    """Patterns for new files that would be loaded in place of a runner, or into it."""
    recipes: Sequence[str] = ()
    """Git pathspecs for files that hold shell commands."""
    dependency_files: Sequence[str] = ()
    """Globs for the names of manifests and lock files."""
    installed: Sequence[str] = ()
    """Globs for ignored paths that hold dependencies. Never build output, which is the user's code."""
    relocated: Sequence[str] = ()
    """Patterns for files in a dependency that hold absolute paths, searched for in `folder/name`."""
    caches: Sequence[str] = ()
    """Globs for ignored paths that are only caches."""
    built: Sequence[str] = ()
    """Globs for the names of ignored files that are compiled in place, and that the tests may load."""
    built_from: Sequence[str] = ()
    """Globs for the names of the files that those, or generated source, may be made from."""
    build_folders: Sequence[str] = ()
    """The folders that a later build can start from. One that starts with `~/` is in a command's home."""
    tool_folders: Sequence[str] = ()
    """The folders of the project's own programs."""
    unsearched: Sequence[str] = ()
    """Names of folders that a search of the project's code skips."""


@dataclass(frozen=True, kw_only=True)
class OutputPatterns:
    """Regular expressions for what an ecosystem's tools print."""

    cannot_start: Sequence[str] = ()
    """Each matches a whole line that says that a check could not start."""
    missing: Sequence[str] = ()
    """Each matches the words that name a missing module or file."""
    noise: Sequence[str] = ()
    """Each matches a whole line that only Moot's own settings cause, and that is not shown."""
    diagnostic_prefixes: Sequence[str] = ()
    """Each matches what may come before `path:line: message`."""
    whole_suites: Sequence[str] = ()
    """Each is found in the name of a failure that stands for a file or class whose tests were not reached."""
    test_locations: Sequence[str] = ()
    """Each matches a file's name before a test's own name, where `::` does not separate them."""


@dataclass(frozen=True)
class ManagedFolder:
    """The folder in which a version or package manager keeps what it has installed."""

    variable: str
    usual_place: str
    """Within the home folder, for when `variable` is not set."""
    parts: Sequence[str] = (".",)
    """The parts that the sandbox exposes. None of them may hold credentials."""


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    """The programs that the user installed outside the project."""

    programs: Sequence[str] = ()
    """Names of well-known tools, which are exposed together with their installations."""
    interpreters: Sequence[str] = ()
    """Regular expressions for the names of programs that run a script."""
    script_suffixes: Sequence[str] = ()
    folders: Sequence[ManagedFolder] = ()
    variables: Sequence[str] = ()
    """Names of the user's variables that choose a version, and are passed on."""
    prefix_parts: Sequence[str] = ()
    """What a program in `PREFIX/bin` needs of `PREFIX`, beside the usual libraries."""
    library_folders: Sequence[str] = ()
    """Globs, from the `PREFIX` of a folder on PATH, for folders that change when a library is installed."""
    report_suffix: str = ""
    """What the name of a check's JUnit report must end with."""
