"""Show a worktree the base commit's history, and no rival's snapshot or hidden test that lies beside it."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import trio
from dulwich.object_format import get_object_format
from dulwich.pack import load_pack_index

from moot_sandbox.git.program import git, git_text
from moot_sandbox.git.user_checkout import UserCheckout


async def lend_history(checkout: UserCheckout, branch_folder: str, objects: Path) -> None:
    """Fill the new object folder `objects`, with hard links where the disk allows.

    Snapshots arrive as loose objects, so packs are lent whole, unless `git gc` put one of this run's in.
    """
    own, root = checkout.git_dir / "objects", checkout.root
    (objects / "pack").mkdir(parents=True)
    if checkout.borrows_from_rivals:
        await _pack(checkout, [checkout.commit], objects)
        return
    listed = await git_text(root, "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch_folder}/")
    snapshots = set(listed.split()) - {checkout.commit}
    indexes = [index for index in own.glob("pack/*.idx") if not index.with_suffix(".mtimes").exists()]
    clean = [index for index in indexes if not _holds_any(index, snapshots, checkout)]
    tips = (await git_text(root, "for-each-ref", "--format=%(objectname)", "refs/tags")).split()
    if len(clean) < len(indexes):
        await _pack(
            checkout, [checkout.commit, *tips], objects, *(f"--keep-pack={i.stem}.pack" for i in clean)
        )
    wanted = "\n".join([checkout.commit, f"{checkout.commit}^{{tree}}", *tips, ""]).encode()
    walk = ("rev-list", "--objects", "--no-object-names", "--unpacked", "--missing=allow-any", "--stdin")
    loose = (f"{id[:2]}/{id[2:]}" for id in (await git_text(root, *walk, stdin=wanted)).split())
    packs = (f"pack/{index.stem}{suffix}" for index in clean for suffix in (".pack", ".idx"))
    await trio.to_thread.run_sync(_link, own, objects, [*packs, *loose])
    if lenders := borrowed_by(own):
        (objects / "info").mkdir()
        (objects / "info/alternates").write_bytes(b"".join(os.fsencode(each) + b"\n" for each in lenders))


async def lend_commit(checkout: UserCheckout, commit: str, objects: Path) -> None:
    """Give one worktree's own object folder what `commit` has beyond the base."""
    (objects / "pack").mkdir(exist_ok=True)
    await _pack(checkout, [commit, f"^{checkout.commit}"], objects)


def borrowed_by(objects: Path, depth: int = 5) -> list[Path]:
    """Return the object folders that this one borrows from, directly or not."""
    file = objects / "info/alternates"
    lines = os.fsdecode(file.read_bytes()).splitlines() if depth and file.is_file() else []
    lenders = [Path(os.path.normpath(objects / line)) for line in lines if line and not line.startswith("#")]
    return [each for lender in lenders for each in (lender, *borrowed_by(lender, depth - 1))]


async def _pack(checkout: UserCheckout, revisions: Iterable[str], objects: Path, *flags: str) -> None:
    """Git drafts a pack among the objects that it writes to, so the repository's are only borrowed."""
    root, own = checkout.root, str(checkout.git_dir / "objects")
    env = {"GIT_OBJECT_DIRECTORY": str(objects), "GIT_ALTERNATE_OBJECT_DIRECTORIES": _quoted(own)}
    packing = ("pack-objects", "--quiet", "--revs", "--window=0", "--missing=allow-any", *flags)
    await git(root, *packing, objects / "pack/pack", stdin="\n".join([*revisions, ""]).encode(), env=env)


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _holds_any(index_file: Path, commits: set[str], checkout: UserCheckout) -> bool:
    if not commits:
        return False
    index = load_pack_index(index_file, get_object_format(checkout.object_format))
    try:
        for commit in commits:
            with suppress(KeyError):
                index.object_offset(commit.encode())  # type: ignore[arg-type]
                return True
        return False
    finally:
        index.close()


def _link(source: Path, target: Path, names: list[str]) -> None:
    for folder in {name.partition("/")[0] for name in names}:
        (target / folder).mkdir(exist_ok=True)
    for name in names:
        try:
            os.link(f"{source}/{name}", f"{target}/{name}")
        except (FileNotFoundError, FileExistsError):  # It is in a pack, or is listed twice.
            continue
        except OSError:
            with suppress(FileNotFoundError):
                shutil.copyfile(source / name, target / name)
