"""What an agent that works in the user's own folder must not read, and what it is shown instead."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import trio

from moot_sandbox.ecosystems.project import INCLUDE_FILE
from moot_sandbox.git.credentials import without_credentials
from moot_sandbox.git.program import NO_FETCH, GitError, git, join_paths, split_paths
from moot_sandbox.git.staging import list_tree
from moot_sandbox.secrets.names import is_secret_file
from moot_sandbox.secrets.project import stashed_secret_files

NOTICE = f"# Moot hides this file's secrets. To show it, the user can list it in {INCLUDE_FILE}.\n".encode()

# Their certificates and test keys are public, and programs need them.
_INSTALLED = frozenset({"node_modules", "site-packages", "__pypackages__"})


@dataclass(frozen=True)
class Hidden:
    substitutes: dict[Path, bytes]
    """By real path."""
    repositories: list[Path]
    """Each `.git` that was found, at any depth."""


async def find_hidden(top: Path, git_dirs: Sequence[Path]) -> Hidden:
    """Find the secret files under `top` that git ignores or does not manage, and git's own credentials."""
    top = top.resolve()
    named, repositories = await trio.to_thread.run_sync(_walk, top, abandon_on_cancel=True)
    # A link is hidden by hiding what it leads to.
    files = {Path(os.path.realpath(file)) for file in _not_included(top, named)}
    files = {file for file in files if file.is_relative_to(top) and file.is_file()}
    substitutes = dict.fromkeys(sorted(files - await _managed(top, files)), NOTICE)
    folders = [path.resolve() for path in (*git_dirs, *repositories) if path.is_dir()]
    for folder in dict.fromkeys(folders):
        substitutes |= await without_credentials(folder, [top, *folders])
        substitutes |= await _stashed(folder)
    return Hidden(substitutes, repositories)


async def _stashed(git_dir: Path) -> dict[Path, bytes]:
    """Cover the loose objects of stashed secret files with a blob that holds the notice."""
    if not (ids := set(await stashed_secret_files(git_dir))):
        return {}
    from dulwich.objects import Blob

    with suppress(GitError):  # There may be no commit.
        ids -= {entry.id for entry in (await list_tree(git_dir, "HEAD", NO_FETCH)).values()}
    files = (git_dir / "objects" / id[:2] / id[2:] for id in ids)
    return dict.fromkeys(filter(Path.is_file, files), Blob.from_string(NOTICE).as_legacy_object())


def _walk(top: Path) -> tuple[list[Path], list[Path]]:
    named, repositories = [], []
    for folder, folders, names in os.walk(top):
        if ".git" in folders or ".git" in names:
            repositories.append(Path(folder, ".git"))
        folders[:] = [name for name in folders if name != ".git" and name not in _INSTALLED]
        parent = os.path.basename(folder)  # noqa: PTH119
        named += [Path(folder, name) for name in names if is_secret_file(f"{parent}/{name}")]
    return named, repositories


def _not_included(top: Path, files: list[Path]) -> list[Path]:
    if not (top / INCLUDE_FILE).is_file():
        return files
    from dulwich.ignore import IgnoreFilter

    listed = IgnoreFilter((top / INCLUDE_FILE).read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines())

    def is_listed(path: Path) -> bool:
        names = (str(path), *(f"{folder}/" for folder in path.parents[:-1]))
        verdicts = (listed.is_ignored(os.fsencode(name)) for name in names)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    return [file for file in files if not is_listed(file.relative_to(top))]


async def _managed(top: Path, files: set[Path]) -> set[Path]:
    """Return the files that git tracks or would add, unless an agent could have edited the ignore rules."""
    by_root: dict[Path, set[Path]] = {}
    for file in files:
        if root := next((folder for folder in file.parents if os.path.lexists(folder / ".git")), None):
            by_root.setdefault(root, set()).add(file)
    managed: set[Path] = set()
    for root, own in by_root.items():
        listing = await git(root, "ls-files", "-z", "--stage", env=NO_FETCH, ok=(0, 128))
        index = {
            name: head.split()[1] for head, name in (each.split("\t", 1) for each in split_paths(listing))
        }
        shown = {
            file
            for file in own
            if str(file.relative_to(root)) in index or _has_staged_rules(root, file, index)
        }
        shown -= await _ignored(root, own)
        if root != top and os.path.lexists(top / ".git"):
            shown -= await _ignored(top, own)  # The outer repository's rules apply to a nested one.
        managed |= shown
    return managed


async def _ignored(root: Path, files: set[Path]) -> set[Path]:
    names = join_paths(f"./{file.relative_to(root)}" for file in files)
    listing = await git(root, "check-ignore", "-z", "--stdin", stdin=names, env=NO_FETCH, ok=(0, 1, 128))
    return {root / name for name in split_paths(listing)}


def _has_staged_rules(root: Path, file: Path, index: dict[str, str]) -> bool:
    """Whether each `.gitignore` above the file is as in git's index, which no agent can write."""
    for rules in (folder / ".gitignore" for folder in file.relative_to(root).parents):
        ids: tuple[str | None, ...] = (None,)
        if (root / rules).is_file():
            content = (root / rules).read_bytes()
            blob = b"blob %d\0%b" % (len(content), content)
            ids = hashlib.sha1(blob).hexdigest(), hashlib.sha256(blob).hexdigest()
        if index.get(str(rules)) not in ids:
            return False
    return bool(index)
