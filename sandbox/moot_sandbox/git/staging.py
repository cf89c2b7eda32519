"""List, compare and edit git trees without a working tree. Git itself writes every object."""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from moot_sandbox.git.program import IDENTITY, git, git_text, join_paths, split_paths

# The repository's attributes and the user's filters apply. The user's personal settings do not, because
# the git inside a sandbox does not have them.
PLAIN = (
    *("core.autocrlf=false", "core.safecrlf=false", "core.eol=lf", "core.attributesFile=/dev/null"),
    *("core.symlinks=true", "core.ignoreStat=false", "core.untrackedCache=false", "core.splitIndex=false"),
    *("core.sparseCheckout=false", "index.sparse=false"),
)
_FOLDER, _FILE, _EXECUTABLE = "040000", "100644", "100755"


class TreeEntry(NamedTuple):
    mode: str
    """All zeros where the path is absent."""
    id: str

    @property
    def exists(self) -> bool:
        return int(self.mode) != 0

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"

    @property
    def kind(self) -> str:
        """The type of the object: `blob`, `tree`, or `commit` for a submodule."""
        return {_FOLDER: "tree", "160000": "commit"}.get(self.mode, "blob")


ABSENT = TreeEntry("000000", "")


class TreeChange(NamedTuple):
    path: str
    old: TreeEntry
    new: TreeEntry


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(folder in (path, ".") or path.startswith(f"{folder}/") for folder in folders)


def folders_of(path: str) -> Iterator[str]:
    """The folders that hold a path, from the nearest outwards, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def with_folders(paths: Iterable[str]) -> set[str]:
    """The paths, and every folder that holds one."""
    return {each for path in paths for each in (path, *folders_of(path))}


async def changes_between(
    root: Path, old: str, new: str, env: Mapping[str, str] | None = None
) -> list[TreeChange]:
    """Each of the two is a commit or a tree. A rename is a deletion and an addition."""
    fields = split_paths(
        await git(root, "diff-tree", "-r", "-z", "--ignore-submodules=none", old, new, "--", env=env)
    )
    changes = []
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = details.removeprefix(":").split()
        changes.append(TreeChange(path, TreeEntry(old_mode, old_id), TreeEntry(new_mode, new_id)))
    return changes


async def list_tree(root: Path, tree: str, env: Mapping[str, str] | None = None) -> dict[str, TreeEntry]:
    """Return every file, link and submodule of a tree or commit, by path."""
    return _entries(await git(root, "ls-tree", "-r", "-z", "--full-tree", tree, env=env))


async def entries_around(
    root: Path, tree: str, paths: Iterable[str], env: Mapping[str, str] | None = None
) -> dict[str, TreeEntry]:
    """Return the entries of the root and of each folder above one of the paths. No other folder is read."""
    folders = {f"{folder}/" for path in paths for folder in folders_of(path)}
    env = {**(env or {}), "GIT_LITERAL_PATHSPECS": "1"}
    return _entries(await git(root, "ls-tree", "-t", "-z", "--full-tree", tree, "--", ".", *folders, env=env))


def _entries(listing: bytes) -> dict[str, TreeEntry]:
    entries = {}
    for row in split_paths(listing):
        details, _, path = row.partition("\t")
        mode, _, id = details.split()
        entries[path] = TreeEntry(mode, id)
    return entries


async def object_sizes(root: Path, ids: Iterable[str]) -> list[int]:
    """Return the size in bytes of each object that the repository has."""
    asked = "".join(f"{id}\n" for id in ids).encode()
    printed = await git_text(root, "cat-file", "--batch-check=%(objectsize)", stdin=asked)
    return [int(line) for line in printed.splitlines() if line.isdigit()]


async def make_commit(
    root: Path, tree: str, parent: str, message: str, env: Mapping[str, str] = IDENTITY, *, sign: bool = False
) -> str:
    """No branch moves, and no hook runs. `env` names the author and the committer."""
    text = f"{message}\n".replace("\0", "").encode(errors="replace")
    signing = "-S" if sign else "--no-gpg-sign"
    return await git_text(root, "commit-tree", signing, "-p", parent, tree, stdin=text, env=env)


async def edit_tree(
    root: Path, tree: str, edits: Mapping[str, TreeEntry], env: Mapping[str, str] | None = None
) -> str:
    """Return the id of `tree` with these entries. An absent entry deletes its path.

    A new file replaces whatever is in its way. Only the folders above the edited paths are read and written.
    """
    contents = defaultdict[str, dict[str, TreeEntry]](dict)
    for path, entry in (await entries_around(root, tree, edits, env)).items():
        contents[_parent(path)][path] = entry
    by_depth = defaultdict[int, set[str]](set)
    for path, entry in edits.items():
        siblings = contents[_parent(path)]
        if entry.exists:
            siblings[path] = entry
        elif siblings.get(path, ABSENT).kind != "tree":
            siblings.pop(path, None)
        for folder in folders_of(path):
            by_depth[folder.count("/")].add(folder)

    for depth in sorted(by_depth, reverse=True):
        folders = [folder for folder in by_depth[depth] if not edits.get(folder, ABSENT).exists]
        ids = await _write_trees(root, [contents[folder] for folder in folders], env)
        for folder, id in zip(folders, ids, strict=True):
            siblings = contents[_parent(folder)]
            if contents[folder]:
                siblings[folder] = TreeEntry(_FOLDER, id)
            elif siblings.get(folder, ABSENT).kind == "tree":
                del siblings[folder]
    return (await _write_trees(root, [contents[""]], env))[0]


async def with_paths(
    root: Path, commit: str, source: str, paths: Iterable[str], copies: Mapping[str, str] | None = None
) -> str:
    """Return a child of `commit` with `paths` as they are in `source`. One that `source` lacks is deleted.

    `copies` maps more paths of `source` to the paths that they get. The same arguments give the same id.
    """
    places = {path: path for path in paths} | dict(copies or {})
    theirs = await entries_around(root, source, places)
    edits = dict.fromkeys(places.values(), ABSENT)
    for path, place in places.items():
        if path in theirs and theirs[path].kind != "tree":
            edits[place] = theirs[path]
    return await _child(root, commit, edits)


async def with_contents(
    root: Path, commit: str, contents: Mapping[str, bytes], executables: Collection[str] = ()
) -> str:
    """Return a child of `commit` with these files. A file that was executable stays so."""
    before = await entries_around(root, commit, contents)
    edits = {}
    for path, id in zip(contents, await _write_blobs(root, contents.values()), strict=True):
        is_executable = path in executables or before.get(path, ABSENT).mode == _EXECUTABLE
        edits[path] = TreeEntry(_EXECUTABLE if is_executable else _FILE, id)
    return await _child(root, commit, edits)


async def make_repeatable_commit(root: Path, tree: str, parent: str, message: str) -> str:
    """Like `make_commit`, but with the parent's date, so that the same arguments give the same id."""
    date = await git_text(root, "show", "--no-patch", "--no-show-signature", "--format=%cI", parent, "--")
    identity = {**IDENTITY, "GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    return await make_commit(root, tree, parent, message, identity)


async def _child(root: Path, commit: str, edits: Mapping[str, TreeEntry]) -> str:
    tree = await edit_tree(root, commit, edits)
    return await make_repeatable_commit(root, tree, commit, "Overlay files on the parent")


async def _write_trees(
    root: Path, trees: Iterable[Mapping[str, TreeEntry]], env: Mapping[str, str] | None
) -> list[str]:
    rows = []
    for entries in trees:
        for path, entry in entries.items():
            rows.append(f"{entry.mode} {entry.kind} {entry.id}\t{path.rpartition('/')[2]}")
        rows.append("")  # An empty row ends a tree.
    ids = await git_text(root, "mktree", "-z", "--missing", "--batch", stdin=join_paths(rows), env=env)
    return ids.split()


async def _write_blobs(root: Path, contents: Iterable[bytes]) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="moot-blobs-") as folder:
        names = b""
        for number, content in enumerate(contents):
            file = Path(folder, str(number))
            file.write_bytes(content)
            names += bytes(file) + b"\n"
        ids = await git_text(root, "hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names)
    return ids.split()


def _parent(path: str) -> str:
    return path.rpartition("/")[0]
