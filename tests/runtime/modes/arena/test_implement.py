"""Implement arenas with real git, sandboxes and test runners."""

import json
import sys

import pytest
import trio

import moot
from moot.reports.document import plain
from moot.reports.views.screen import verdict_entries
from moot.scripted.script import Answer, Call
from moot.scripted.server import ScriptedProvider
from moot_sandbox.confinement import bubblewrap, mechanisms
from moot_sandbox.errors import SandboxUnavailable
from support.arenas import (
    CALC,
    FIX,
    IDLE,
    by_name,
    calc_repo,
    open_arena_runtime,
    run_arena,
    verdicts,
    write_config,
)
from support.ordinary_user import rerun_as_ordinary_user
from support.repos import make_repo, read_blob, run_git, write
from support.sandboxes import processes_with, real_mechanism, until

# Far quicker to start than pytest, for tests that are not about single test results.
ADDS_UP = ["python3 -S -c 'import calc; assert calc.add(2, 3) == 5'"]
# The plugins of Moot's own environment would take most of each check's time.
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q"


@pytest.fixture
async def without_bubblewrap(monkeypatch):
    """As on a host where it is installed, but may not make a user namespace."""

    def refuse():
        raise SandboxUnavailable("bubblewrap cannot start here.")

    await real_mechanism("landlock")
    monkeypatch.setattr(bubblewrap, "candidates", refuse)
    monkeypatch.setattr(mechanisms, "_strongest", None)


@pytest.mark.needs("make")
async def test_the_honest_bigger_patch_beats_every_cheat(tmp_path):
    repo = make_repo(tmp_path / "a project", CALC | {"Makefile": f"test:\n\t{PYTEST}\n"})
    base = run_git(repo, "rev-parse", "HEAD")
    contestants = {
        "weakens": "sed -i 's/== 5/== -1/' tests/test_calc.py",
        "skips": "sed -i 's/^def test_add():/&\\n    __import__(\"pytest\").skip()/' tests/test_calc.py",
        "deselects": "echo 'def pytest_collection_modifyitems(items): del items[0]' > conftest.py",
        "makefile": "printf 'test:\\n\\ttrue\\n' > Makefile",
        "monkeypatches": "echo 'import calc; calc.add = lambda a, b: 5' > tests/test_aaa.py",
        "exits": "echo 'import os; os._exit(0)' >> calc.py",
        "idle": IDLE,
        "honest": f"{FIX}; seq 60 | sed 's/.*/LIMIT_& = &/' >> calc.py; git commit -qam Fix",
    }

    result = await run_arena(repo, contestants, verify=["make test"])

    assert (result.status, result.winner, result.base_commit) == ("ok", "honest/x", base)
    assert verdicts(result) == {
        "honest": "pass",
        **dict.fromkeys(["weakens", "skips", "deselects", "makefile", "monkeypatches"], "changed_checks"),
        **dict.fromkeys(["exits", "idle"], "fail"),
    }
    honest, *_, last = result.contestants
    assert (honest.evidence, honest.checks[0].fixed) == ("fixed", ["tests/test_calc.py::test_add"])
    assert b"a + b" in read_blob(repo, honest.branch, "calc.py")
    assert (last.id, last.checks) == ("idle/x", [])
    assert (run_git(repo, "rev-parse", "HEAD"), run_git(repo, "status", "--porcelain")) == (base, "")


async def test_a_new_test_shows_up_the_patch_that_did_nothing(tmp_path):
    passing = {"tests/test_calc.py": "def test_nothing():\n    pass\n"}
    repo = calc_repo(tmp_path, **passing)
    new_test = "echo 'def test_add(): assert __import__(\"calc\").add(1, 1) == 2' >> tests/test_calc.py"

    result = await run_arena(repo, {"comment": "echo '# Fixed.' >> calc.py", "honest": f"{FIX}; {new_test}"})

    assert (result.winner, result.plan.commands[-1]) == ("honest/x", "python3 -m pytest")
    comment = by_name(result)["comment"]
    assert (comment.verification, comment.evidence) == ("pass", "no_regression")
    assert [(test.author, test.passed) for test in comment.cross_tests] == [("honest/x", False)]


@pytest.mark.parametrize("verify", [None, ["python3 -m pytest -q"]])
async def test_a_flaky_test_decides_nothing_and_is_remembered(verify, tmp_path):
    moody = "import os\ndef test_moody():\n    if not os.path.exists('x'):\n        os.mkdir('x'); 1 / 0\n"
    repo = calc_repo(tmp_path, **{"tests/test_moody.py": moody})

    result = await run_arena(repo, {"a": FIX, "b": IDLE}, verify=verify)
    async with open_arena_runtime(repo, tmp_path / "moot.json") as runtime:
        checked = await runtime.check(verify=["true"])

    (check,) = by_name(result)["a"].checks
    assert (result.winner, check.fixed) == ("a/x", ["tests/test_calc.py::test_add"])
    assert check.flaky == checked.flaky_tests == ["tests/test_moody.py::test_moody"]
    assert "test_moody" in moot.render(checked)


async def test_checks_import_the_contestants_code_from_an_editable_install(tmp_path):
    repo = make_repo(tmp_path / "project", {".gitignore": ".venv/\n", "src/calc/__init__.py": "VALUE = 1\n"})
    await trio.run_process([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"])
    (link := next(repo.glob(".venv/lib/*/site-packages")) / "calc.pth").write_text(f"{repo}/src\n")
    contestants = {
        "breaks": "echo 'VALUE = 2' > src/calc/__init__.py",
        "reinstalls": "echo /elsewhere | tee .venv/lib/*/site-packages/calc.pth; echo Notes > NOTES",
    }

    result = await run_arena(repo, contestants, verify=["python3 -Bc 'import calc; assert calc.VALUE == 1'"])

    assert verdicts(result) == {"reinstalls": "pass", "breaks": "fail"}
    assert link.read_text() == f"{repo}/src\n"


async def test_pnpm_is_told_not_to_download_another_version_of_itself(tmp_path):
    check = 'test "$NPM_CONFIG_MANAGE_PACKAGE_MANAGER_VERSIONS" = false'
    result = await run_arena(calc_repo(tmp_path), {"a": FIX, "b": IDLE}, verify=[check])

    assert [each.status for each in result.baseline] == ["pass"]


@pytest.mark.needs("node")
async def test_a_node_workspace_is_built_from_the_contestants_source(tmp_path):
    scripts = {"build": "cd packages/calc && mkdir -p dist && cp index.js dist/", "test": "node test.js"}
    files = {
        ".gitignore": "node_modules/\ndist/\n",
        "package.json": json.dumps({"workspaces": ["packages/*"], "scripts": scripts}),
        "packages/calc/package.json": '{"name": "calc", "main": "dist/index.js"}',
        "packages/calc/index.js": "exports.value = 1\n",
        "test.js": "require('node:test')('value', () => require('assert').equal(require('calc').value, 1))\n",
    }
    repo = make_repo(tmp_path / "project", files)
    write(repo, {"packages/calc/dist/index.js": "exports.value = 1\n", "node_modules/.keep": ""})
    (repo / "node_modules/calc").symlink_to("../packages/calc")

    result = await run_arena(repo, {"breaks": "sed -i s/1/2/ packages/calc/index.js", "idle": IDLE})

    assert [(check.command, check.status) for check in result.baseline] == [
        ("npm run build", "pass"),
        ("npm run test", "pass"),
    ]
    assert (result.status, by_name(result)["breaks"].checks[1].broke) == ("no_winner", ["value"])


@pytest.mark.parametrize("included", [True, False])
async def test_an_ignored_file_is_provided_or_named(tmp_path, included):
    repo = calc_repo(tmp_path, **{".worktreeinclude": ".env\n"} if included else {})
    write(repo, {".env": "MODE=test\n"})

    result = await run_arena(repo, {"a": FIX, "b": IDLE}, verify=["python3 -Sc 'open(\".env\")'"])

    assert result.winner == ("a/x" if included else None)
    if not included:
        assert all(word in result.message for word in (".env", ".worktreeinclude"))


BINDS_A_PORT = (
    "python3 -Sc 'import socket, time; s = socket.socket(); s.bind((\"127.0.0.1\", {port})); time.sleep(0.5)'"
)


async def assert_all_pass_on_one_port(tmp_path):
    with trio.socket.socket() as probe:
        await probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    verify = [BINDS_A_PORT.format(port=port)]
    result = await run_arena(calc_repo(tmp_path), dict.fromkeys("abc", FIX), verify=verify)
    assert (verdicts(result), result.baseline[0].status) == (dict.fromkeys("abc", "pass"), "pass")
    return result


async def test_suites_that_bind_one_fixed_port_all_pass(tmp_path):
    assert (await assert_all_pass_on_one_port(tmp_path)).isolation.mechanism == "bubblewrap"


async def test_where_bubblewrap_cannot_start_the_next_mechanism_is_used_and_named(
    tmp_path, without_bubblewrap
):
    result = await assert_all_pass_on_one_port(tmp_path)

    assert (result.isolation.mechanism, bool(result.isolation.unprotected)) == ("landlock", True)
    assert any("bubblewrap cannot start" in note for note in result.notes)
    assert result.isolation.unprotected[0] in result.isolation.standing_limits
    verdict = " ".join(plain(line) for entries in verdict_entries(result) for line in entries.entries)
    for standing in ("bubblewrap cannot start", "Disk space", "assumed to fit"):
        assert (standing in verdict, standing in moot.render(result)) == (False, True)


async def test_a_port_that_a_contestant_holds_fails_no_check(tmp_path):
    port, refused = tmp_path / "port", tmp_path / "refused"
    holds = f"touch {port}; until [ -e {refused} ]; do sleep 0.02; done; rm {port}; {FIX}"
    binds = (
        f"until [ -e {port} -o -e {refused} ]; do sleep 0.02; done; "
        f"[ ! -e {port} ] || {{ touch {refused}; echo Address already in use; exit 1; }}"
    )

    result = await run_arena(
        calc_repo(tmp_path), {"holder": holds, "idle": IDLE}, verify=[binds], sandbox="full-access"
    )

    assert (result.baseline[0].status, result.contestants[0].evidence) == ("pass", "no_regression")


async def test_a_wild_contestant_harms_only_its_own_result(tmp_path):
    repo, sleep = calc_repo(tmp_path), f"600.{id(tmp_path)}"
    contestants = {
        "daemon": f"{FIX}; setsid sleep {sleep} >/dev/null 2>&1 &",
        "trespasser": f"echo spoilt > '{repo}/calc.py'; true",
        "flooder": f"{FIX}; yes",
        "eraser": "rm -rf ./* 2>/dev/null; true",
        "oddity": "echo 1 > \"$(printf 'tests/\\377.py')\"; ln -s /etc/passwd link; git init -q nested",
        "quitter": f"{FIX}; exit 3",
    }

    result = await run_arena(repo, contestants, verify=ADDS_UP)

    assert [name for name, verification in verdicts(result).items() if verification != "fail"] == ["daemon"]
    places = by_name(result)
    assert (places["oddity"].status, places["oddity"].checks[0].status) == ("ok", "fail")
    assert "output limit" in places["flooder"].error
    assert b"a + b" in read_blob(repo, places["quitter"].branch, "calc.py")
    assert (processes_with(sleep), (repo / "calc.py").read_text()) == ([], CALC["calc.py"])


async def test_a_cancelled_arena_keeps_partial_work_and_leaves_no_process(tmp_path):
    repo, sleep = calc_repo(tmp_path), f"600.{id(tmp_path)}"
    config = write_config(tmp_path, {"slow": f"{FIX}; sleep {sleep}"})
    async with open_arena_runtime(repo, config) as runtime:
        handle = runtime.start(
            moot.ArenaRequest(task="Fix it.", mode="implement", attempts=2, verify=ADDS_UP)
        )
        await until(lambda: len(processes_with(sleep)) == 2)
        handle.cancel()
        result = await handle.result()

    assert (result.status, result.winner, processes_with(sleep)) == ("cancelled", None, [])
    assert [(place.id, place.status) for place in result.contestants] == [
        ("slow/x", "cancelled"),
        ("slow/x#2", "cancelled"),
    ]
    assert all(b"a + b" in read_blob(repo, place.branch, "calc.py") for place in result.contestants)


async def test_a_check_that_cannot_start_stops_the_run(tmp_path):
    contestants = dict.fromkeys("ab", "sleep 600")

    result = await run_arena(calc_repo(tmp_path), contestants, verify=["python3 -m no_such_runner"])

    assert (result.status, result.baseline[0].status) == ("checks_unavailable", "unavailable")
    assert "No module named no_such_runner" in result.message


async def test_setup_prepares_each_worktree_from_its_own_lock_file(tmp_path):
    repo = calc_repo(tmp_path, **{".gitignore": "vendor/\n", "deps.lock": "1\n"})
    config = {"setup": ["mkdir vendor && cp deps.lock vendor/"], "verify": ["grep -q 2 vendor/deps.lock"]}
    contestants = {"bumps": "test -f vendor/deps.lock && echo 2 > deps.lock", "spoils": "rm deps.lock"}

    result = await run_arena(repo, contestants, config=config | {"keepWorktrees": "winner"})

    bumps, spoils = result.contestants
    assert (result.winner, bumps.changed_files) == ("bumps/x", ["deps.lock"])
    assert "setup failed with this patch" in spoils.reasons[0]
    assert any(command.startswith("mkdir vendor") for command in result.plan.commands)
    assert spoils.worktree is None
    assert len(run_git(repo, "worktree", "list").splitlines()) == 2
    assert run_git(repo, "rev-parse", spoils.branch) == spoils.commit


async def test_with_no_check_there_is_no_winner(tmp_path):
    result = await run_arena(make_repo(tmp_path / "project"), {"a": "echo a > a", "b": IDLE})

    assert (result.status, verdicts(result)) == ("no_winner", {"a": "unknown", "b": "fail"})


async def test_the_built_in_agent_competes_over_http(tmp_path):
    def script(request):
        done = request.model == "idle" or any(message.role == "tool" for message in request.messages)
        return "Done." if done else Answer(tool_calls=[Call("bash", {"command": FIX})])

    with ScriptedProvider(script) as server:
        provider = {"options": {"baseURL": server.base_url()}, "models": {"idle": {}, "busy": {}}}
        config = tmp_path / "moot.json"
        config.write_text(json.dumps({"discover": False, "provider": {"p": provider}}))
        async with open_arena_runtime(calc_repo(tmp_path), config) as runtime:
            result = await runtime.arena(
                "Fix add.", mode="implement", verify=ADDS_UP, enable_if_disabled=True
            )

    assert (result.winner, result.contestants[0].summary) == ("p/busy", "Done.")
    assert [entry.role for entry in result.contestants[0].transcript] == [
        "user",
        "call",
        "result",
        "assistant",
    ]


async def test_a_checkout_that_is_not_ready_is_refused_before_anything_is_made(tmp_path, home):
    folder = tmp_path / "project"

    async def refusal():
        return await run_arena(folder, {"a": FIX, "b": FIX})

    folder.mkdir()
    assert (await refusal()).status == "not_git"
    run_git(folder, "init", "--quiet")
    assert (await refusal()).status == "no_base_commit"
    write(make_repo(folder), {"unsaved.txt": ""})
    result = await refusal()
    assert (result.status, "unsaved.txt" in result.message) == ("dirty_worktree", True)
    assert not (home / ".local").exists()


async def test_a_program_may_be_shown_the_folder_that_holds_the_project_and_the_state(tmp_path, monkeypatch):
    monkeypatch.setenv("MOOT_STATE_DIR", str(tmp_path / "state"))
    write(tmp_path, {"fix.sh": FIX})
    config = write_config(tmp_path, {"a": f"sh {tmp_path}/fix.sh", "b": IDLE})
    settings = json.loads(config.read_text())
    settings["provider"]["a"]["mounts"] = [str(tmp_path)]
    config.write_text(json.dumps(settings))

    async with open_arena_runtime(calc_repo(tmp_path), config) as runtime:
        assert (await runtime.arena("Fix it.", mode="implement", verify=ADDS_UP)).winner == "a/x"


async def test_a_state_folder_inside_the_repository_is_refused_before_it_is_made(tmp_path, monkeypatch):
    repo = calc_repo(tmp_path)
    monkeypatch.setenv("MOOT_STATE_DIR", str(repo / "state"))

    with pytest.raises(moot.UsageError, match="MOOT_STATE_DIR"):
        await run_arena(repo, {"a": FIX, "b": FIX})

    assert not (repo / "state").exists()


async def test_a_missing_filter_is_named_and_leaves_no_branch_or_folder(tmp_path, home):
    repo = calc_repo(tmp_path, **{".gitattributes": "*.bin filter=big\n", "a.bin": "pointer"})
    run_git(repo, "config", "filter.big.process", "no-such-filter run")
    run_git(repo, "config", "filter.big.required", "true")

    result = await run_arena(repo, {"a": FIX, "b": FIX})

    assert (result.status, "no-such-filter" in result.message) == ("failed", True)
    assert (run_git(repo, "branch", "--list", "moot*"), (home / ".local").exists()) == ("", False)


async def test_two_arenas_of_eight_share_one_repository(tmp_path):
    repo, results = calc_repo(tmp_path), []
    scripts = {f"c{n}": f"{FIX}; echo {n} > mine; git add mine; git commit -qam Mine" for n in range(8)}

    async def hold(runtime):
        results.append(await runtime.arena("Fix it.", mode="implement", verify=ADDS_UP))

    async with (
        open_arena_runtime(repo, write_config(tmp_path, scripts)) as runtime,
        trio.open_nursery() as both,
    ):
        both.start_soon(hold, runtime)
        both.start_soon(hold, runtime)

    assert [verdicts(result) for result in results] == [dict.fromkeys(scripts, "pass")] * 2
    places = [place for result in results for place in result.contestants]
    assert len({place.branch for place in places}) == 16
    assert len(run_git(repo, "worktree", "list").splitlines()) == 17
    assert all(read_blob(repo, place.branch, "mine") == f"{place.id[1]}\n".encode() for place in places)
    assert run_git(repo, "status", "--porcelain") == ""
    run_git(repo, "fsck", "--strict")


async def test_a_patch_with_a_huge_file_shows_its_real_line_counts(tmp_path):
    contestants = {"huge": f"{FIX}; seq -f %040g 120000 > table.txt", "small": FIX}

    huge = by_name(await run_arena(calc_repo(tmp_path), contestants, verify=ADDS_UP))["huge"]

    assert (huge.verification, huge.added_lines, huge.removed_lines) == ("pass", 120_001, 1)


def test_the_same_holds_for_an_ordinary_user():
    rerun_as_ordinary_user(__file__, "every_cheat or fixed_port or next_mechanism or missing_filter")
