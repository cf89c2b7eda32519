"""The commit that a patch lands as: its message follows the project's style, and it is the user's own."""

import posixpath
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import trio

from moot.reports.text import inert, one_line, printable
from moot_records.wording import without_heading_mark
from moot_sandbox.git import landing
from moot_sandbox.git.program import GitError, git, git_text, readable
from moot_sandbox.git.staging import changes_between, make_commit
from moot_sandbox.git.user_checkout import UserCheckout

MAX_SUBJECT = 72
MAX_TASK_CHARS = 4_000
MAX_LOG_ENTRIES = 50
MAX_LOG_PATHS = 50
MIN_LOG_ENTRIES = 3
MAX_SIGNING_SECONDS = 20

# With no terminal and no display, gpg and ssh-keygen fail instead of asking for a passphrase.
_NO_PROMPTS = {"GPG_TTY": "", "DISPLAY": "", "WAYLAND_DISPLAY": "", "SSH_ASKPASS_REQUIRE": "never"}

_CONVENTIONAL = re.compile(
    r"(?:feat|fix|docs|style|refactor|perf|tests?|build|ci|chore|revert)(?:\((?P<area>[^)]+)\))?!?: +", re.I
)
_AREA = re.compile(r"(?P<area>[\w./-]+): +|\[(?P<bracketed>[\w ./-]+)\] +")
_TICKET = re.compile(r"\[?[A-Z][A-Z0-9]+-\d+\]?:? +")
_GENERATED = re.compile(r'Revert "|Merge |fixup! |squash! ')
_DOCS = re.compile(r"(^|/)docs?/|\.(md|rst|adoc)$", re.I)
_TESTS = re.compile(r"(^|[/._-])(tests?|specs?|__tests__)[/._-]", re.I)
_TYPES_BY_TITLE = {
    "fix": r"^(fix|correct|repair|handle|prevent|avoid|stop|don't|do not|bug)\b",
    "feat": r"^(add|support|implement|allow|introduce|let)\b",
    "refactor": r"^(refactor|rename|move|extract|simplify|clean|tidy|split|inline)\b",
    "perf": r"^(speed up|optimi[sz]e)\b|\bfaster\b",
    "chore": r"^(bump|upgrade)\b",
}
_DESCRIBES_A_BUG = re.compile(r"\b(bug|crash\w*|fails?|wrong\w*|broken|incorrect\w*|leaks?|hangs?)\b", re.I)


@dataclass(frozen=True)
class UsersCommit:
    id: str
    why_unsigned: str | None = None
    """Set if the user's git signs commits, and could not sign this one."""


async def commit_as_user(
    checkout: UserCheckout,
    environ: Mapping[str, str],
    tree: str,
    parent: str,
    message: str,
    author: Mapping[str, str] | None = None,
) -> UsersCommit:
    """Make a commit that is on no branch yet. It is signed if `commit.gpgSign` is set.

    `author` has git's variables for a commit that keeps its earlier author.
    """
    root, why_unsigned = checkout.root, None
    identity = {**await landing.users_identity(checkout, environ), **(author or {})}
    if await git_text(root, "config", "--type=bool", "commit.gpgSign", ok=(0, 1)) == "true":
        why_unsigned = f"signing took over {MAX_SIGNING_SECONDS} s, so it probably waited for a passphrase"
        try:
            with trio.move_on_after(MAX_SIGNING_SECONDS):
                env = {**identity, **_NO_PROMPTS}
                return UsersCommit(await make_commit(root, tree, parent, message, env, sign=True))
        except GitError as error:
            why_unsigned = one_line(str(error).removeprefix("git commit-tree failed: "), 300).rstrip(".")
    return UsersCommit(await make_commit(root, tree, parent, message, identity), why_unsigned)


async def describe_change(
    checkout: UserCheckout,
    tree: str,
    parent: str,
    *,
    task: str,
    summary: str,
    trailers: Mapping[str, str],
    issue: int | None = None,
) -> str:
    """Return the message: the task's title, what the patch does, the rest of the task, and the trailers."""
    title, _, detail = printable(task).strip().partition("\n")
    title = without_heading_mark(title)  # To `git commit --amend`, such a subject would be a comment.
    if issue:  # Anyone may have written an issue, so refer to it instead of quoting it.
        title, detail = inert(title), f"Fixes #{issue}"
    paths = [change.path for change in await changes_between(checkout.root, parent, tree)]
    styled = await _in_projects_style(checkout.root, parent, one_line(title), paths)
    subject = one_line(styled, MAX_SUBJECT)
    paragraphs = [
        subject,
        "" if subject == styled else _wrap(title[:MAX_TASK_CHARS]),
        _wrap(inert(one_line(summary))),
        detail.strip("\n")[:MAX_TASK_CHARS],
        "\n".join(f"{name}: {one_line(value)}" for name, value in trailers.items()),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _wrap(text: str) -> str:
    return textwrap.fill(text, MAX_SUBJECT, break_long_words=False, break_on_hyphens=False)


@dataclass(frozen=True)
class _Subject:
    """A subject line, split into its prefix and its words."""

    form: Literal["conventional", "area", "bracketed", "ticket", "plain"]
    words: str
    prefix: str = ""
    area: str | None = None

    @classmethod
    def parse(cls, line: str) -> "_Subject":
        if found := _CONVENTIONAL.match(line):
            return cls("conventional", line[found.end() :], found[0], found["area"])
        if found := _TICKET.match(line):
            return cls("ticket", line[found.end() :], found[0])
        if found := _AREA.match(line):
            area = found["area"] or found["bracketed"]
            return cls("area" if found["area"] else "bracketed", line[found.end() :], found[0], area)
        return cls("plain", line)


async def _in_projects_style(root: Path, parent: str, title: str, paths: Sequence[str]) -> str:
    log = await _recent_subjects(root, parent)
    if len(log) < MIN_LOG_ENTRIES:
        return title

    def most(holds: Callable[[_Subject], object]) -> bool:
        return 2 * sum(bool(holds(subject)) for subject in log) > len(log)

    own = _Subject.parse(title)
    prefix, words = own.prefix, own.words
    if own.form != "conventional" and most(lambda each: each.form == "conventional"):
        scope = await _usual_area(root, parent, paths) if most(lambda each: each.area) else None
        prefix = _conventional_type(words, paths) + (f"({scope}): " if scope else ": ") + prefix
    elif paths and not prefix and most(lambda each: each.form in ("area", "bracketed")):
        area = await _usual_area(root, parent, paths) or _folder_or_file(paths)
        prefix = f"[{area}] " if most(lambda each: each.form == "bracketed") else f"{area}: "
    # Only an ordinary word changes case: not `parse_date`, `HTTP` or `GitHub`.
    if re.match(r"[A-Za-z][a-z']*( |$)", words):
        if most(lambda each: each.words[:1].islower()):
            words = words[0].lower() + words[1:]
        elif most(lambda each: each.words[:1].isupper()):
            words = words[0].upper() + words[1:]
    if not most(lambda each: each.words.endswith(".")):
        words = re.sub(r"(?<=[^.])\.$", "", words)
    elif words[-1:].isalnum():
        words += "."
    return prefix + words


async def _recent_subjects(root: Path, commit: str, paths: Sequence[str] = ()) -> list[_Subject]:
    """Leave out what Moot, bots and git itself wrote, which says nothing about the project's style."""
    options = ("--no-merges", f"--max-count={MAX_LOG_ENTRIES}", "--invert-grep", "--grep=^Moot-Run: ")
    pathspecs = [f":(literal){path}" for path in paths[:MAX_LOG_PATHS]]
    log = await git(root, "rev-list", *options, "--format=%x00%an%x00%s", commit, "--", *pathspecs)
    entries = re.findall(r"^\0(.*)\0(.+)$", log.decode(errors="replace"), re.M)
    return [
        _Subject.parse(subject)
        for author, subject in entries
        if not author.endswith("[bot]") and not _GENERATED.match(subject)
    ]


async def _usual_area(root: Path, commit: str, paths: Sequence[str]) -> str | None:
    """Return the scope or prefix that earlier commits to these files, or else to their folders, used most."""
    files = _main_files(paths)
    for places in (files, sorted({posixpath.dirname(path) for path in files} - {""})):
        log = await _recent_subjects(root, commit, places) if places else []
        if areas := Counter(subject.area for subject in log if subject.area):
            return one_line(areas.most_common(1)[0][0])
    return None


def _main_files(paths: Sequence[str]) -> Sequence[str]:
    return [path for path in paths if not _DOCS.search(path) and not _TESTS.search(path)] or paths


def _folder_or_file(paths: Sequence[str]) -> str:
    first = Path(readable(_main_files(paths)[0]))
    return one_line(first.stem if first.parent.name in ("", "src", "lib") else first.parent.name)


def _conventional_type(title: str, paths: Sequence[str]) -> str:
    for name, pattern in (("docs", _DOCS), ("test", _TESTS), ("ci", re.compile(r"^\.github/workflows/"))):
        if paths and all(pattern.search(path) for path in paths):
            return name
    for name, words in _TYPES_BY_TITLE.items():
        if re.search(words, title, re.I):
            return name
    return "fix" if _DESCRIBES_A_BUG.search(title) else "feat"
