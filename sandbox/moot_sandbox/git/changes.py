"""The user's changes, file by file, read without writing anything in the repository.

Git only says which paths differ. Contents come from the working tree and from the objects, so no attribute
or setting decides what is text.
"""

import os
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from moot_sandbox.git.program import GitError, git, git_text, join_paths, list_paths, resolve, split_paths

MAX_UNTRACKED_FILES = 5_000
LINK, SUBMODULE = "120000", "160000"

_ENV = {"GIT_NO_REPLACE_OBJECTS": "1"}
_SETTINGS = (
    "core.ignoreStat=false",
    "core.checkStat=default",
    "core.trustctime=true",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "diff.renameLimit=1000",
)
_LIST = ("diff-index", "--raw", "-z", "--no-abbrev", "--ignore-submodules=none")


@dataclass(frozen=True)
class Version:
    """A file on one side of a change."""

    path: str
    mode: str
    object_id: str | None
    """Of its blob, or a submodule's commit. None if git has not stored it."""
    size: int = 0
    on_disk: bool = False
    """Whether it is read from the working tree."""
    crlf_is_lf: bool = False
    """Whether git turns its CRLF into LF when it stores it."""
    filtered: bool = False
    """Whether the user has git store something else in its place, such as ciphertext."""


@dataclass(frozen=True)
class Change:
    """`old` is None for an added file, and `new` for a deleted one."""

    old: Version | None
    new: Version | None
    untracked: bool = False
    staged_otherwise: bool = False
    """Whether the index holds a third version, which is neither of these."""

    @property
    def versions(self) -> list[Version]:
        return [version for version in (self.old, self.new) if version]

    @property
    def path(self) -> str:
        return self.versions[-1].path


async def list_changes(root: Path, revision: str | None = None) -> list[Change]:
    """Staged, unstaged and untracked changes since HEAD, or since its merge base with `revision`.

    A file is taken as it is in the working tree, or as it is staged where the working tree has undone that.
    A repository inside this one is listed as a submodule is. Raises `GitError`.
    """
    base = await diff_base(root, revision)
    listed = split_paths(await git(root, "ls-files", "-z", "--others", "--exclude-standard"))
    _refuse_too_many(listed)
    untracked = {path for path in listed if not path.endswith("/")}
    changes = await _compare_working_tree(root, base, untracked)
    changes = [
        replace(change, new=_on_disk(root, change.new), untracked=change.path in untracked)
        if change.new
        else change
        for change in changes
    ]
    changes = await _with_staged(root, base, changes)
    changes += [Change(None, Version(path[:-1], SUBMODULE, None), True) for path in listed if path[-1] == "/"]
    changes = await _with_conversions(root, await _with_sizes(root, changes))
    return sorted(changes, key=lambda change: change.path)


async def read_versions(root: Path, versions: Sequence[Version]) -> dict[Version, bytes]:
    """The whole content of each. Raises `GitError`."""
    contents = {}
    with tempfile.TemporaryDirectory(prefix="moot-diff-") as objects:
        env = dict(_ENV)
        stored = {version: version.object_id or "" for version in versions if not version.on_disk}
        if filtered := [version for version in versions if version.filtered]:
            own = root / await git_text(root, "rev-parse", "--git-path", "objects")
            (Path(objects) / "info").mkdir()
            (Path(objects) / "info/alternates").write_bytes(os.fsencode(own))
            env["GIT_OBJECT_DIRECTORY"] = objects
            paths = (version.path for version in filtered)
            ids = await git_text(root, "hash-object", "-w", "--", *paths, env=env, settings=_SETTINGS)
            stored.update(zip(filtered, ids.split(), strict=True))
        asked = "\n".join(stored.values()).encode()
        printed = await git(root, "cat-file", "--batch=%(objectsize)", stdin=asked, env=env) if asked else b""
    position = 0
    for version in stored:
        start = printed.index(b"\n", position) + 1
        end = start + int(printed[position:start])
        contents[version], position = printed[start:end], end + 1
    return contents | {v: read_start(root, v, v.size + 1) for v in versions if v not in contents}


def read_start(root: Path, version: Version, size: int) -> bytes:
    """At most `size` bytes of a version that is on disk. Raises `GitError`."""
    path = root / version.path
    try:
        if version.mode == LINK:
            return os.fsencode(path.readlink())
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise GitError(f"{list_paths([version.path])}: {error.strerror}.") from None


async def keeps_content(root: Path, change: Change) -> bool:
    """Whether only the name or the mode changed. It holds neither version in memory."""
    old, new = change.old, change.new
    if not (old and new and old.size == new.size):
        return False
    return old.object_id == await git_text(root, "hash-object", "--no-filters", "--", new.path, ok=(0, 128))


async def diff_texts(pairs: Sequence[tuple[bytes, bytes]]) -> list[bytes]:
    """The hunks of a unified diff for each old and new text, whatever the user's git settings are."""
    hunks = [b""] * len(pairs)
    if not pairs:
        return hunks
    with tempfile.TemporaryDirectory(prefix="moot-diff-") as name:
        folder = Path(name)
        for side, texts in zip("ab", zip(*pairs, strict=True), strict=True):
            (folder / side).mkdir()
            for number, text in enumerate(texts):
                (folder / side / str(number)).write_bytes(text)
        env = {
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": "0",
            "GIT_CONFIG_PARAMETERS": "",
            "GIT_DIR": os.devnull,
        }
        options = ("--no-index", "--text", "--no-renames", "--no-prefix", "--no-ext-diff", "--no-textconv")
        patch = await git(folder, "diff", *options, "a", "b", env=env, ok=(0, 1))
    for section in (b"\n" + patch[:-1]).split(b"\ndiff --git a/")[1:]:
        hunks[int(section[: section.index(b" ")])] = section[section.index(b"\n@@") + 1 :] + b"\n"
    return hunks


async def _compare_working_tree(root: Path, base: str, untracked: set[str]) -> list[Change]:
    index = root / await git_text(root, "rev-parse", "--git-path", "index")
    # No file matches an entry's empty stat data, so git reads each of them from the working tree.
    nothing = await git_text(root, "hash-object", "--stdin")
    entries = [f"100644 {nothing}\t{path}" for path in untracked]
    # Adding an entry again clears its assume-unchanged or skip-worktree flag.
    for entry in split_paths(await git(root, "ls-files", "-z", "-v", "--stage")):
        if entry[0] in "hsS" and os.path.lexists(root / entry.partition("\t")[2]):
            entries.append(entry[2:])
    with tempfile.TemporaryDirectory(prefix="moot-diff-") as folder:
        env = {**_ENV, "GIT_INDEX_FILE": f"{folder}/index"}
        with suppress(FileNotFoundError):
            shutil.copy2(index, env["GIT_INDEX_FILE"])  # Git uses its mtime to find racy entries.
        enter = ("update-index", "-z", "--index-info")
        await git(root, *enter, stdin=join_paths(entries), env=env, settings=_SETTINGS)
        return _parse(await git(root, *_LIST, "--find-renames", base, "--", env=env, settings=_SETTINGS))


async def _with_staged(root: Path, base: str, changes: list[Change]) -> list[Change]:
    """The next commit is made from the index, whatever the working tree has."""
    staged = {c.path: c for c in _parse(await git(root, *_LIST, "--cached", base, "--", env=_ENV))}
    doubtful = [
        change.path
        for change in changes
        if (new := change.new) and new.path in staged and new.on_disk and new.mode != LINK
        if new.object_id is None
    ]
    ids: dict[str, str] = {}
    for start in range(0, len(doubtful), 200):
        paths = doubtful[start : start + 200]
        printed = await git_text(root, "hash-object", "--", *paths, settings=_SETTINGS)
        ids.update(zip(paths, printed.split(), strict=True))

    def settle(change: Change) -> Change:
        other = staged.get(change.path)
        if not (other and other.new and change.path in ids) or ids[change.path] == other.new.object_id:
            return change
        is_undone = other.old and other.old.object_id == ids[change.path]
        return other if is_undone else replace(change, staged_otherwise=True)

    seen = {version.path for change in changes for version in change.versions}
    return [*map(settle, changes), *(change for path, change in staged.items() if path not in seen)]


def _parse(raw: bytes) -> list[Change]:
    fields = iter(split_paths(raw))
    changes = []
    for line in fields:
        old_mode, new_mode, old_id, new_id, status = line[1:].split()
        old_path = next(fields)
        new_path = next(fields) if status[0] == "R" else old_path
        old, new = (
            Version(path, mode, object_id if object_id.strip("0") else None) if int(mode) else None
            for path, mode, object_id in ((old_path, old_mode, old_id), (new_path, new_mode, new_id))
        )
        if status != "U":
            changes += [Change(old, None), Change(None, new)] if status == "T" else [Change(old, new)]
    return changes


def _on_disk(root: Path, version: Version) -> Version:
    """A sparse checkout lacks some files, which are then read from their objects."""
    with suppress(FileNotFoundError, NotADirectoryError):
        found = (root / version.path).lstat()
        if version.mode != SUBMODULE:
            if not (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)):
                raise GitError(f"{list_paths([version.path])} is no longer a regular file.")
            return replace(version, size=found.st_size, on_disk=True)
    return version


async def _with_sizes(root: Path, changes: list[Change]) -> list[Change]:
    stored = [v for change in changes for v in change.versions if not v.on_disk and v.mode != SUBMODULE]
    asked = "".join(f"{version.object_id}\n" for version in stored).encode()
    printed = await git_text(root, "cat-file", "--batch-check=%(objectsize)", stdin=asked, env=_ENV)
    sized = {}
    for version, size in zip(stored, printed.splitlines(), strict=True):
        if not size.isdigit():
            raise GitError(f"The repository does not have the content of {list_paths([version.path])}.")
        sized[version] = replace(version, size=int(size))
    return _replacing(changes, sized)


async def _with_conversions(root: Path, changes: list[Change]) -> list[Change]:
    on_disk = [c.new for c in changes if c.new and c.new.on_disk and c.new.mode != LINK]
    pattern = r"^(core\.autocrlf|filter\..*\.(clean|process))$"
    printed = await git(root, "config", "-z", "--get-regexp", pattern, ok=(0, 1))
    settings = dict(entry.partition("\n")[::2] for entry in split_paths(printed))
    autocrlf = settings.pop("core.autocrlf", "false").lower() not in ("false", "no", "off", "0")
    # What Git LFS stores is a pointer, and the text is in the working tree.
    filters = {key.partition(".")[2].rpartition(".")[0] for key in settings} - {"lfs"}
    paths = join_paths(version.path for version in on_disk)
    printed = await git(root, "check-attr", "-z", "--stdin", "filter", "text", "eol", stdin=paths)
    values = [os.fsdecode(value) for value in printed.split(b"\0")[2::3]]
    converted = {
        version: replace(
            version,
            filtered=driver in filters,
            crlf_is_lf=text != "unset" and (autocrlf or (text, eol) != ("unspecified", "unspecified")),
        )
        for version, driver, text, eol in zip(on_disk, values[::3], values[1::3], values[2::3], strict=True)
    }
    return _replacing(changes, converted)


def _replacing(changes: list[Change], versions: Mapping[Version, Version]) -> list[Change]:
    return [
        replace(c, old=c.old and versions.get(c.old, c.old), new=c.new and versions.get(c.new, c.new))
        for c in changes
    ]


async def diff_base(root: Path, revision: str | None) -> str:
    """Return the commit that a diff starts from, or the empty tree where there is none."""
    head = await resolve(root, "HEAD^{commit}")
    if revision is None:
        return head or await git_text(root, "hash-object", "-t", "tree", "--stdin")
    if ".." in revision:
        raise GitError(f"{revision!r} is a range. Give one revision; the diff starts from the merge base.")
    is_a_name = revision.isprintable() and not revision.startswith(("-", "^"))
    other = await resolve(root, f"{revision}^{{commit}}") if is_a_name else None
    if other is None:
        raise GitError(f"{revision!r} is not a branch, tag or commit in this repository.")
    base = head and await git_text(root, "merge-base", head, other, ok=(0, 1))
    if not base:
        raise GitError(
            f"HEAD and {revision!r} have no commit in common. In a shallow clone, run git fetch --unshallow."
        )
    return base


def _refuse_too_many(untracked: list[str]) -> None:
    if len(untracked) > MAX_UNTRACKED_FILES:
        fullest = [top for top, _ in Counter(path.partition("/")[0] for path in untracked).most_common(3)]
        raise GitError(
            f"The {len(untracked):,} untracked files are too many to review. Most are in "
            f"{list_paths(fullest)}; add what is not source to .gitignore."
        )
