"""A worktree from the pool is the same as a fresh one, whatever its last user did."""

import os
from pathlib import Path

import pytest

from moot_sandbox.git.staging import with_contents, with_paths
from moot_sandbox.workspace import pool
from moot_sandbox.workspace.lifecycle import remove_worktree
from support.repos import make_repo, run_git
from support.workspaces import make_workspaces, shell, work

FILES = {
    ".gitignore": "*.log\nbuild/\n",
    "stays.txt": "stays\n",
    "a/same.txt": "one\n",
    "b/same.txt": "two\n",
    "b/deep/file.txt": "deep\n",
}
LOOK = r"""
find . -path ./.git -prune -o -printf '%p %y %m %l\n' -type f -printf '%n\n' -exec cat {} + | sort
find . -newermt 2100-01-01; ls -A ~ "$TMPDIR"
git status --porcelain --ignored; git stash list; git for-each-ref; git config --local --list
git ls-files -v; git cat-file --batch-all-objects --batch-check
"""
MISCHIEF = {
    "ignored files": "mkdir build; echo x > build/out; echo x > a/run.log; touch ~/left $TMPDIR/left",
    "links": "ln -s /etc new; rm a/same.txt; ln -s ../b/same.txt a/same.txt; ln b/same.txt b/hard",
    "a folder made a link": "mv b/deep moved; ln -s ../moved b/deep",
    "modes": "chmod +x a/same.txt; chmod 000 b/same.txt; chmod 500 b/deep; chmod g+s a",
    "the root's mode": "chmod 700 .",
    "a disguised edit": "cp -p a/same.txt t; echo eno > a/same.txt; touch -r t a/same.txt; rm t",
    "swapped folders": "mv a t; mv b a; mv t b",
    "deletions, a pipe and times": "rm -r b; mkfifo pipe; mkdir empty; touch -d 2101-01-01 a a/same.txt",
    "git state": (
        "echo x > a/same.txt; git stash -q; git commit -q --allow-empty -m left; git tag left; "
        "git config left.behind 1; git update-index --skip-worktree b/same.txt"
    ),
    "a nested repository": "git init -q a; git init -q inner; echo x > inner/file",
}


def pooled(state):
    return list(pool.pool_folder(state).glob("*/*"))


@pytest.fixture
def checkouts(monkeypatch):
    """The commits that had to be checked out in full."""
    seen, real = [], pool.check_out

    async def noted(checkout, commit, *more):
        seen.append(commit)
        return await real(checkout, commit, *more)

    monkeypatch.setattr(pool, "check_out", noted)
    return seen


@pytest.mark.parametrize("name", MISCHIEF)
async def test_nothing_of_a_contestant_or_a_check_survives(tmp_path, checkouts, name):
    repo, state = make_repo(tmp_path / "project", FILES), tmp_path / "state"
    first, second = [await make_workspaces(repo, state, run_id=each) for each in ("first", "second")]
    async with first.seat("a/x") as workspace:
        fresh = await shell(workspace, LOOK)
        await shell(workspace, MISCHIEF[name])
    await remove_worktree(workspace.path, to_pool=True)

    async with second.throwaway(second.checkout.commit) as workspace:
        assert await shell(workspace, LOOK) == fresh
        await shell(workspace, MISCHIEF[name])
    async with second.seat("a/x") as workspace:
        assert await shell(workspace, LOOK) == fresh

    assert (await workspace.snapshot()).changed_paths == []
    assert len(checkouts) == (3 if name == "the root's mode" else 1)


async def test_a_folders_extended_attributes_do_not_survive(tmp_path):
    workspaces = await make_workspaces(make_repo(tmp_path / "project", FILES), tmp_path / "state")
    async with workspaces.throwaway(workspaces.checkout.commit) as workspace:
        try:
            os.setxattr(workspace.path / "a", "user.left", b"1")
        except (AttributeError, OSError):
            pytest.skip("this file system has no extended attributes")

    async with workspaces.throwaway(workspaces.checkout.commit) as workspace:
        assert "user.left" not in os.listxattr(workspace.path / "a")


async def test_a_reset_to_another_commit_writes_only_the_difference(tmp_path, checkouts):
    repo = make_repo(tmp_path / "project", FILES)
    workspaces = await make_workspaces(repo, tmp_path / "state")
    base = workspaces.checkout.commit
    hidden = await with_contents(repo, base, {"hidden/test": b"x", "a": b"a file", "b/same.txt/in": b"x"})
    other = await with_paths(repo, hidden, hidden, [], {"nowhere": "b/deep/file.txt"})
    seen, untouched = [], set()

    for commit in (base, other, base, other):
        async with workspaces.throwaway(commit) as workspace:
            seen.append(await shell(workspace, LOOK))
            untouched.add((workspace.path / "stays.txt").stat().st_ctime_ns)
    async with (await make_workspaces(repo, tmp_path / "new state")).throwaway(other) as workspace:
        fresh = await shell(workspace, LOOK)

    assert seen == [seen[0], fresh, seen[0], fresh]
    assert (checkouts, len(untouched)) == ([base, other], 1)


async def test_a_contestants_quick_edit_in_a_pooled_tree_is_in_its_snapshot(tmp_path):
    workspaces = await make_workspaces(make_repo(tmp_path / "project", FILES), tmp_path / "state")
    for word in ("eno", "neo"):
        snapshot = await work(workspaces, f"echo {word} > a/same.txt", word)
        await remove_worktree(Path(snapshot.worktree), to_pool=True)

        assert snapshot.changed_paths == ["a/same.txt"]


async def test_a_file_that_was_committed_with_the_wrong_line_endings_is_no_change(tmp_path):
    repo = make_repo(tmp_path / "project", FILES | {".gitattributes": "*.txt text eol=lf\n"})
    head = run_git(repo, "rev-parse", "HEAD").strip()
    workspaces = await make_workspaces(repo, tmp_path / "state")
    base = await with_contents(repo, head, {"stays.txt": b"stays\r\n"})
    workspaces.checkout = workspaces.checkout.model_copy(update={"commit": base})
    async with workspaces.throwaway(head):
        pass

    assert (await work(workspaces, "touch new")).changed_paths == ["new"]


async def test_a_filter_is_applied_again_in_a_later_run(tmp_path):
    repo = make_repo(tmp_path / "project", FILES | {".gitattributes": "stays.txt filter=mark\n"})
    for run_id in ("first", "second"):
        run_git(repo, "config", "filter.mark.smudge", f"echo {run_id}")
        workspaces = await make_workspaces(repo, tmp_path / "state", run_id=run_id)
        async with workspaces.throwaway(workspaces.checkout.commit) as workspace:
            assert await shell(workspace, "cat stays.txt") == run_id


async def test_a_damaged_tree_is_replaced_by_a_checkout(tmp_path):
    state = tmp_path / "state"
    workspaces = await make_workspaces(make_repo(tmp_path / "project", FILES), state)
    for damaged in ("stamps.json", "origin.json", "index", "tree/a/same.txt", None):
        async with workspaces.throwaway(workspaces.checkout.commit) as workspace:
            assert await shell(workspace, "cat a/same.txt; git status --porcelain") == "one"
        if damaged:
            (pooled(state)[0] / damaged).write_text("[1]")


async def test_the_pool_is_bounded_and_forgets_unused_trees(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "MAX_POOLED_TREES", 1)
    state = tmp_path / "state"
    old, new = [await make_workspaces(make_repo(tmp_path / name, FILES), state) for name in ("old", "new")]
    async with old.throwaway(old.checkout.commit), old.throwaway(old.checkout.commit):
        pass
    [unused] = pooled(state)
    os.utime(unused, (0, 0))

    async with new.throwaway(new.checkout.commit):
        pass

    assert (len(pooled(state)), unused.exists()) == (1, False)
