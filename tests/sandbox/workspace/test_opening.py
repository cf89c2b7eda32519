import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot_sandbox.git.program import GitError
from moot_sandbox.workspace.lifecycle import remove_worktree
from moot_sandbox.workspace.worktree_dir import slug
from support.repos import commit, make_repo, run_git
from support.workspaces import make_workspaces, work

FILES = {"app/main.txt": "1", "other/file.txt": "1"}


def shallow(origin, repo):
    run_git(origin, "clone", "--quiet", "--depth=1", f"file://{origin}", repo)
    return repo


def borrowing(origin, repo):
    run_git(origin, "clone", "--quiet", "--shared", origin, repo)
    return repo


def detached(origin, repo):
    run_git(origin, "switch", "--quiet", "--detach")
    return origin


def linked(origin, repo):
    run_git(origin, "worktree", "add", "--quiet", "-b", "feature", repo)
    return repo / "app"


def sparse(origin, repo):
    run_git(origin, "sparse-checkout", "set", "--sparse-index", "app")
    return origin


def sha256(origin, repo):
    return make_repo(repo, FILES, "--object-format=sha256")


def with_a_branch_called_moot(origin, repo):
    run_git(origin, "switch", "--quiet", "--create", "moot")
    return origin


@pytest.mark.parametrize(
    "shape", [shallow, borrowing, detached, linked, sparse, sha256, with_a_branch_called_moot]
)
async def test_every_shape_of_repository_works(tmp_path, shape):
    origin = make_repo(tmp_path / "the origin", FILES)
    commit(origin)
    start = shape(origin, tmp_path / "the clone")
    workspaces = await make_workspaces(start, tmp_path / "state")

    snapshot = await work(
        workspaces, "git log; cat other/file.txt; echo 2 > app/main.txt; git commit -qam mine"
    )

    assert run_git(start, "diff", "--name-status", "HEAD", snapshot.branch) == "M\tapp/main.txt"
    assert (
        run_git(start, "status", "--porcelain") == run_git(snapshot.worktree, "status", "--porcelain") == ""
    )


@pytest.mark.parametrize("folder_is_gone", [False, True])
async def test_a_seat_that_is_opened_again_starts_over_and_keeps_the_earlier_work(tmp_path, folder_is_gone):
    repo = make_repo(tmp_path / "project")
    workspaces = await make_workspaces(repo, tmp_path / "state")
    first = await work(workspaces, "touch first")
    if folder_is_gone:
        shutil.rmtree(tmp_path / "state")

    async with workspaces.seat("a/x") as workspace:
        (workspace.path / "second").touch()
    second = await workspace.snapshot()

    assert (second.branch, second.changed_paths, second.notes) == (first.branch, ["second"], [])
    assert run_git(repo, "rev-parse", workspace.notes[0].split()[-1].rstrip(".")) == first.commit


async def test_a_checkout_that_fails_leaves_no_branch_or_folder(tmp_path):
    repo = make_repo(tmp_path / "project", {".gitattributes": "*.bin filter=big", "a.bin": ""})
    for key, value in {"clean": "cat", "smudge": "false", "required": "true"}.items():
        run_git(repo, "config", f"filter.big.{key}", value)

    with pytest.raises(GitError, match="smudge filter big failed"):
        await work(await make_workspaces(repo, tmp_path / "state"), "true")

    assert list((tmp_path / "state/worktrees").iterdir()) == []
    assert run_git(repo, "branch", "--list", "moot*") == ""


async def test_worktrees_are_never_put_inside_the_repository(tmp_path):
    repo = make_repo(tmp_path / "project")

    with pytest.raises(GitError, match="MOOT_STATE_DIR"):
        await make_workspaces(repo, repo / "state")


async def test_removal_keeps_the_branch_and_the_users_own_absent_worktree(tmp_path):
    repo = make_repo(tmp_path / "project")
    run_git(repo, "worktree", "add", "--quiet", tmp_path / "on-a-removable-disk")
    shutil.rmtree(tmp_path / "on-a-removable-disk")
    snapshot = await work(await make_workspaces(repo, tmp_path / "state"), "touch new")

    await remove_worktree(Path(snapshot.worktree))

    assert list((tmp_path / "state/worktrees").iterdir()) == []
    assert run_git(repo, "rev-parse", snapshot.branch) == snapshot.commit
    listed = run_git(repo, "worktree", "list")
    assert "removable" in listed
    assert snapshot.worktree not in listed


@given(st.lists(st.text("aA-_./#: \né", max_size=6), unique=True))
def test_seats_get_distinct_names_that_git_and_file_systems_accept(seats):
    names = [slug(f"p/{seat}") for seat in seats]

    assert len(set(names)) == len(seats)
    assert all(set(name) <= set("abcdefp0123456789-_") for name in names)
