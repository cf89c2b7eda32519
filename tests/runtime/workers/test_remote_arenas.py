"""Implement arenas on two real workers."""

import json
import os
from pathlib import Path

import pytest

import moot
from moot.reports.render import render
from support.arenas import FIX, by_name, calc_repo, run_arena
from support.product import moot_json, run_moot_here
from support.repos import commit, make_repo, read_blob, run_git, write
from support.workers import coordinator_config, remote_arena, worker_here

pytestmark = pytest.mark.xdist_group("temporal")

CHECK = ["./check.sh"]


def ranking(result):
    """Without the score, to which the first of two runs adds a past outcome."""
    return [
        (c.id, c.verification, c.evidence, [r for r in c.reasons if "past outcomes" not in r], c.diff)
        for c in result.contestants
    ]


async def test_the_ranking_branches_and_worktrees_are_those_of_a_local_run(pool, tmp_path):
    repo = calc_repo(tmp_path)
    contestants = {name: pool.contestants[name] for name in ("wrong", "idle", "fix")}

    local = await run_arena(repo, contestants)
    remote = await remote_arena(repo, pool.settings, [f"{name}/x" for name in contestants])

    assert (remote.status, remote.winner) == ("ok", "fix/x"), remote
    assert ranking(remote) == ranking(local)
    assert by_name(remote)["fix"].checks[0].fixed == by_name(local)["fix"].checks[0].fixed != []
    for ours, theirs in zip(local.contestants, remote.contestants, strict=True):
        assert theirs.branch == ours.branch.replace(local.run_id, remote.run_id)
        assert theirs.worktree == ours.worktree.replace(local.run_id, remote.run_id)
        assert run_git(theirs.worktree, "rev-parse", "HEAD") == theirs.commit
        assert run_git(theirs.worktree, "status", "--porcelain") == ""
        assert (ours.worker, theirs.worker in remote.workers) == (None, True)
    assert set(remote.workers) <= {"north", "south"}
    assert f"Worker:** `{remote.contestants[0].worker}`" in render(remote, "markdown")
    assert run_git(repo, "status", "--porcelain") == ""
    run_git(repo, "fsck", "--strict")


def test_the_command_prints_one_result_whose_winner_can_be_applied_and_cleaned(pool, repo, monkeypatch):
    config = coordinator_config(repo.parent, pool.settings, arena={"verify": CHECK})
    arena = ("arena", "Fix the bug.", "--mode", "implement", "-m", "meddler", "-m", "rare/x", "--yes")

    code, result = moot_json(*arena, "--config", config, cwd=repo)

    assert code == 0, result
    entries = {entry["id"]: entry for entry in result["contestants"]}
    assert entries["rare/x"]["worker"] == "north"
    assert any(note.startswith("rare/x cannot run on south. On south: ") for note in result["notes"])
    assert entries["meddler/x"]["changedFiles"] == ["calc.py"]
    monkeypatch.chdir(repo)
    assert run_moot_here("apply", result["runId"]).exit_code == 0
    assert "a + b" in (repo / "calc.py").read_text()
    cleaned = json.loads(run_moot_here("clean", "--format", "json").stdout)["worktrees"]
    assert [(each["outcome"], each["recovered"]) for each in cleaned] == [("freed", False)] * 2


async def test_objects_over_the_payload_limit_travel_both_ways_and_only_once(server, pool, repo):
    commit(repo, {"secret.txt": "gone before the base"})
    large = os.urandom(3_000_000)
    commit(repo, {"secret.txt": None, "large.bin": large})
    north = pool.workers[0].folder / "state/worker/projects"

    def kept_bytes():
        return sum(path.stat().st_size for path in north.glob("*/objects/pack/*.pack"))

    before = kept_bytes()
    first = await remote_arena(repo, pool.settings, ["rare/x", "big/x"], verify=CHECK)
    assert len(read_blob(repo, by_name(first)["big"].commit, "noise.bin")) == 2_500_000
    assert [entry.verification for entry in first.contestants] == ["pass", "pass"]
    assert 3_000_000 < kept_bytes() - before < 5_600_000
    assert large[:64] not in (await server.history(first.run_id))[1]

    before = kept_bytes()
    commit(repo, {"more.txt": "A small change.\n"})
    second = await remote_arena(repo, pool.settings, ["rare/x"], attempts=2, verify=CHECK)
    assert second.status == "ok"
    assert 0 < kept_bytes() - before < 10_000
    old_blob = run_git(repo, "rev-parse", "HEAD~2:secret.txt")
    for project in north.iterdir():
        assert old_blob not in run_git(project, "cat-file", "--batch-all-objects", "--batch-check")


async def test_a_check_reads_no_object_of_an_earlier_base_that_the_worker_keeps(pool, repo):
    commit(repo, {"private.txt": "only in the first base"})
    private = run_git(repo, "rev-parse", "HEAD:private.txt")
    verify = [f"./check.sh && ! git cat-file -e {private}"]
    first = await remote_arena(repo, pool.settings, ["rare/x"], attempts=2, verify=verify)
    run_git(repo, "reset", "--hard", "HEAD~")

    second = await remote_arena(repo, pool.settings, ["rare/x"], attempts=2, verify=verify)

    assert [result.contestants[0].verification for result in (first, second)] == ["fail", "pass"]


async def test_setup_builds_what_the_ignored_folders_held(pool, tmp_path):
    files = {".gitignore": "node_modules/\n", "calc.py": "a - b\n"}
    repo = make_repo(tmp_path / "project", files, "--object-format=sha256")
    write(repo, {"node_modules/tool": "mine"})
    check = ["grep -q built node_modules/tool && grep -q 'a + b' calc.py"]
    setup = {"setup": ["mkdir node_modules && echo built > node_modules/tool"], "keepWorktrees": "none"}

    without = await remote_arena(repo, pool.settings, ["fix/x", "idle/x"], verify=check, dry_run=True)
    result = await remote_arena(
        repo, pool.settings, ["fix/x", "idle/x"], verify=check, config={"arena": setup}
    )

    assert any("Workers do not get these ignored paths: node_modules" in note for note in without.notes)
    assert (result.winner, result.contestants[0].changed_files) == ("fix/x", ["calc.py"]), result
    assert [entry.worktree for entry in result.contestants] == [None, None]


async def test_no_credential_enters_the_history(server, pool, repo):
    members = ["mock/a", "talker/x", "writer/x", "argued/x"]
    events = []

    result = await remote_arena(repo, pool.settings, members, verify=CHECK, on_event=events.append)

    entries = by_name(result)
    assert [entries[name].verification for name in ("mock", "talker", "argued")] == ["pass"] * 3, result
    assert pool.provider.requests[-1].headers["authorization"] == f"Bearer {pool.api_key}"
    assert "credentials, in notes.txt" in entries["writer"].error
    assert entries["writer"].commit is None
    kinds, history = await server.history(result.run_id)
    assert {"hello", "implement", "check", "put", "reserve"} <= set(kinds)
    assert b"Fix the bug." in history
    assert b"PACK" in history
    assert pool.api_key.encode() not in history
    assert pool.program_key.encode() not in history
    assert [(event.member, event.tool) for event in events if event.type == "tool_used"] == [
        ("mock/a", "bash"),
        ("mock/a", "run"),
    ]
    assert (result.cost.known_usd, result.cost.output_tokens) == (4, 4000)


async def test_a_key_of_the_coordinators_in_a_command_is_not_sent(pool, repo, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "dummy-npm-token")
    setup = {"arena": {"setup": ["npm ci --token ${NPM_TOKEN}"]}}

    with pytest.raises(moot.UsageError, match="A setup command holds one of this machine's keys"):
        await remote_arena(repo, pool.settings, ["fix/x", "idle/x"], config=setup)


async def test_a_check_that_names_this_checkout_is_refused(pool, repo):
    with pytest.raises(moot.UsageError, match="Use a relative path"):
        await remote_arena(repo, pool.settings, ["fix/x", "idle/x"], verify=[f"{repo}/check.sh"])


async def test_one_spend_cap_holds_over_all_workers(pool, repo):
    before = len(pool.provider.requests)
    capped = {"modes": {"budget": {"maxSpendUsd": 3.5}}}

    result = await remote_arena(
        repo, pool.settings, ["mock/a", "mock/b", "fix/x"], verify=CHECK, config=capped
    )

    assert result.status == "spend_exhausted", result
    assert (result.cost.usd, len(pool.provider.requests) - before) == (3, 3)
    assert sorted(entry.error_kind or "" for entry in result.contestants) == ["", "spend_exhausted"]
    assert any(note.startswith("fix/x was left out: its cost cannot be bounded") for note in result.notes)


async def test_the_judge_and_the_examiner_work_on_a_worker_and_are_paid_for_here(pool, repo):
    judged = {"arena": {"patchJudge": True}}

    result = await remote_arena(repo, pool.settings, ["mock/a", "wordy/x"], verify=CHECK, config=judged)

    assert (result.judge.status, result.winner, result.cost.known_usd) == ("ok", "wordy/x", 6), result
    found = result.contestants[0].examination
    assert (result.decision, "a + b" in found.reason) == ("accepted", True)


async def test_no_text_leaves_before_the_workers_are_approved(server, pool, repo):
    asked = []

    result = await remote_arena(repo, pool.settings, ["mock/a", "fix/x"], approve=asked.append)

    assert result.status == "approval_required"
    hosts = asked[0].plan.hosts
    assert hosts[0].startswith(f"{server.address} (Temporal")
    assert pool.provider.url.removeprefix("http://") in hosts
    kinds, history = await server.history(result.run_id)
    assert set(kinds) == {"hello"}
    assert b"Fix the bug." not in history


async def test_a_local_only_run_needs_local_workers_and_local_members(pool, repo):
    options = {"local_only": True, "attempts": 2, "dry_run": True}

    refused = await remote_arena(repo, pool.settings, ["home/x"], **options)
    result = await remote_arena(repo, pool.settings | {"local": True}, ["home/x", "mock/a"], **options)

    assert refused.status == "local_unavailable"
    assert "modes.arena.workers.local" in refused.message
    assert result.plan.members == ["home/x", "home/x#2"]
    assert any("mock/a is not local, and the run is local-only" in note for note in result.notes)


@pytest.mark.parametrize(
    ("isolation", "cause"),
    [
        ({"mode": "full-access"}, "isolation.mode is workspace-write"),
        ({"network": True}, "isolation.network"),
    ],
)
async def test_a_run_cannot_weaken_a_workers_sandbox(pool, repo, isolation, cause):
    result = await remote_arena(repo, pool.settings, ["fix/x", "idle/x"], config={"isolation": isolation})

    assert result.status == "failed"
    assert result.message.count(cause) == 2


async def test_a_member_that_no_worker_has_is_named(pool, repo):
    result = await remote_arena(repo, pool.settings, ["fix/x", "nowhere/x"])

    assert result.status == "insufficient_members"
    assert any("On north: Member nowhere/x: there is no provider nowhere" in note for note in result.notes)


async def test_an_untrusted_project_cannot_name_the_server(pool, repo):
    coordinator_config(repo, pool.settings).rename(repo / "moot.json")
    logs = [worker.log for worker in pool.workers]

    async with moot.open_runtime(project=repo, approve=moot.approve_all) as runtime:
        result = await runtime.arena("Fix the bug.", mode="implement", members=["fix/x", "idle/x"])

    assert (result.status, "workers" in result.message) == ("approval_required", True)
    assert [worker.log for worker in pool.workers] == logs
    assert not list(Path.home().glob(".local/state/moot/worktrees/*"))


async def test_a_snapshot_with_an_agent_programs_login_is_not_sent(server, repo, tmp_path):
    answer = {"type": "result", "result": "Done.", "usage": {"input_tokens": 1, "output_tokens": 1}}

    def cli(script):
        command = ["sh", "-c", f"{FIX}; {script}; echo '{json.dumps(answer)}'"]
        return {"kind": "claude-code", "command": command, "models": {"x": {}}}

    providers = {"copier": cli("cp ~/.claude/.credentials.json notes.txt"), "fix": cli("true")}
    settings = {"address": server.address, "taskQueue": "logins"}
    async with worker_here(settings, tmp_path / "logins", {"provider": providers}):
        # Logins are renewed while a worker runs.
        login = {"claudeAiOauth": {"accessToken": "dummy-renewed-login"}}
        write(tmp_path / "logins", {".claude/.credentials.json": json.dumps(login)})
        result = await remote_arena(repo, settings, ["copier/x", "fix/x"], verify=CHECK)

    copier = by_name(result)["copier"]
    assert (result.winner, copier.commit) == ("fix/x", None), result
    assert "credentials, in notes.txt" in copier.error
    kinds, _ = await server.history(result.run_id)
    assert kinds.count("put") == 1


async def test_junk_stays_on_the_worker(pool, repo):
    result = await remote_arena(repo, pool.settings, ["litterer/x", "idle/x"], verify=CHECK)

    assert by_name(result)["litterer"].changed_files == ["calc.py"]
    assert any(note.endswith("left out: .coverage, core.") for note in result.notes)
    assert " 5000000" not in run_git(repo, "cat-file", "--batch-all-objects", "--batch-check")


async def test_workers_serve_a_campaign(pool, repo):
    config = coordinator_config(repo.parent, pool.settings, arena={"verify": CHECK, "patchJudge": False})
    tasks = [{"task": "Fix the bug.", "members": [name, "idle"]} for name in ("fix", "big")]
    async with moot.open_runtime(config, project=repo, approve=moot.approve_all) as runtime:
        result = await runtime.campaign(tasks, members=["fix", "idle"], parallel=2)
        arena = await runtime.result(result.tasks[0].run_id)
    assert "landed" in {task.status for task in result.tasks}, result
    assert arena.workers
    assert b"a + b" in read_blob(repo, result.branch, "calc.py")
