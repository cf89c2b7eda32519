import os
import shutil
import subprocess
from pathlib import Path

import pytest
import trio

import moot
from moot.cleaning import Cleaner
from moot.state.folder import open_state, state_folder
from moot_actors.events import MemberChanged
from support.arenas import open_arena_runtime, write_config
from support.ordinary_user import rerun_as_ordinary_user
from support.product import MOOT, moot_json, run_moot
from support.repos import make_repo, read_blob, run_git, write
from support.sandboxes import until
from support.workspaces import make_workspaces, work

RUN = "0123456789ab"


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "project")


@pytest.fixture
def state(home):
    return state_folder(os.environ)


async def clean(repo, run=None, **options):
    async with open_state(state_folder(os.environ)) as state:
        return await Cleaner(state=state, project=repo, environ=os.environ, **options).clean(run)


def branches(repo):
    return run_git(repo, "branch", "--list", "--format=%(refname:short)", "moot/*").split()


async def test_space_is_shown_then_freed_and_branches_stay_even_after_deleting_by_hand(repo, state):
    workspaces = await make_workspaces(repo, state, run_id=RUN)
    big = await work(workspaces, "head -c 1000000 /dev/urandom > big", "big")
    for seat, how_much in (("tree", "."), ("folder", "..")):
        shutil.rmtree(Path((await work(workspaces, "touch new", seat)).worktree, how_much).resolve())
    before = run_git(repo, "for-each-ref")

    shown = await clean(repo, dry_run=True)
    assert shown.freed_bytes > 1_000_000
    assert Path(big.worktree).exists()

    done = await clean(repo)
    assert (done.status, done.freed_bytes) == ("ok", shown.freed_bytes)
    assert not any(each.recovered for each in [*shown.worktrees, *done.worktrees])
    assert list((state / "worktrees").iterdir()) == []
    assert run_git(repo, "for-each-ref") == before
    assert len(run_git(repo, "worktree", "list").splitlines()) == 1


async def test_a_run_resumed_after_a_clean_up_names_only_what_is_there(repo, state):
    config = write_config(repo.parent, {"quick": "echo done > new", "slow": "sleep 600"})

    def cancel_once_one_is_done(event):
        if isinstance(event, MemberChanged) and (event.phase, event.state) == ("implement", "ok"):
            handle.cancel()

    async with open_arena_runtime(repo, config) as runtime:
        request = moot.ArenaRequest(task="Add it.", mode="implement")
        handle = runtime.start(request, on_event=cancel_once_one_is_done)
        await handle.wait()
    await clean(repo, branches=True)
    assert branches(repo) == []
    write_config(repo.parent, {"quick": "false", "slow": "true"})
    async with open_arena_runtime(repo, config) as runtime:
        quick, slow = (await (await runtime.resume(handle.run_id)).result()).contestants

    assert (quick.worktree, read_blob(repo, quick.branch, "new")) == (None, b"done\n")
    assert Path(slow.worktree).is_dir()


async def test_the_users_edits_in_a_kept_worktree_are_saved_and_outlast_one_deletion_of_branches(repo, state):
    workspaces = await make_workspaces(repo, state, run_id=RUN)
    edited = await work(workspaces, "echo theirs > new", "edited")
    await work(workspaces, "touch new", "untouched")
    write(Path(edited.worktree), {"new": "mine!!\n"})
    run_git(repo, "branch", "moot/feature/mine")

    done = await clean(repo, branches=True)

    assert [branch.name for branch in done.deleted_branches] == [f"moot/{RUN}/untouched"]
    assert branches(repo) == [edited.branch, "moot/feature/mine"]
    assert read_blob(repo, edited.branch, "new") == b"mine!!\n"
    assert read_blob(repo, f"{edited.branch}^", "new") == b"theirs\n"


async def test_a_live_run_is_left_alone_even_if_it_is_not_stored(repo, state):
    workspaces = await make_workspaces(repo, state, run_id=RUN)
    early = await work(workspaces, "touch new", "early")

    async with workspaces.seat("late") as late:
        done = await clean(repo, branches=True, force=True)

        assert [each.outcome for each in done.worktrees] == ["live", "live"]
        assert late.path.exists()
        assert branches(repo) == [early.branch]


async def test_work_that_cannot_be_saved_stays_until_forced(repo, state, tmp_path):
    snapshot = await work(await make_workspaces(repo, state, run_id=RUN), "touch new")
    write(Path(snapshot.worktree), {"only-copy": "mine"})
    shutil.rmtree(repo)

    kept = await clean(tmp_path, RUN)
    assert (kept.status, kept.worktrees[0].outcome) == ("failed", "kept")
    assert Path(snapshot.worktree, "only-copy").exists()

    assert (await clean(tmp_path, RUN, force=True)).status == "ok"
    assert not Path(snapshot.worktree).exists()


def test_the_work_of_a_killed_run_is_recovered_once_it_is_dead(repo, state, tmp_path):
    script = "echo half > unsaved.txt; touch ready; sleep 600"
    arena = [MOOT, "arena", "Fix it.", "--mode=implement", "--yes", "--verify=true"]
    config = write_config(tmp_path, {"a": script, "b": script})
    with subprocess.Popen([*arena, "--config", config], cwd=repo, stderr=subprocess.DEVNULL) as process:
        try:
            trio.run(until, lambda: len(list(state.glob("worktrees/*/[ab]*/tree/ready"))) == 2)
            assert {each.outcome for each in trio.run(clean, repo).worktrees} == {"live"}
        finally:
            process.kill()

    code, result = moot_json("clean", cwd=tmp_path)

    recovered = [each["branch"] for each in result["worktrees"] if each["recovered"]]
    assert (code, len(recovered)) == (0, 2)
    assert {read_blob(repo, branch, "unsaved.txt") for branch in recovered} == {b"half\n"}
    assert "Deleted 2 branches" in run_moot("clean", "last", "--branches", cwd=repo).stdout
    assert branches(repo) == []


def test_with_nothing_to_clean_nothing_is_created(tmp_path, state):
    done = run_moot("clean", cwd=tmp_path)

    assert (done.returncode, done.stdout.strip()) == (0, "Freed 0 kB in 0 worktrees.")
    assert not state.exists()


def test_the_same_holds_for_an_ordinary_user():
    rerun_as_ordinary_user(__file__, "by_hand or killed_run")
