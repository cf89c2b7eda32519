"""Run a project's pre-commit hooks offline: as checks, and as formatters of a patch."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from moot_sandbox.check_records import CheckSpec, Hook, numbered
from moot_sandbox.confinement.process import Completed
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.pre_commit import CONFIG, INDEX_VARIABLE, configured_hooks
from moot_sandbox.ecosystems.project import Files, read_table
from moot_sandbox.git.program import split_paths

MAX_CONFIG_CHARACTERS = 20_000
MAX_FORMATTED_FILES = 1_000
MAX_FORMATTER_SECONDS = 120
MAX_FORMATTING_ROUNDS = 3
"""One hook's fix can give an earlier hook something to do."""

_PYTHON = r"\.pyi?$"
# For when pre-commit has not installed a well-known hook: its program, and a pattern for the files it takes.
_PROGRAMS = {
    "ruff": ("ruff check --force-exclude", _PYTHON),
    "ruff-check": ("ruff check --force-exclude", _PYTHON),
    "ruff-format": ("ruff format --force-exclude", _PYTHON),
    "black": ("black", _PYTHON),
    "isort": ("isort --filter-files", _PYTHON),
    "flake8": ("flake8", r"\.py$"),
    "pyupgrade": ("pyupgrade", r"\.py$"),
    "codespell": ("codespell", ""),
    "prettier": ("prettier --write --ignore-unknown", ""),
    "eslint": ("eslint", r"\.jsx?$"),
    "clang-format": ("clang-format -i", r"\.(c|cc|cpp|cxx|h|hh|hpp)$"),
    "go-fmt": ("gofmt -l -w", r"\.go$"),
    "shellcheck": ("shellcheck", r"\.(ba)?sh$"),
    "trailing-whitespace": ("trailing-whitespace-fixer", ""),
    "end-of-file-fixer": ("end-of-file-fixer", ""),
}
_FILE_TYPES = {
    **{name: rf"\.{name}$" for name in ("pyi", "go", "c", "java", "json", "toml", "jsx", "ts", "tsx", "css")},
    "file": "",
    "text": "",
    "python": r"\.py$",
    "jupyter": r"\.ipynb$",
    "javascript": r"\.[cm]?js$",
    "rust": r"\.rs$",
    "yaml": r"\.ya?ml$",
    "markdown": r"\.md$",
    "shell": r"\.(ba)?sh$",
}
_SHARED_SETTINGS = ("files", "exclude", "default_language_version", "default_stages")

# pre-commit installs every hook of its config before it runs one, so each hook gets a config of its own.
# Its exit status 3 is an error of its own, which offline means that the hook is not installed.
_THROUGH_PRE_COMMIT = """\
if command -v pre-commit >/dev/null; then
    export PRE_COMMIT_HOME="$TMPDIR/pre-commit"
    mkdir -p "$PRE_COMMIT_HOME"
    [ -z "${index}" ] || cp "${index}" "$PRE_COMMIT_HOME"
    printf %s {config} >"$PRE_COMMIT_HOME/hook.yaml"
    GIT_ALLOW_PROTOCOL=none PIP_NO_INDEX=1 pre-commit run --config "$PRE_COMMIT_HOME/hook.yaml" \\
        ${{1:+--files}} "${{@:---all-files}}" >"$PRE_COMMIT_HOME/output" 2>&1
    status=$?
    [ $status = 3 ] || {{ cat "$PRE_COMMIT_HOME/output"; exit $status; }}
fi
"""
_NOT_INSTALLED = "echo 'the hook is not installed; run `pre-commit install-hooks`'; exit 127\n"
# A hook that changes a file has failed. Undoing the change lets the next check see the commit's own files.
_REPORTING_CHANGES = """\
before=$(git diff)
({script})
status=$?
if [ "$(git diff)" != "$before" ]; then
    git diff --name-only | sed 's/$/:1: the hook changes this file/'
    [ -n "$before" ] || git checkout -q -- .
    status=1
fi
exit $status
"""


def with_hooks(checks: Sequence[CheckSpec], files: Files) -> list[CheckSpec]:
    """Add the project's hooks to its detected checks. They may rewrite files, so they need a worktree."""
    hooks = _detect_hooks(files)
    has_ruff = any(each.name in ("pre-commit ruff", "pre-commit ruff-check") for each in hooks)
    return [*(each for each in checks if not (has_ruff and each.name == "ruff")), *hooks]


def _detect_hooks(files: Files) -> list[CheckSpec]:
    """Return a check for each hook that runs on a commit."""
    settings = {key: value for key, value in read_table(files, CONFIG).items() if key in _SHARED_SETTINGS}
    entries = [
        (repository, hook)
        for repository, hook in configured_hooks(files)
        if _runs_as_a_check(repository, hook, settings)
    ]
    names = numbered(f"pre-commit {hook['id']}" for _, hook in entries)
    checks = []
    for name, (repository, hook) in zip(names, entries, strict=True):
        config = _as_json({**settings, "repos": [{**repository, "hooks": [hook]}]})
        if config is None:
            continue
        takes_files = hook.get("pass_filenames", True)
        described = Hook(
            config=config,
            direct_command=_direct_command(repository, hook, settings),
            may_format=bool(takes_files or re.search("fmt|format", hook["id"])),
        )
        command = shlex.join(["pre-commit", "run", "--all-files", hook["id"]])
        checks.append(CheckSpec(name=name, kind="lint", command=command, hook=described))
    return checks


def hook_check(hook: Hook) -> str:
    """Return the shell script that checks all files with a hook."""
    return _REPORTING_CHANGES.format(script=_script(hook))


async def apply_formatters(checks: Sequence[CheckSpec], sandbox: Sandbox, base: str) -> bool:
    """Let the hooks fix the files that differ from `base`, as a commit would. Return whether any changed.

    What they cannot fix is left for the checks to report. Their changes to any other file are undone.
    """
    scripts = [_script(check.hook) for check in checks if check.hook and check.hook.may_format]
    offline = replace(sandbox, network=False)
    patch = await _changed_files(offline, base) if scripts else None
    # A huge patch is mostly generated or installed files, and its paths would not fit on a command line.
    if patch is None or not 0 < len(patch.present) <= MAX_FORMATTED_FILES:
        return False
    paths = [f"./{path}" for path in sorted(patch.present)]
    original = latest = (await _shell(offline, 'cksum "$@"', *paths)).stdout
    for _ in range(MAX_FORMATTING_ROUNDS):
        for script in scripts:
            await _shell(offline, script, *paths)
        previous, latest = latest, (await _shell(offline, 'cksum "$@"', *paths)).stdout
        if latest == previous:
            break
    if now := await _changed_files(offline, base):
        if others := now.tracked - patch.tracked - patch.untracked:
            await _shell(offline, 'git --literal-pathspecs restore "$@"', f"--source={base}", "--", *others)
        if litter := now.untracked - patch.untracked - patch.tracked:
            await _shell(offline, 'rm -f -- "$@"', *litter)
    return latest != original


@dataclass(frozen=True)
class _ChangedFiles:
    tracked: set[str]
    untracked: set[str]
    present: set[str]
    """All but the deleted ones."""


async def _changed_files(sandbox: Sandbox, base: str) -> _ChangedFiles | None:
    """Return None if git fails, since a wrong list would have the contestant's own work undone."""
    diff = await _shell(sandbox, 'git diff --name-status --no-renames -z "$1" --', base)
    others = await _shell(sandbox, "git ls-files -z --others --exclude-standard")
    if not (diff.ok and others.ok):
        return None
    fields, untracked = split_paths(diff.stdout), set(split_paths(others.stdout))
    statuses = dict(zip(fields[1::2], fields[::2], strict=True))
    return _ChangedFiles(
        set(statuses), untracked, untracked | {path for path in statuses if statuses[path] != "D"}
    )


async def _shell(sandbox: Sandbox, script: str, *arguments: str) -> Completed:
    return await sandbox.run(["sh", "-c", script, "sh", *arguments], timeout=MAX_FORMATTER_SECONDS)


def _as_json(config: object) -> str | None:
    """Return None for what is no real config: YAML's aliases can make a small file huge or circular."""
    text = ""
    with suppress(TypeError, ValueError, RecursionError):
        for piece in json.JSONEncoder(default=str, ensure_ascii=False).iterencode(config):
            text += piece
            if len(text) > MAX_CONFIG_CHARACTERS:
                return None
        return text
    return None


def _runs_as_a_check(
    repository: Mapping[str, Any], hook: Mapping[str, Any], settings: Mapping[str, Any]
) -> bool:
    stages = hook.get("stages") or settings.get("default_stages") or ["pre-commit"]
    is_about_code = repository.get("repo") != "meta" and hook.get("id") != "no-commit-to-branch"
    runs_on_commit = isinstance(stages, list) and ("pre-commit" in stages or "commit" in stages)
    return isinstance(hook.get("id"), str) and is_about_code and runs_on_commit


def _script(hook: Hook) -> str:
    """Return a script that runs the hook on its arguments, or on all files if it gets none."""
    through_pre_commit = _THROUGH_PRE_COMMIT.format(index=INDEX_VARIABLE, config=shlex.quote(hook.config))
    # Moot compares diagnostics with those of the base, and reads them in this format.
    return (
        f"export RUFF_OUTPUT_FORMAT=concise\n{through_pre_commit}{hook.direct_command or ''}{_NOT_INSTALLED}"
    )


def _direct_command(
    repository: Mapping[str, Any], hook: Mapping[str, Any], settings: Mapping[str, Any]
) -> str | None:
    """Return shell lines that do the hook's work without pre-commit if its program is installed."""
    is_local = repository.get("repo") == "local"
    if is_local and hook.get("language") in ("system", "script", "unsupported", "unsupported_script"):
        entry, usual_files = "", ""
    elif hook["id"] in _PROGRAMS:
        entry, usual_files = _PROGRAMS[hook["id"]]
    else:
        return None
    try:
        program, *arguments = [*shlex.split(hook.get("entry", entry)), *map(str, hook.get("args", []))]
        any_type = "|".join(_FILE_TYPES[name] for name in hook.get("types_or", []))
        types = [_FILE_TYPES[name] for name in hook.get("types", [])]
        other_types = [_FILE_TYPES[name] for name in hook.get("exclude_types", [])]
    except (AttributeError, KeyError, TypeError, ValueError):  # An unknown file type, or a malformed hook.
        return None
    if hook.get("language") in ("script", "unsupported_script"):
        program = f"./{program}"
    included = [*types, any_type or ("" if types else usual_files), hook.get("files"), settings.get("files")]
    excluded = [*other_types, hook.get("exclude"), settings.get("exclude")]
    command = shlex.join([program, *arguments])
    if hook.get("pass_filenames", True):
        steps = ["git --literal-pathspecs grep -Ilz --untracked -e '' -- \"$@\""]
        steps += [f"grep -zP -e {_for_grep(pattern)}" for pattern in included if pattern]
        steps += [f"grep -zvP -e {_for_grep(pattern)}" for pattern in excluded if pattern]
        command = " | ".join([*steps, "sed -z 's,^-,./-,'", f"xargs -0 -r {command}"])
    return f"if command -v {shlex.quote(program)} >/dev/null; then {command}; exit; fi\n"


def _for_grep(pattern: object) -> str:
    """Put a verbose regular expression on one line, as grep requires."""
    return shlex.quote(re.sub(r"(\s#.*)?\n", " ", str(pattern)).strip())
