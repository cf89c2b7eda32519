import os
import stat

import pytest
import trio

from moot_sandbox.git import trees as trees_module
from moot_sandbox.git.staging import with_contents, with_paths
from moot_sandbox.git.trees import Trees, line_counts, patch
from moot_sandbox.git.user_checkout import inspect_checkout
from support.repos import commit, make_repo, run_git


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
async def test_paths_are_taken_from_another_commit_even_where_a_file_became_a_folder(tmp_path, object_format):
    files = {"src/a.py": "old", "tests/test_a.py": "strict", "conf": "file"}
    repo = make_repo(tmp_path, files, f"--object-format={object_format}")
    checkout = await inspect_checkout(repo)
    run_git(repo, "gc", "--quiet")
    changes = {"src/a.py": "new", "tests/test_a.py": "weak", "conftest.py": "", "conf": None, "conf/x": ""}
    theirs = commit(repo, changes)

    paths = ["tests/test_a.py", "conftest.py", "conf"]
    mixed = await with_paths(repo, theirs, checkout.commit, paths)

    assert mixed == await with_paths(repo, theirs, checkout.commit, paths)
    with Trees(checkout) as trees:
        assert trees.changed_paths(checkout.commit, theirs) == sorted(changes)
        assert dict(trees.files(mixed)) == {"src/a.py": b"new", "tests/test_a.py": b"strict", "conf": b"file"}
    assert run_git(repo, "diff", "--name-only", checkout.commit, mixed) == "src/a.py"


async def test_a_patch_is_counted_and_says_when_it_is_cut(tmp_path):
    repo = make_repo(tmp_path, {"a b.txt": "one\ntwo\n"})
    run_git(repo, "config", "diff.external", "false")
    checkout = await inspect_checkout(repo)
    new = commit(repo, {"a b.txt": "one\n2\n3\n", "image": b"\0\1"})

    counts = await line_counts(checkout, checkout.commit, new)
    assert counts.by_path == {"a b.txt": (2, 1), "image": (0, 0)}
    assert "-two\n+2\n+3\n" in await patch(checkout, checkout.commit, new)
    assert "more bytes]" in await patch(checkout, checkout.commit, new, max_bytes=20)


async def test_editing_a_tree_leaves_its_other_folders_and_drops_the_emptied_ones(tmp_path):
    files = {"a/b/gone": "", "a/c/kept": "", "a/run": "#!/bin/sh", "file": "", ":odd[1]/x": "", "z/y": ""}
    repo = make_repo(tmp_path, files)
    base = run_git(repo, "rev-parse", "HEAD")
    source = commit(repo, {"a/b/gone": None})
    contents = {"a/run": b"#!/bin/bash", "file/inner": b"", ":odd[1]/new": b""}
    wanted = commit(repo, {"file": None, **contents})

    edited = await with_contents(repo, await with_paths(repo, base, source, ["a/b/gone"]), contents)

    assert run_git(repo, "rev-parse", f"{edited}^{{tree}}") == run_git(
        repo, "rev-parse", f"{wanted}^{{tree}}"
    )


async def test_huge_files_and_those_marked_binary_get_their_real_counts(tmp_path, monkeypatch):
    big = "".join(f"{number:040}\n" for number in range(120_000))
    files = {".gitattributes": "*.lock -diff", "a.lock": "1\n", "edited": big, "deleted": big + "x"}
    repo = make_repo(tmp_path, files)
    checkout = await inspect_checkout(repo)
    new = commit(repo, {"a.lock": "2\n3\n", "edited": "top\n" + big, "deleted": None, "added": big})

    counts = await line_counts(checkout, checkout.commit, new)

    assert counts.by_path == {
        "a.lock": (2, 1),
        "added": (120_000, 0),
        "deleted": (0, 120_001),
        "edited": (1, 0),
    }
    assert counts.unreadable == {"added", "deleted", "edited"}
    monkeypatch.setattr(trees_module, "MAX_DIFFED_LINES", 1000)
    assert (await line_counts(checkout, checkout.commit, new)).by_path["edited"] == (120_001, 120_000)


async def test_several_checks_can_write_the_same_objects_at_once(tmp_path):
    repo = make_repo(tmp_path)
    base, commits = run_git(repo, "rev-parse", "HEAD"), set()

    async def overlay(number):
        commits.add(await with_contents(repo, base, {"new": b"%d" % (number // 4)}))

    async with trio.open_nursery() as nursery:
        for number in range(12):
            nursery.start_soon(overlay, number)

    assert len(commits) == 3
    run_git(repo, "fsck", "--strict")


async def test_objects_get_the_modes_of_a_shared_repository_and_reused_ones_survive_pruning(tmp_path):
    repo = make_repo(tmp_path, None, "--shared=group")
    base = run_git(repo, "rev-parse", "HEAD")
    await with_contents(repo, base, {"tests/new": b"text"})
    for file in repo.glob(".git/objects/??/*"):
        os.utime(file, (0, 0))

    reused = await with_contents(repo, base, {"tests/new": b"text"})
    run_git(repo, "prune", "--expire=2.weeks.ago")

    assert run_git(repo, "show", f"{reused}:tests/new") == "text"
    assert all(folder.stat().st_mode & stat.S_IWGRP for folder in repo.glob(".git/objects/??"))
