import json
import subprocess

import pytest
import trio

from moot.errors import UsageError
from moot.requests.arena import ArenaRequest
from support.arenas import open_arena_runtime, run_arena, write_config
from support.product import MOOT, moot_json, run_moot
from support.repos import commit, make_repo, run_git, write
from support.sandboxes import processes_with, until

LINES = "".join(f"line {number}\n" for number in range(10))
FILES = {
    "sum.txt": f"wrong\n{LINES}",
    "want.txt": "right\n",
    "old.txt": "old\n",
    "check.sh": "#!/bin/sh\ngrep -qf want.txt *sum.txt",
    ".gitignore": ".env\n",
}
FIX = r"sed -i s/wrong/right/ sum.txt; rm old.txt; printf '\0\377\r\n' > 'new file'"
STAGED = 'A  "new file"\nD  old.txt\nM  sum.txt'


class Arena:
    def __init__(self, repo, result):
        self.repo, self.result = repo, result

    async def apply(self, **options):
        async with open_arena_runtime(self.repo, None) as runtime:
            return await runtime.apply(self.result.run_id, **options)

    async def refused(self, **options):
        """The result of an apply that must leave everything as it was."""
        before = self.everything()
        result = await self.apply(**options)
        assert self.everything() == before
        return result

    def everything(self):
        files = {path: path.read_bytes() for path in self.repo.glob("*") if path.is_file()}
        return files, self.status, run_git(self.repo, "rev-parse", "HEAD")

    @property
    def status(self):
        return run_git(self.repo, "status", "--porcelain")


async def hold_arena(folder, first=FIX):
    repo = make_repo(folder / "my project", FILES)
    contestants = {"first": first, "second": "echo more >> old.txt"}
    return Arena(repo, await run_arena(repo, contestants, verify=["./check.sh"]))


async def test_the_winner_is_staged_beside_other_work_and_can_then_be_committed(tmp_path):
    arena = await hold_arena(tmp_path)
    write(arena.repo, {"want.txt": "mine\n", ".git/hooks/pre-commit": "#!/bin/sh\nexit 1"})
    run_git(arena.repo, "add", "want.txt")
    run_git(arena.repo, "config", "user.name", "Ada")
    run_git(arena.repo, "config", "user.email", "ada@example.com")

    staged = await arena.apply()

    assert (staged.status, staged.contestant, staged.commit) == ("ok", "first/x", None)
    assert arena.status == f"{STAGED}\nM  want.txt"
    assert (arena.repo / "new file").read_bytes() == b"\0\xff\r\n"

    committed = await arena.apply(commit=True, verify=True)

    assert (
        run_git(arena.repo, "log", "-1", "--format=%H %an %s", "main")
        == f"{committed.commit} Ada Fix the bug."
    )
    assert arena.status == "M  want.txt"
    assert committed.notes[-1] == "The checks did not see your uncommitted changes: want.txt."
    assert "already" in (await arena.refused(commit=True)).message


async def test_a_commit_that_cannot_be_signed_is_made_with_a_note(tmp_path):
    arena = await hold_arena(tmp_path)
    for key, value in {"commit.gpgSign": "true", "gpg.program": "false"}.items():
        run_git(arena.repo, "config", key, value)

    result = await arena.apply(commit=True)

    assert result.commit == run_git(arena.repo, "rev-parse", "HEAD")
    assert result.notes[-1].startswith("The commit is not signed")


async def test_a_patch_follows_later_commits_renames_and_rewritten_history(tmp_path):
    arena = await hold_arena(tmp_path)
    write(arena.repo, {"sum.txt": None, "the-sum.txt": f"wrong\n{LINES}later\n"})
    run_git(arena.repo, "add", "--all")
    run_git(arena.repo, "commit", "--quiet", "--amend", "--no-edit")

    result = await arena.apply(verify=True, commit=True)

    assert (result.status, result.verification, arena.status) == ("ok", "pass", "")
    assert (arena.repo / "the-sum.txt").read_text() == f"right\n{LINES}later\n"


async def test_a_second_verification_says_what_its_pass_overlooks(tmp_path):
    arena = await hold_arena(tmp_path, first=f"{FIX}; printf '\\n# Checks the sum.\\ntrue' >> check.sh")

    result = await arena.apply(contestant="first/x", verify=True)

    assert "About that pass: changes the checks: check.sh" in "".join(result.notes)


async def test_a_failed_check_or_a_conflict_changes_nothing(tmp_path):
    arena = await hold_arena(tmp_path)

    commit(arena.repo, {"want.txt": "wrong\n"})
    failed = await arena.refused(verify=True)
    assert (failed.status, failed.verification, failed.checks[0].status) == ("failed", "fail", "fail")

    commit(arena.repo, {"sum.txt": f"other\n{LINES}"})
    conflict = await arena.refused(commit=True)
    assert (conflict.status, conflict.conflicts) == ("conflict", ["sum.txt"])


async def test_uncommitted_untracked_and_ignored_files_are_never_overwritten(tmp_path):
    arena = await hold_arena(tmp_path, f"{FIX}; echo theirs > .env; git add --force .env")
    write(arena.repo, dict.fromkeys([".env", "new file", "old.txt", "unrelated"], "mine"))

    result = await arena.refused()

    assert (result.status, result.conflicts) == ("dirty_worktree", [".env", "new file", "old.txt"])


async def test_a_landing_that_fails_half_way_is_undone(tmp_path):
    arena = await hold_arena(tmp_path)
    write(arena.repo, {".git/refs/heads/main.lock": ""})

    result = await arena.refused(commit=True)

    assert result.status == "failed"
    assert "main.lock" in result.message


async def test_nothing_is_applied_during_a_merge(tmp_path):
    arena = await hold_arena(tmp_path)
    run_git(arena.repo, "merge", "--no-commit", "--no-ff", arena.result.contestants[1].branch)

    assert "A merge is in progress" in (await arena.refused()).message


async def test_applies_at_once_take_turns(tmp_path):
    arena = await hold_arena(tmp_path, "sed -i s/wrong/right/ sum.txt")

    async with trio.open_nursery() as nursery:
        for name in ("first/x", "second/x"):
            nursery.start_soon(lambda name=name: arena.apply(contestant=name, commit=True))

    assert run_git(arena.repo, "diff", "--name-only", "HEAD~2") == "old.txt\nsum.txt"
    assert arena.status == ""


async def test_without_a_winner_only_a_named_contestant_is_applied(tmp_path):
    arena = await hold_arena(tmp_path, "true")

    assert (await arena.refused()).status == "no_winner"
    assert "left no patch" in (await arena.refused(contestant="first/x")).message
    with pytest.raises(UsageError, match="second/x"):
        await arena.refused(contestant="nobody")
    assert (await arena.apply(contestant="second/x")).notes == [
        "In the arena, the verdict on second/x was fail."
    ]
    assert arena.status == "M  old.txt"


def test_the_command_reports_by_exit_code_and_applies_only_to_the_runs_repository(tmp_path):
    arena = trio.run(hold_arena, tmp_path)
    run_id = arena.result.run_id
    subprocess.run(["rm", "-r", arena.result.contestants[0].worktree], check=True)

    elsewhere = run_moot("apply", run_id, cwd=make_repo(tmp_path / "another"))
    assert (elsewhere.returncode, "belongs to" in elsewhere.stderr) == (2, True)

    code, result = moot_json("apply", run_id[:6], "--contestant", "second/x", "--verify", cwd=arena.repo)
    assert (code, result["tool"], result["status"]) == (1, "apply", "failed")

    done = run_moot("apply", "last", "--verify", cwd=arena.repo)
    assert (done.returncode, arena.status) == (0, STAGED)
    assert "staged, not committed" in done.stdout


def arena_command(repo, *options, cwd=None):
    config = repo.parent / "moot.json"
    arguments = ("arena", "Write next.txt", "--mode=implement", "--verify=true", "--config", config, *options)
    return run_moot(*arguments, cwd=cwd or repo)


@pytest.mark.parametrize("cause", ["dirty", "unapproved", "usage", "config", "subfolder", "unstored"])
def test_last_never_means_the_arena_before_one_that_left_no_run(tmp_path, cause):
    arena = trio.run(hold_arena, tmp_path)
    repo, config = arena.repo, tmp_path / "moot.json"
    (repo / "sub").mkdir()
    if cause in ("dirty", "subfolder"):
        write(repo, {"draft": "mine"})
    elif cause == "config":
        config.write_text("{")
    elif cause == "unstored":
        config.write_text(config.read_text().replace('"modes": {', '"modes": {"runStore": false, '))
    options = {"usage": ["--attempts=many"], "unapproved": ["--verify=echo new"]}.get(cause, ["--yes"])
    ended = arena_command(repo, *options, cwd=repo / "sub" if cause == "subfolder" else repo)
    assert (ended.returncode == 0) == (cause == "unstored")
    config.unlink()
    before = arena.everything()

    for command in ("apply", "show"):
        done = run_moot(command, "last", cwd=repo)
        assert (done.returncode, arena.result.run_id in done.stderr) == (2, True)

    assert arena.everything() == before
    assert run_moot("apply", arena.result.run_id, cwd=repo).returncode == 0


@pytest.mark.parametrize("wrong", [{}, {"attempts": 0}])
async def test_last_is_the_last_attempt_in_python_too(tmp_path, wrong):
    arena = await hold_arena(tmp_path)
    write(arena.repo, {"draft": "mine"})

    async with open_arena_runtime(arena.repo, tmp_path / "moot.json") as runtime:
        if wrong:
            with pytest.raises(UsageError):
                await runtime.arena("Next.", mode="implement", **wrong)
        else:
            refused = await runtime.start(ArenaRequest(task="Next.", mode="implement")).result()
            assert refused.status == "dirty_worktree"
        with pytest.raises(UsageError, match=arena.result.run_id):
            await runtime.apply("last")


def test_last_passes_over_dry_runs_councils_and_other_projects_and_is_found_from_a_subfolder(tmp_path):
    arena = trio.run(hold_arena, tmp_path)
    (arena.repo / "sub").mkdir()
    nested = make_repo(arena.repo / ".env")
    write(nested, {"draft": "mine"})

    assert arena_command(arena.repo, "--dry-run").returncode == 0
    assert arena_command(arena.repo, "--yes", cwd=nested).returncode == 3
    assert run_moot("council", cwd=arena.repo).returncode == 2

    assert run_moot("apply", "last", cwd=arena.repo / "sub").returncode == 0
    assert arena.status == STAGED


def test_last_is_good_again_once_an_arena_has_run(tmp_path):
    arena = trio.run(hold_arena, tmp_path)
    assert arena_command(arena.repo, "--attempts=many").returncode == 2
    write_config(tmp_path, {"a": "echo a > next.txt", "b": "true"})
    assert arena_command(arena.repo, "--yes").returncode == 0

    assert moot_json("apply", "last", cwd=arena.repo)[1]["changedFiles"] == ["next.txt"]


@pytest.mark.parametrize(
    ("patch", "own", "named"),
    [
        ("echo x > out", "out/deep/mine", ["out/deep/mine"]),
        ("mkdir out; echo x > out/new", "out", ["out"]),
        ("mkdir .env; echo x > .env/new; git add -f .env", ".env/new", [".env"]),
        ("mkdir .env; echo x > .env/new; git add -f .env", ".env/other", []),
    ],
)
async def test_a_file_and_a_folder_of_one_name_are_in_each_others_way(tmp_path, patch, own, named):
    arena = await hold_arena(tmp_path, f"{FIX}; {patch}")
    write(arena.repo, {own: "mine"})

    assert (await arena.apply()).conflicts == named
    assert (arena.repo / own).read_text() == "mine"


def test_a_cancelled_apply_names_its_run_and_changes_nothing(tmp_path):
    arena, seconds = trio.run(hold_arena, tmp_path), f"600.{id(tmp_path)}"
    commit(arena.repo, {"check.sh": f"#!/bin/sh\nsleep {seconds}"})
    command = [MOOT, "apply", "last", "--verify", "--format", "json"]

    with subprocess.Popen(command, cwd=arena.repo, stdout=subprocess.PIPE) as applying:
        trio.run(until, lambda: processes_with(seconds))
        applying.terminate()
        result = json.load(applying.stdout)

    assert (applying.returncode, result["status"], result["runId"]) == (143, "cancelled", arena.result.run_id)
    assert arena.status == ""
