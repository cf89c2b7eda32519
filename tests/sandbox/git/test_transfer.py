"""Packs between repositories, and what is turned away."""

import os
import subprocess

import pytest

from moot_sandbox.git.program import GitError
from moot_sandbox.git.transfer import admit_commit, pack_commit
from support.repos import commit, make_repo, read_blob, run_git

ROOMY = 1 << 20


@pytest.fixture
def sender(tmp_path):
    read_by_fsck = {".gitattributes": "*.bin binary\n", ".gitmodules": "# none\n"}
    return make_repo(
        tmp_path / "sender", {"large.bin": os.urandom(200_000), "a.txt": "one\n", **read_by_fsck}
    )


@pytest.fixture
def receiver(tmp_path, sender):
    run_git(tmp_path, "clone", "--quiet", "--no-local", sender, "receiver")
    return tmp_path / "receiver"


def objects(repo):
    return sorted(path for path in (repo / ".git/objects").rglob("*"))


async def test_a_pack_holds_only_what_the_receiver_lacks(tmp_path, sender, receiver):
    base = run_git(sender, "rev-parse", "HEAD")
    child = commit(sender, {"a.txt": "two\n"})

    await pack_commit(sender / ".git", child, ["f" * 40, base], tmp_path / "pack")
    await admit_commit(receiver / ".git", tmp_path / "pack", child, max_bytes=1000, parent=base)

    assert (tmp_path / "pack").stat().st_size < 1000
    assert read_blob(receiver, child, "a.txt") == b"two\n"
    run_git(receiver, "fsck", "--strict")


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ("damaged", "index-pack"),
        ("cut", "index-pack"),
        ("incomplete", "rev-list"),
        ("another parent", "is not a child of"),
        ("swollen", "unpacks to 2,0"),
        ("a git folder", "hasDotgit"),
    ],
)
async def test_a_flawed_pack_leaves_the_receiver_as_it_was(tmp_path, sender, receiver, flaw, cause):
    base, pack = run_git(sender, "rev-parse", "HEAD"), tmp_path / "pack"
    child = commit(sender, {"b.txt": b"\0" * 2_000_000 if flaw == "swollen" else "new\n"})
    haves = [base]
    if flaw == "another parent":
        child = commit(sender, {"c.txt": "newer\n"})
    elif flaw == "incomplete":
        haves = [child]
    elif flaw == "a git folder":
        entry = f"040000 tree {run_git(sender, 'rev-parse', 'HEAD^{tree}')}\t.git\n"
        tree = make_tree(sender, entry)
        child = run_git(sender, "commit-tree", "-p", base, "-m", "Plant a git folder", tree)
    await pack_commit(sender / ".git", child, haves, pack)
    data = pack.read_bytes()
    pack.write_bytes({"damaged": data[:40] + b"\xff\x00" + data[42:], "cut": data[:-30]}.get(flaw, data))
    before = objects(receiver)

    with pytest.raises(GitError, match=cause):
        await admit_commit(receiver / ".git", pack, child, max_bytes=ROOMY, parent=base)

    assert objects(receiver) == before


def make_tree(repo, entries):
    made = subprocess.run(
        ["git", "-C", repo, "mktree"], input=entries, text=True, capture_output=True, check=True
    )
    return made.stdout.strip()
