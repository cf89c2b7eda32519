"""Transfer a commit or a tree, with its files but no history, into another repository."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from moot_sandbox.git.program import GitError, git, git_text


async def pack_commit(git_dir: Path, commit: str, haves: Sequence[str], target: Path) -> None:
    """Write a pack for a receiver that has all the files of `haves`. Those unknown here are ignored."""
    found = await git_text(
        git_dir, "cat-file", "--batch-check", stdin=_lines(*(f"{have}^{{tree}}" for have in haves))
    )
    shared = [f"^{line.split()[0]}" for line in found.splitlines() if line.split()[1] == "tree"]
    objects = await git(
        git_dir, "rev-list", "--objects", "--stdin", stdin=_lines(f"{commit}^{{tree}}", *shared)
    )
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        # Git writes a temporary pack in its object folder, and cannot rename it to another disk.
        env = _borrowing(Path(name), git_dir)
        await git(
            git_dir, "pack-objects", "--quiet", Path(name, "new"), stdin=_lines(commit) + objects, env=env
        )
        next(Path(name).glob("new-*.pack")).replace(target)


async def admit_commit(
    git_dir: Path, pack: Path, commit: str, *, max_bytes: int, parent: str | None = None
) -> None:
    """Import a pack if it passes fsck, completes `commit`, and unpacks to at most `max_bytes`.

    Otherwise raise `GitError`, and leave the repository as it was.
    """
    # `git gc` removes a folder with this prefix if a crash leaves it behind.
    with tempfile.TemporaryDirectory(dir=git_dir / "objects", prefix="tmp_objdir-") as name:
        quarantine = Path(name)
        (quarantine / "pack").mkdir()
        # The checks read a tree's .gitattributes and .gitmodules, which a pack holds only if they changed.
        env = _borrowing(quarantine, git_dir)
        with pack.open("rb") as file:
            await git(git_dir, "index-pack", "--stdin", "--fsck-objects", stdin=file, env=env)
        (quarantine / "info/alternates").unlink()  # Only the pack's own objects are measured.
        sizes = await git(git_dir, "cat-file", "--batch-all-objects", "--batch-check=%(objectsize)", env=env)
        if (size := sum(map(int, sizes.split()))) > max_bytes:
            raise GitError(f"it unpacks to {size:,} bytes, and the limit is {max_bytes:,}")

        lend_objects(git_dir, quarantine)
        header = (await git_text(git_dir, "cat-file", "commit", commit, env=env)).partition("\n\n")[0]
        parents = [line.removeprefix("parent ") for line in header.split("\n") if line.startswith("parent ")]
        if parent and parents != [parent]:
            raise GitError(f"the commit {commit[:12]} is not a child of {parent[:12]}")
        await git(git_dir, "rev-list", "--objects", "--quiet", f"{commit}^{{tree}}", "--", env=env)

        # Readers find a pack by its index, so that goes last.
        for made in sorted((quarantine / "pack").iterdir(), key=lambda path: path.suffix == ".idx"):
            made.replace(git_dir / "objects/pack" / made.name)


@dataclass(frozen=True)
class Quarantine:
    """Objects that git sees only with `env`. Only those that the final tree needs reach the repository."""

    root: Path
    folder: Path
    env: Mapping[str, str]

    @classmethod
    async def of(cls, pack: Path, root: Path, git_dir: Path, folder: Path) -> Self:
        """Unpack into the new `folder`. Raises `GitError` if an object does not pass git's checks."""
        folder.mkdir()
        env = _borrowing(folder, git_dir)
        with pack.open("rb") as file:
            await git(root, "unpack-objects", "-q", "--strict", stdin=file, env=env)
        return cls(root, folder, env)

    async def admit(self, tree: str, base: str) -> None:
        """Copy into the repository the objects that `tree` has and the commit `base` does not."""
        packing = ("pack-objects", "--quiet", "--revs", "--local", "--window=0", self.folder / "new")
        name = await git_text(self.root, *packing, stdin=_lines(tree, f"^{base}^{{tree}}"), env=self.env)
        for part in name.split():  # There are several under `pack.packSizeLimit`.
            with (self.folder / f"new-{part}.pack").open("rb") as file:
                await git(self.root, "unpack-objects", "-q", stdin=file)


def lend_objects(lender: Path, objects: Path) -> None:
    """Let the object folder `objects` read those of the git folder `lender`."""
    (objects / "info").mkdir(exist_ok=True)
    (objects / "info/alternates").write_bytes(bytes(lender / "objects") + b"\n")


def _borrowing(objects: Path, git_dir: Path) -> dict[str, str]:
    """The variables under which git writes to `objects`, and still reads the repository's own."""
    lend_objects(git_dir, objects)
    return {"GIT_OBJECT_DIRECTORY": str(objects)}


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
