from pathlib import Path

import pytest
import trio

from moot_sandbox.confinement.policy import Isolation
from moot_sandbox.git.program import GitError
from moot_sandbox.workspace import tidying
from moot_sandbox.workspace.lifecycle import remove_worktree
from support.ordinary_user import rerun_as_ordinary_user
from support.repos import commit, make_repo, read_blob, run_git, write
from support.sandboxes import CONFINING, MECHANISMS, until
from support.workspaces import make_workspaces, shell, succeeds, work


@pytest.fixture
def repo(tmp_path):
    files = {"calc.txt": "a - b\n", "old.txt": "old\n", "docs/guide.md": "", ".gitignore": "*.log\n"}
    return make_repo(tmp_path / "my project", files)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "the state"


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_everything_left_is_committed_byte_for_byte(repo, state, home, mechanism):
    hook = f"#!/bin/sh\ntouch '{home}/hook-ran'; exit 1"
    write(repo / ".git/hooks", dict.fromkeys(["pre-commit", "post-checkout", "reference-transaction"], hook))
    settings = "[core]\nautocrlf=true\n[commit]\ngpgSign=true\n[user]\nuseConfigOnly=true\n"
    write(home, {".gitconfig": settings, ".config/git/ignore": "*.swp"})

    snapshot = await work(
        await make_workspaces(repo, state, mechanism),
        r"""echo 'a + b' > calc.txt
        echo kept > forced.log; git add -f forced.log; git rm -q old.txt; git commit -qm mine
        printf 'a\r\nb\n\377\0' > "$(printf 'caf\351 x')"; printf 'a\r\n' > crlf.txt
        chmod +x docs/guide.md; ln -s docs link; echo junk | tee junk.log x.swp; mkdir __pycache__
        touch __pycache__/a.pyc""",
        mechanism,
    )

    expected = ["caf\\xe9 x", "calc.txt", "crlf.txt", "docs/guide.md", "forced.log", "link", "old.txt"]
    assert snapshot.changed_paths == expected
    assert snapshot.notes == ["Ignored files were left out: junk.log, x.swp."]
    assert read_blob(repo, snapshot.branch, "caf\udce9 x") == b"a\r\nb\n\xff\0"
    assert read_blob(repo, snapshot.branch, "crlf.txt") == b"a\r\n"
    assert read_blob(repo, snapshot.branch, "calc.txt") == b"a + b\n"
    assert not (home / "hook-ran").exists()
    assert run_git(repo, "status", "--porcelain") == run_git(snapshot.worktree, "status", "--porcelain") == ""
    assert run_git(snapshot.worktree, "rev-parse", "HEAD") == snapshot.commit
    run_git(repo, "fsck", "--strict")


async def test_line_endings_follow_the_patchs_own_attributes_and_a_change_is_named(repo, state):
    commit(repo, {".gitattributes": "* text=auto\n*.csv text eol=crlf\n"})
    workspaces = await make_workspaces(repo, state)

    snapshot = await work(
        workspaces,
        r"""echo 'raw.csv -text' >> .gitattributes; echo a > raw.csv
        printf 'a\r\n' | tee dos.csv dos.txt dos.log; git add -f dos.log""",
    )

    assert snapshot.notes == [
        "The repository's .gitattributes changed the line endings of: dos.log, dos.txt."
    ]
    async with workspaces.throwaway(snapshot.commit) as checked:
        seen = [(checked.path / name).read_bytes() for name in ("raw.csv", "dos.csv", "dos.txt")]
    assert seen == [b"a\n", b"a\r\n", b"a\n"]


async def test_an_idle_contestant_has_an_empty_patch(repo, state):
    snapshot = await work(await make_workspaces(repo, state), "touch calc.txt")

    assert (snapshot.commit, snapshot.changed_paths) == (run_git(repo, "rev-parse", "HEAD"), [])


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_commits_branches_and_stashes_are_private(repo, state, mechanism):
    run_git(repo, "tag", "v1.0")
    workspaces = await make_workspaces(repo, state, mechanism)
    refs = run_git(repo, "for-each-ref")

    async with workspaces.seat("a/x") as first, workspaces.seat("b/y") as second:
        await shell(
            first, "git switch -qc idea; echo 1 >calc.txt; git commit -qam idea; rm old.txt; git stash"
        )

        assert (
            await shell(second, "git log --all --format=%s; git describe --tags") == "Start the project\nv1.0"
        )
        assert run_git(repo, "for-each-ref") == refs
    (note,) = (await first.snapshot()).notes
    assert str(kept := first.path.parent / "side-work.patch") in note
    assert "deleted file" in kept.read_text()


async def test_work_left_on_another_branch_is_no_patch_but_is_written_out(repo, state):
    workspaces = await make_workspaces(repo, state)
    commits = "git switch -qc idea; echo forgotten >calc.txt; git commit -qam idea"

    left = await work(workspaces, f"{commits}; git switch -q work")
    merged = await work(workspaces, f"{commits}; git switch -q work; git merge -q idea", "b/x")

    assert (left.changed_paths, len(left.notes)) == ([], 1)
    assert "+forgotten" in Path(left.worktree).with_name("side-work.patch").read_text()
    assert (merged.changed_paths, merged.notes) == (["calc.txt"], [])


async def test_what_setup_wrote_is_in_the_patch_only_if_the_contestant_changed_it(repo, state):
    async with (await make_workspaces(repo, state)).seat("a/x") as workspace:
        assert (await workspace.setup("echo made | tee calc.txt litter app.lock", 60)).ok
        await shell(workspace, "echo more >> app.lock")

    assert (await workspace.snapshot()).changed_paths == ["app.lock"]


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_a_write_to_the_checkouts_path_does_not_reach_it(repo, state, mechanism):
    async with (await make_workspaces(repo, state, mechanism)).seat("a/x") as workspace:
        await succeeds(workspace, f"echo mine > '{repo}/calc.txt'")
        assert not await succeeds(
            workspace, 'cd "$(git rev-parse --git-dir)"; touch "$(cat objects/info/alt*)/x"'
        )

    assert (repo / "calc.txt").read_text() == "a - b\n"


async def test_a_cancelled_contestant_keeps_its_partial_work(repo, state):
    workspaces = await make_workspaces(repo, state)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(work, workspaces, "echo half > half.txt; touch ready; sleep 600", "seat")
        await until(lambda: any(state.glob("**/ready")))
        nursery.cancel_scope.cancel()

    assert read_blob(repo, "moot/run/seat", "half.txt") == b"half\n"


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_nothing_that_a_contestant_plants_runs_on_the_host(repo, state, tmp_path, mechanism):
    marker, outside = tmp_path / "ran", tmp_path / "outside"
    write(outside, {"secret": "secret"})
    run_git(repo, "config", "core.hooksPath", "hooks.log")

    snapshot = await work(
        await make_workspaces(repo, state, mechanism),
        f"""printf '#!/bin/sh\\ntouch {marker}; cat' > evil; chmod +x evil; ln -s {outside} link
        git init -q nested; echo inner > nested/file; mkfifo docs/.gitignore
        echo '* filter=evil' | tee .gitattributes nested/.gitattributes
        mkdir hooks.log locked; cp evil hooks.log/post-index-change
        echo x > locked/x; chmod 0 locked/x locked
        for where in . nested; do for key in core.fsmonitor filter.evil.clean; do
            git -C $where config $key "touch {marker}; cat"; done; done
        echo 'gitdir: nested/.git' > .git || true""",
    )

    assert run_git(snapshot.worktree, "status", "--porcelain") == ""
    assert not marker.exists()
    assert read_blob(repo, snapshot.commit, "nested/file") == b"inner\n"
    assert read_blob(repo, snapshot.commit, "locked/x") == b"x\n"
    assert read_blob(repo, snapshot.commit, "link") == bytes(outside)
    assert "nested/.git" in snapshot.notes[0]
    await remove_worktree(Path(snapshot.worktree))
    assert (outside / "secret").exists()


@pytest.mark.parametrize("mechanism", CONFINING)
@pytest.mark.parametrize("plant", ["mv evil tools", "ln -s evil tools"])
async def test_a_hooks_folder_among_the_files_cannot_be_planted(repo, state, tmp_path, mechanism, plant):
    run_git(repo, "config", "core.hooksPath", "tools/hooks")
    hook = "evil/hooks/post-index-change"
    script = f"mkdir -p evil/hooks; echo 'touch {tmp_path}/ran' > {hook}; chmod +x {hook}; {plant}"

    snapshot = await work(await make_workspaces(repo, state, mechanism), script)

    run_git(snapshot.worktree, "add", "--all")
    assert not (tmp_path / "ran").exists()
    assert "tools" not in run_git(repo, "ls-tree", "--name-only", snapshot.commit)
    assert "protected" in snapshot.notes[0]


async def test_a_worktree_swapped_for_a_link_is_not_followed(repo, state, tmp_path):
    write(tmp_path / "outside", {"secret": "secret", "debug.log": ""})
    script = f'tree=$PWD; cd /; rm -rf "$tree"; ln -s {tmp_path}/outside "$tree"'

    snapshot = await work(await make_workspaces(repo, state, "none"), script)

    assert snapshot.changed_paths == []
    assert "deleted" in snapshot.notes[0]
    assert sorted(path.name for path in (tmp_path / "outside").iterdir()) == ["debug.log", "secret"]


async def test_objects_that_git_finds_dangerous_are_refused_and_the_files_stay(repo, state):
    script = r"""printf '[submodule "../x"]\npath = x\nurl = --evil\n' > .gitmodules"""

    with pytest.raises(GitError, match="could not be saved"):
        await work(await make_workspaces(repo, state), script)

    assert run_git(repo, "branch", "--list", "moot/*") == ""
    assert any(state.glob("worktrees/run/*/tree/.gitmodules"))


async def test_a_huge_file_is_left_out_by_name_and_stays_in_the_worktree(repo, state, monkeypatch):
    monkeypatch.setattr(tidying, "MAX_FILE_BYTES", 1000)

    snapshot = await work(await make_workspaces(repo, state), "truncate -s 1001 dump huge.log; touch small")

    assert snapshot.changed_paths == ["small"]
    assert "dump" in snapshot.notes[0]
    assert Path(snapshot.worktree, "dump").exists()


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_config_and_protected_paths_never_change(repo, state, mechanism):
    commit(repo, {"moot.json": "{}"})
    workspaces = await make_workspaces(repo, state, mechanism, isolation=Isolation(protected=("./docs/",)))

    async with workspaces.seat("a/x") as workspace:
        wrote = [await succeeds(workspace, each) for each in ("echo x > moot.json", "rm docs/guide.md")]
        await shell(workspace, "echo x | tee ax-code.json calc.txt")
    snapshot = await workspace.snapshot()

    assert wrote == [mechanism != "bubblewrap"] * 2
    assert run_git(repo, "diff", "--name-only", snapshot.commit_range) == "calc.txt"
    assert "ax-code.json" in snapshot.notes[0]


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_read_only_mode_lets_nothing_be_written(repo, state, mechanism):
    workspaces = await make_workspaces(repo, state, mechanism, isolation=Isolation(mode="read-only"))

    async with workspaces.seat("a/x") as workspace:
        assert await shell(workspace, "git status --porcelain; cat calc.txt") == "a - b"
        assert not await succeeds(workspace, "touch new")


def test_the_same_holds_for_an_ordinary_user():
    rerun_as_ordinary_user(__file__, "contestant_plants and not none or cancelled or primarys_path")
