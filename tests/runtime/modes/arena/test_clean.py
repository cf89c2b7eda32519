import os
import shutil
import subprocess
from pathlib import Path

import pytest
import trio

import moot
from moot.modes.arena.clean import Cleaner
from moot.state.folder import open_state, state_folder
from moot_actors.kernel.events import MemberChanged
from support.arenas import open_arena_runtime, run_arena, write_config
from support.ordinary_user import rerun_as_ordinary_user
from support.product import MOOT, moot_json, run_moot
from support.repos import commit, make_repo, read_blob, run_git, write
from support.sandboxes import until
from support.workspaces import make_workspaces, work

RUN = "0123456789ab"


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "project", {"README.md": "A project.\n", ".gitignore": ".env\nlocal/\n"})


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
    assert list(state.glob("history/*/*/*.pack"))

    done = await clean(repo)
    assert (done.status, done.freed_bytes) == ("ok", shown.freed_bytes)
    assert not any(each.recovered for each in [*shown.worktrees, *done.worktrees])
    assert list((state / "worktrees").iterdir()) == []
    assert not (state / "history").exists()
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


async def test_the_users_edits_in_a_kept_worktree_are_saved_and_outlast_deletions_of_branches(repo, state):
    workspaces = await make_workspaces(repo, state, run_id=RUN)
    edited = await work(workspaces, "echo theirs > new", "edited")
    await work(workspaces, "touch new", "untouched")
    write(Path(edited.worktree), {"new": "mine!!\n"})
    run_git(repo, "branch", "moot/feature/mine")

    done = await clean(repo, branches=True)

    assert [branch.name for branch in done.deleted_branches] == [f"moot/{RUN}/untouched"]
    assert (await clean(repo, branches=True)).deleted_branches == []
    assert branches(repo) == [edited.branch, "moot/feature/mine"]
    assert read_blob(repo, edited.branch, "new") == b"mine!!\n"
    assert read_blob(repo, f"{edited.branch}^", "new") == b"theirs\n"


def as_user(worktree, script):
    identity = dict.fromkeys(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"], "ada@example.com")
    subprocess.run(["sh", "-ec", script], cwd=worktree, env=os.environ | identity, check=True)


def everything_in(worktree):
    files = {path: path.read_bytes() for path in Path(worktree).rglob("*") if path.is_file()}
    return files, run_git(worktree, "ls-files", "--stage"), run_git(worktree, "rev-parse", "HEAD")


def test_a_commit_in_the_winners_worktree_outlasts_apply_and_the_deletion_of_branches(repo):
    contestants = {"a": "echo theirs > new", "b": "true"}
    winner = trio.run(lambda: run_arena(repo, contestants, task="Add new.", verify=["true"])).contestants[0]
    mine = commit(Path(winner.worktree), {"new": "mine\n"})
    assert run_moot("apply", "last", cwd=repo).returncode == 0

    code, result = moot_json("clean", "--branches", cwd=repo)

    assert (code, branches(repo), Path(winner.worktree).exists()) == (0, [winner.branch], False)
    assert run_git(repo, "rev-parse", winner.branch) == mine
    assert "commits of yours" in result["notes"][0]


@pytest.mark.parametrize(
    "script",
    [
        "echo mine > mine; git add mine; git commit -qm Mine",
        "echo mine > mine; git add mine; git commit -q --amend --no-edit",
        "echo mine > mine; git add mine; git commit -qm Mine; git rebase -q main",
        "echo mine > mine; git add mine",
        "echo mine > mine; git add mine; git commit -qm Mine; git switch -q --detach main",
        "echo mine | tee mine .env; git add -f .env",
        "git mv new mine; git commit -qm Mine; git update-index --assume-unchanged mine; echo mine > mine",
        "echo mine > mine; mkdir __pycache__; touch __pycache__/a.pyc .coverage",
    ],
)
async def test_the_users_work_stays_on_the_branch_however_often_branches_are_deleted(repo, state, script):
    snapshot = await work(await make_workspaces(repo, state, run_id=RUN), "echo theirs > new")
    commit(repo, {"later": ""})
    as_user(snapshot.worktree, script)

    before = everything_in(snapshot.worktree), run_git(repo, "count-objects")
    shown = await clean(repo, branches=True, dry_run=True)
    assert (everything_in(snapshot.worktree), run_git(repo, "count-objects")) == before
    assert shown.deleted_branches == []
    assert [(await clean(repo, branches=True)).status for _ in range(2)] == ["ok", "ok"]

    assert not Path(snapshot.worktree).exists()
    assert read_blob(repo, snapshot.branch, "mine") == b"mine\n"
    assert ".coverage" not in run_git(repo, "ls-tree", "--name-only", snapshot.branch)


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("echo mine > .env", ".env"),
        ("mkdir -p local/deep; echo mine > local/deep/notes", "local/deep/notes"),
        ("echo mine | tee new .env", ".env"),
        ("git init -q inner; git -C inner commit -q --allow-empty -m Mine", "inner"),
        ("head -c 5000000 /dev/zero > recording", "recording"),
        ("mkdir tools; touch tools/pyvenv.cfg", "tools/pyvenv.cfg"),
        ("echo mine > new; git add new; echo theirs > new", "staged"),
        ("echo mine > draft; git add draft; rm draft", "staged"),
        ("git switch -q --detach; git commit -q --allow-empty -m Mine", "on no branch"),
        ("git switch -q --detach; git commit -q --allow-empty -m Mine; git switch -q -", "on no branch"),
        ("git switch -qc mine main; echo mine > draft", "draft"),
        ("git switch -q --detach main; echo mine > README.md", "README.md"),
        ("git merge -q --no-commit --no-ff main 2>&1", "merge"),
        ("git worktree lock .", "locked"),
    ],
)
async def test_a_worktree_stays_as_it_is_while_it_has_what_its_branch_cannot_keep(repo, state, script, named):
    snapshot = await work(await make_workspaces(repo, state, run_id=RUN), "echo theirs > new")
    commit(repo, {"later": ""})
    as_user(snapshot.worktree, script)
    before = everything_in(snapshot.worktree)

    for dry_run in (True, False, False):
        (kept,) = (await clean(repo, branches=True, dry_run=dry_run)).worktrees
        assert (kept.outcome, named in kept.notes[0]) == ("kept", True)

    assert everything_in(snapshot.worktree) == before
    assert run_git(repo, "rev-parse", snapshot.branch) == snapshot.commit


@pytest.mark.parametrize(
    "switch", ["switch -q --detach main", "switch -qc mine main", "reset -q --hard main"]
)
async def test_the_patch_stays_on_a_branch_when_its_worktree_was_switched(repo, state, switch):
    snapshot = await work(await make_workspaces(repo, state, run_id=RUN), "echo theirs > new")
    as_user(snapshot.worktree, f"git {switch}")

    (freed,) = (await clean(repo)).worktrees

    assert (freed.outcome, freed.recovered) == ("freed", False)
    suffix = ".original" * ("reset" in switch)
    assert run_git(repo, "rev-parse", snapshot.branch + suffix) == snapshot.commit


async def test_what_a_snapshot_left_unlike_its_commit_is_not_taken_for_the_users(repo, state):
    commit(repo, {"moot.json": "{}", ".gitattributes": "*.up filter=upper\n"})
    run_git(repo, "config", "filter.upper.clean", "tr a-z A-Z")
    script = "echo x | tee moot.json theirs.up; head -c 5000000 /dev/zero > large"
    snapshot = await work(await make_workspaces(repo, state, "none", run_id=RUN), script)
    as_user(snapshot.worktree, "echo mine | tee mine.up ax-code.json")

    assert (await clean(repo)).status == "ok"

    assert run_git(repo, "diff", "--name-only", snapshot.commit, snapshot.branch) == "ax-code.json\nmine.up"
    assert read_blob(repo, snapshot.branch, "mine.up") == b"MINE\n"


@pytest.mark.parametrize("edited", ["part/README.md", "README.md"])
async def test_an_edit_in_a_submodule_keeps_the_worktree_and_one_beside_it_does_not(repo, state, edited):
    run_git(repo, "submodule", "--quiet", "add", make_repo(repo.parent / "part"), "part")
    commit(repo)
    snapshot = await work(await make_workspaces(repo, state, run_id=RUN), "touch new")
    write(Path(snapshot.worktree), {edited: "mine"})

    (cleaned,) = (await clean(repo)).worktrees

    saved = run_git(repo, "diff", "--name-only", snapshot.commit, snapshot.branch)
    assert (cleaned.outcome, saved) == (("kept", "") if "/" in edited else ("freed", edited))


async def test_a_branch_goes_once_the_users_commits_are_on_another_and_it_is_not_checked_out(repo, state):
    snapshot = await work(await make_workspaces(repo, state, run_id=RUN), "echo theirs > new")
    commit(Path(snapshot.worktree), {"mine": ""})
    await clean(repo)
    run_git(repo, "merge", "--quiet", snapshot.branch)
    run_git(repo, "switch", "--quiet", snapshot.branch)

    for dry_run in (True, False):
        assert "checked out" in (await clean(repo, branches=True, dry_run=dry_run)).notes[0]
    run_git(repo, "switch", "--quiet", "main")

    assert [each.name for each in (await clean(repo, branches=True)).deleted_branches] == [snapshot.branch]


async def test_rewriting_the_base_does_not_keep_a_branch(repo, state):
    await run_arena(repo, {"a": "echo theirs > new", "b": "true"}, verify=["true"])
    run_git(repo, "commit", "--quiet", "--amend", "--message", "Start again")

    await clean(repo, branches=True)

    assert branches(repo) == []


async def test_side_work_outlasts_the_worktree_and_goes_with_the_branches(repo, state):
    script = "echo idea > README.md; git stash -q; touch new"
    await work(await make_workspaces(repo, state, run_id=RUN), script, "seat")

    await clean(repo)
    assert "+idea" in (state / "side-work" / RUN / "seat.patch").read_text()

    await clean(repo, branches=True)
    assert not (state / "side-work" / RUN).exists()


async def test_keep_worktrees_spares_one_that_the_user_has_worked_in_meanwhile(repo, state):
    config = write_config(repo.parent, {"a": "touch new", "b": "touch other"}, keepWorktrees="none")

    def work_in_it(event):
        if isinstance(event, MemberChanged) and (event.member, event.phase) == ("a/x", "verify"):
            write(next(state.glob("worktrees/*/a-*/tree")), {".env": "mine"})

    async with open_arena_runtime(repo, config) as runtime:
        result = await runtime.arena(
            "Add new or other.", mode="implement", verify=["true"], on_event=work_in_it
        )

    (kept,) = [each.worktree for each in result.contestants if each.worktree]
    assert Path(kept, ".env").read_text() == "mine"


async def test_a_seat_that_is_tried_again_moves_the_users_work_aside(repo, state):
    workspaces = await make_workspaces(repo, state, run_id=RUN)
    first = await work(workspaces, "true")
    write(Path(first.worktree), {".env": "secret", "draft": "mine"})

    async with workspaces.seat("a/x") as workspace:
        (workspace.path / "second").touch()

    aside = Path(workspace.notes[-1].rpartition(" to ")[2].rstrip("."))
    assert (await workspace.snapshot()).changed_paths == ["second"]
    assert run_git(aside, "status", "--porcelain", "--ignored") == "?? draft\n!! .env"
    earlier = run_git(aside, "branch", "--show-current")
    (aside / ".env").unlink()
    assert (await clean(repo)).status == "ok"
    assert read_blob(repo, earlier, "draft") == b"mine"
    assert len(run_git(repo, "worktree", "list").splitlines()) == 1


async def test_a_live_run_is_left_alone_even_if_it_is_not_stored(repo, state):
    workspaces = await make_workspaces(repo, state, run_id=RUN)
    early = await work(workspaces, "touch new", "early")

    async with workspaces.seat("late") as late:
        done = await clean(repo, branches=True, force=True)

        assert [each.outcome for each in done.worktrees] == ["live"] * 3  # One is what they share.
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
