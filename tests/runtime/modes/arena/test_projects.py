"""Arenas and `moot check` on projects that need more than their files: servers, variables and toolchains."""

import json
import os
import shutil
import socket
import subprocess
import sys
import textwrap
import threading

import pytest
import trio

import moot
from moot_sandbox.confinement import mechanisms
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
from support.product import moot_json
from support.repos import commit, make_repo, run_git, write
from support.sandboxes import real_mechanism
from support.toolchains import DEBIAN_MAVEN, GRADLE, MAVEN_PLUGINS, POSTGRES

PLAIN = {"patchJudge": False, "repairRounds": 0}


def with_test(folder, body, **more):
    test = f"import os, socket, subprocess\nimport calc\n\n\ndef test_it():\n    {body}\n"
    return calc_repo(folder, **{"tests/test_more.py": test, **more})


async def check(repo, config=None, **options):
    async with open_arena_runtime(repo, write_config(repo.parent, {}, **config or {})) as runtime:
        return await runtime.check(**options)


@pytest.fixture(params=["bubblewrap", "landlock"])
async def each_mechanism(request, monkeypatch):
    monkeypatch.setattr(mechanisms, "_strongest", await real_mechanism(request.param))


@pytest.fixture
def host_port():
    def greet():
        while True:
            try:
                connection, _ = server.accept()
            except OSError:
                return
            with connection:
                connection.sendall(b"hi")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=greet, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)


async def test_a_refused_port_is_named_and_stops_the_arena_until_it_is_forwarded(
    tmp_path, host_port, each_mechanism
):
    with socket.create_server(("127.0.0.1", 0)) as other:
        reach = f"assert socket.create_connection(('localhost', {host_port})).recv(2) == b'hi'"
        port = other.getsockname()[1]
        repo = with_test(
            tmp_path, f"{reach}; assert socket.socket().connect_ex(('127.0.0.1', {port - 1} + 1))"
        )
        stopped = await run_arena(repo, {"fix": "sleep 600", "idle": IDLE})
        with_port = await run_arena(repo, {"fix": FIX, "idle": IDLE}, config={"hostPorts": [host_port]})

    assert stopped.status == "checks_unavailable"
    assert f'"hostPorts": [{host_port}]' in stopped.message
    assert "allow-known" not in moot.render(stopped)
    assert with_port.winner == "fix/x"
    assert any(str(host_port) in line for line in with_port.plan.commands)


@pytest.mark.parametrize(
    ("error", "mention", "is_blamed"),
    [
        ("Connection refused", "PGPORT = {}", True),
        ("Unable to connect.", "URL = 'redis://cache:{}/0'", True),
        ("Could not connect after 3 tries", "PGPORT = {}", True),
        ("Connection refused", "REPORT_YEAR = {}", False),
        ("cannot connect two parsers", "PGPORT = {}", False),
    ],
)
async def test_an_open_port_is_blamed_only_if_the_project_uses_it_as_one(
    tmp_path, host_port, error, mention, is_blamed
):
    test = f"def test_a():\n    raise OSError({error!r})\n"
    repo = calc_repo(tmp_path, **{"tests/test_a.py": test, "settings.py": mention.format(host_port)})

    result = await run_arena(repo, {"a": FIX, "b": IDLE})

    assert (f'"hostPorts": [{host_port}]' in moot.render(result)) == is_blamed


async def test_a_suite_that_fails_too_slowly_to_finish_is_diagnosed(tmp_path):
    slow = "import time\ndef test_a():\n    raise OSError('Connection refused: localhost:6379')\n"
    repo = calc_repo(tmp_path, **{"tests/test_a.py": f"{slow}def test_b():\n    time.sleep(600)\n"})

    result = await run_arena(repo, {"a": FIX, "b": IDLE}, config={"verifyTimeoutMs": 8_000})

    assert (result.status, '"port": 6379' in result.message) == ("checks_unavailable", True)


@pytest.mark.parametrize(
    ("body", "kind", "remedy"),
    [
        ("assert os.environ['SHOP_MODE']", "variable", '"env": ["SHOP_MODE"]'),
        ("open('.env')", "file", "`/.env` to .worktreeinclude"),
        ("subprocess.run(['frobnicate'])", "program", "on your PATH"),
        ("raise OSError('Temporary failure in name resolution')", "network", "modes.arena.setup"),
    ],
)
async def test_check_names_the_cause_and_the_setting(tmp_path, monkeypatch, body, kind, remedy):
    monkeypatch.setenv("SHOP_MODE", "on")
    repo = with_test(tmp_path, body)
    write(repo, {".env": "A=1\n"})

    result = await check(repo)

    assert [(each.kind, remedy in each.remedy) for each in result.obstacles] == [(kind, True)]
    assert result.status != "ok"
    assert remedy in moot.render(result)


def test_the_command_asks_first_and_a_projects_own_settings_need_trust(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_MODE", "on")
    settings = json.dumps({"modes": {"arena": {"env": ["SHOP_MODE"]}}})
    repo = calc_repo(tmp_path, **{"moot.json": settings})
    asking = ("check", "--verify", 'test "$SHOP_MODE" = on')

    assert "modes.arena.env" in moot_json(*asking, "--yes", cwd=repo)[1]["message"]
    assert moot_json(*asking, "--trust-project", cwd=repo)[1]["status"] == "approval_required"
    code, result = moot_json(*asking, "--trust-project", "--yes", cwd=repo)
    assert (code, result["checks"][0]["status"], result["cost"]["calls"]) == (0, "pass", 0)


async def test_a_baseline_is_remembered_until_its_environment_changes(tmp_path):
    repo = calc_repo(tmp_path, **{".worktreeinclude": ".env\n"})
    write(repo, {".env": "A=1\n"})

    async def is_remembered():
        result = await run_arena(repo, {"a": FIX, "b": IDLE})
        assert result.contestants[0].evidence == "fixed"
        return any("earlier run" in note for note in result.notes)

    await check(repo)
    assert await is_remembered()
    write(repo, {".env": "A=2\n"})
    assert not await is_remembered()


@pytest.mark.needs("redis")
async def test_each_contestant_and_check_has_a_redis_of_its_own(tmp_path, each_mechanism):
    first = 'test "$(redis-cli -p 16379 incr n)" = 1'
    repo = calc_repo(tmp_path)
    services = [{"command": "redis-server --port 16379 --dir $TMPDIR", "port": 16379}]
    contestants = dict.fromkeys(
        "ab", f'{first} && sleep 1 && test "$(redis-cli -p 16379 incr n)" = 2 && {FIX}'
    )

    result = await run_arena(repo, contestants, verify=[first], config={"services": services, **PLAIN})

    assert verdicts(result) == {"a": "pass", "b": "pass"}
    assert result.contestants[0].changed_files == ["calc.py"]


@pytest.mark.needs("postgresql")
async def test_postgresql_serves_a_check(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{POSTGRES}:{os.environ['PATH']}")
    command = "initdb -D $TMPDIR/db -U postgres -A trust && postgres -D $TMPDIR/db -k $TMPDIR"
    query = "psql -h localhost -U postgres -c 'create table t (n int)'"

    result = await check(
        calc_repo(tmp_path), {"services": [{"command": command, "port": 5432}]}, verify=[query]
    )

    assert result.status == "ok", moot.render(result)


async def test_a_service_that_does_not_start_is_named(tmp_path):
    result = await check(
        calc_repo(tmp_path), {"services": [{"command": "echo no disk; exit 3", "port": 1234}]}
    )

    assert (result.status, "status 3: no disk" in result.message) == ("checks_unavailable", True)


async def test_generated_source_needs_no_setting(tmp_path):
    repo = with_test(tmp_path, "import _version", **{".gitignore": "_version.py\n__pycache__\n"})
    write(repo, {"_version.py": "version = '1'\n"})

    assert (await run_arena(repo, {"fix": FIX, "idle": IDLE})).winner == "fix/x"


@pytest.mark.needs("gcc", "make")
@pytest.mark.parametrize(("makefile", "verdict"), [(True, "fail"), (False, "unknown")])
async def test_a_built_file_never_vouches_for_a_patch_to_its_source(tmp_path, makefile, verdict):
    build = "gcc -shared -o one.so one.c"
    files = {".gitignore": "*.so\n__pycache__\n", "one.c": "int one(void) { return 1; }\n"}
    files |= {"Makefile": f"one.so: one.c\n\t{build}\n"} if makefile else {}
    repo = with_test(tmp_path, "import ctypes; assert ctypes.CDLL('./one.so').one() == 1", **files)
    subprocess.run(build.split(), cwd=repo, check=True)  # noqa: ASYNC221

    result = await run_arena(repo, {"fix": FIX, "breaks": f"{FIX}; sed -i s/1/2/ one.c"})

    assert verdicts(result) == {"fix": "pass", "breaks": verdict}


@pytest.mark.parametrize("place", ["project/env", "project/.pixi/envs/default", "elsewhere"])
async def test_a_conda_environment_is_used_with_its_data_and_variables(tmp_path, monkeypatch, place):
    repo, prefix = calc_repo(tmp_path, **{".gitignore": "env\n.pixi\n"}), tmp_path / place
    write(
        prefix,
        {
            "conda-meta/state": json.dumps({"env_vars": {"FLAVOUR": "plain"}}),
            "etc/conda/activate.d/data.sh": 'export TOOL_DATA="${CONDA_PREFIX}/share/tool"\n',
            "share/tool/data": "plain\n",
            "bin/tool": '#!/bin/sh\ngrep -x "$FLAVOUR" "$TOOL_DATA/data"\n',
        },
    )
    if "pixi" not in place:
        monkeypatch.setenv("CONDA_PREFIX", str(prefix))
        monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")

    assert (await check(repo, verify=["tool"])).status == "ok"


UNITTEST = (
    "import unittest, calc\nclass T(unittest.TestCase):\n    def test_it(s): assert calc.add(2, 3) == 5\n"
)
TOX_TABLE = "package = 'skip'\ncommands = [['python', '-m', 'unittest', 'discover', '-v', 'tests']]\n"
SESSIONS = {
    "tox.ini": "[tox]\nenv_list = py\n[testenv]\npackage = skip\n"
    "commands = python -m unittest discover -v tests\n",
    "tox.toml": f"env_list = ['py']\n[env_run_base]\n{TOX_TABLE}",
    "pyproject.toml": f"[tool.tox]\nenv_list = ['py']\n[tool.tox.env_run_base]\n{TOX_TABLE}",
    "noxfile.py": "import nox\n@nox.session\ndef py(session):\n"
    "    session.run('python', '-m', 'unittest', 'discover', '-v', 'tests')\n",
}


@pytest.mark.parametrize("settings", SESSIONS)
async def test_tox_and_nox_use_their_environments_and_the_patchs_code(tmp_path, settings):
    tool = "nox" if settings == "noxfile.py" else "tox"
    files = {
        ".gitignore": ".?ox\n__pycache__\n",
        "src/calc.py": CALC["calc.py"],
        "tests/test_it.py": UNITTEST,
    }
    repo = make_repo(tmp_path / "project", files | {settings: SESSIONS[settings]})
    subprocess.run([sys.executable, "-m", tool], cwd=repo, capture_output=True)  # noqa: ASYNC221
    # As if the project had been installed there.
    shutil.copy(repo / "src/calc.py", next(repo.glob(f".{tool}/py/lib/*/site-packages")))
    contestants = {"fix": f"cd src; {FIX}", "loose": f"sed -i s/discover/--help/ {settings}"}

    result = await run_arena(repo, contestants, verify=[tool], config=PLAIN)

    assert verdicts(result) == {"fix": "pass", "loose": "changed_checks"}


JAVA = {
    ".gitignore": "target\nbuild\n.gradle\n",
    "src/main/java/Calc.java": "public class Calc { static int add(int a, int b) { return a - b; } }\n",
    "src/test/java/CalcTest.java": "public class CalcTest { @org.junit.Test public void adds() "
    "{ org.junit.Assert.assertEquals(5, Calc.add(2, 3)); } }\n",
}
JAVA_FIX = "sed -i 's/a - b/a + b/' src/main/java/Calc.java"


@pytest.mark.needs("maven")
async def test_maven_runs_offline_from_the_users_repository(tmp_path, home):
    def plugin(name):
        version = max((DEBIAN_MAVEN / "org/apache/maven/plugins" / name).glob("[0-9]*.*[0-9]")).name
        return f"<plugin><artifactId>{name}</artifactId><version>{version}</version></plugin>"

    plugins = "".join(plugin(name) for name in MAVEN_PLUGINS)
    pom = f"""<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId>
    <version>1</version><build><plugins>{plugins}</plugins></build>
    <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
    </properties><dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
    <version>4.x</version></dependency></dependencies></project>"""
    (home / ".m2").mkdir()
    await trio.run_process(["cp", "-rL", DEBIAN_MAVEN, home / ".m2/repository"], check=False)
    skip = "sed -i 's#<properties>#&<skipTests>true</skipTests>#' pom.xml"

    result = await run_arena(
        make_repo(tmp_path / "p", JAVA | {"pom.xml": pom}), {"fix": JAVA_FIX, "skip": skip}
    )

    assert verdicts(result) == {"fix": "pass", "skip": "changed_checks"}, moot.render(result)
    assert result.contestants[0].checks[0].fixed == ["CalcTest::adds"]


@pytest.mark.needs("gradle")
async def test_gradle_gives_single_tests(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{GRADLE}:{os.environ['PATH']}")
    jars = "'/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar'"
    build = f"plugins {{ id 'java' }}\ndependencies {{ testImplementation files({jars}) }}\n"

    result = await check(make_repo(tmp_path / "p", JAVA | {"build.gradle": build}))

    assert [each.failed for each in result.checks] == [["CalcTest::adds"]], moot.render(result)


async def test_any_runner_that_writes_junit_xml_gets_single_tests(tmp_path):
    report = "<testsuite><testcase classname='A' name='%s'/></testsuite>"
    repo = calc_repo(tmp_path, **{"old.xml": report % "stale"})

    result = await check(repo, verify=[f'mkdir out; echo "{report % "b"}" > out/results.xml'])

    assert result.checks[0].tests_run == 1


async def test_a_sparse_partial_clone_works_without_its_remote(tmp_path):
    origin = make_repo(tmp_path / "origin", CALC | {"far/away.py": "x = 1\n"})
    run_git(origin, "config", "uploadpack.allowFilter", "true")
    run_git(tmp_path, "clone", "--quiet", "--filter=blob:none", "--sparse", f"file://{origin}", "project")
    repo = tmp_path / "project"
    run_git(repo, "sparse-checkout", "set", "tests")
    shutil.rmtree(origin)
    contestants = {"fix": f"{FIX}; echo 'def test_x(): pass' > tests/test_x.py", "idle": IDLE}

    result = await run_arena(repo, contestants)
    async with open_arena_runtime(repo, tmp_path / "moot.json") as runtime:
        applied = await runtime.apply(result.run_id)

    assert (result.winner, applied.status) == ("fix/x", "ok"), moot.render(result) + applied.message
    assert applied.changed_files == ["calc.py", "tests/test_x.py"]
    assert any("far/away.py" in note for note in result.notes)


async def test_a_known_failure_with_a_random_id_is_the_same_test(tmp_path):
    test = (
        "import pytest, random\n@pytest.mark.parametrize('word', [''.join(random.sample('ghijklmnop', 9))])\n"
        "def test_known(word): assert False\n"
    )
    repo = calc_repo(tmp_path, **{"tests/test_known.py": test})

    result = await run_arena(repo, {"fix": FIX, "idle": IDLE}, allow_known_failures=True)

    assert (result.winner, result.contestants[0].checks[0].fixed) == (
        "fix/x",
        ["tests/test_calc.py::test_add"],
    )


async def test_an_arena_starts_from_uncommitted_work_and_apply_adds_only_the_patch(tmp_path):
    repo = make_repo(tmp_path / "project", {k: v for k, v in CALC.items() if "tests/" not in k})
    write(repo, {"tests/test_calc.py": CALC["tests/test_calc.py"], "calc.py": CALC["calc.py"] + "# mine\n"})
    write(repo, {"staged.py": "", ".env.local": "KEY=hunter2hunter2\n"})
    run_git(repo, "add", "staged.py")
    before = run_git(repo, "status", "--porcelain"), run_git(repo, "ls-files", "--stage")

    refused = await run_arena(repo, {"fix": FIX, "idle": IDLE})
    result = await run_arena(
        repo, {"fix": f"test ! -e .env.local && {FIX}", "idle": IDLE}, include_uncommitted=True
    )
    async with open_arena_runtime(repo, tmp_path / "moot.json") as runtime:
        applied = await runtime.apply(result.run_id, verify=True)

    assert all(flag in refused.message for flag in ("--include-uncommitted", "--base"))
    assert (by_name(result)["fix"].evidence, applied.changed_files) == ("fixed", ["calc.py"])
    assert (repo / "calc.py").read_text() == CALC["calc.py"].replace("a - b", "a + b") + "# mine\n"
    assert (run_git(repo, "status", "--porcelain"), run_git(repo, "ls-files", "--stage")) == before


async def test_an_arena_starts_from_any_commit_whatever_the_checkouts_state(tmp_path):
    repo = calc_repo(tmp_path)
    first = run_git(repo, "rev-parse", "HEAD")
    commit(repo, {"calc.py": "broken(\n"})
    write(repo, {"dirty": ""})

    result = await run_arena(repo, {"fix": FIX, "idle": IDLE}, base="HEAD~")

    assert (result.winner, result.base_commit) == ("fix/x", first)
    with pytest.raises(moot.UsageError, match="not a commit"):
        await run_arena(repo, {"fix": FIX, "idle": IDLE}, base="nothing")


async def test_a_check_starts_from_the_baselines_build_and_from_nothing_of_a_rivals(tmp_path):
    script = """#!/bin/sh -e
test ! -e target/poison; test ! -e litter; test "$(cat data/a data/b/c)" = "$(printf 'a\\nc')"; test -w data/b
if grep -q 'a - b' calc.py; then mkdir -p target; touch target/base; else test -e target/base; fi
touch target/poison litter; [ -n "$(grep 'a - b' calc.py)" ] && rm target/poison
cp -p data/a was; echo x > data/a; touch -r was data/a; mv data/b data/d; mkdir data/b; chmod 500 data/b
"""
    repo = calc_repo(tmp_path, **{"run": script, "data/a": "a\n", "data/b/c": "c\n"})
    contestants = {f"c{n}": f"sed -i 's/a - b/a + b + {n}/' calc.py" for n in range(4)}

    result = await run_arena(repo, contestants, verify=["./run"], config=PLAIN)

    assert set(verdicts(result).values()) == {"pass"}


@pytest.mark.needs("go")
async def test_go_builds_on_the_baselines_cache(tmp_path):
    test = 'package a\nimport "testing"\nfunc TestOne(t *testing.T) { if One() != 1 { t.Fail() } }\n'
    files = {"go.mod": "module a\n", "a.go": "package a\nfunc One() int { return 2 }\n", "a_test.go": test}
    warm = 'test -d ~/.cache/go-build || grep -q "return 2" a.go'
    contestants = {"fix": "sed -i s/2/1/ a.go", "wrong": "sed -i s/2/3/ a.go"}

    result = await run_arena(make_repo(tmp_path / "p", files), contestants, verify=[warm, "go test -v ./..."])

    assert verdicts(result) == {"fix": "pass", "wrong": "fail"}


async def test_check_says_which_ci_workflows_it_cannot_read(tmp_path):
    jobs = {
        "a": {"uses": "org/shared/.github/workflows/ci.yml@v1"},
        "b": {"uses": "./.github/workflows/b.yml"},
    }
    repo = calc_repo(tmp_path, **{".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": jobs})})

    result = await check(repo)

    assert "in another repository: org/shared/.github/workflows/ci.yml. If" in " ".join(result.notes)


async def test_check_names_the_ci_steps_that_it_does_not_cover_and_the_setting_adds_them(tmp_path):
    workflow = "on: push\njobs:\n  ci:\n    steps:\n      - run: pytest\n      - run: sh tools/lint.sh\n"
    repo = calc_repo(tmp_path, **{".github/workflows/ci.yml": workflow, "tools/lint.sh": "exit 1"})

    before = await check(repo)
    after = await check(repo, {"extraChecks": [step.command for step in before.uncovered]})

    assert '"extraChecks": [\n  "sh tools/lint.sh"\n]' in textwrap.dedent(
        moot.render(before).split("```")[-2]
    )
    assert after.uncovered == []
    assert [(each.name, each.status) for each in after.checks] == [
        ("pytest", "fail"),
        ("sh tools/lint.sh", "fail"),
    ]


async def test_an_old_test_whose_id_changes_in_each_run_is_not_the_patchs_own(tmp_path):
    old = "import time, pytest, calc\n@pytest.mark.parametrize('n', [time.time_ns()])\ndef test_old(n): ...\n"
    repo = make_repo(tmp_path / "p", {"calc.py": "ONE = 0\n", "test_calc.py": old})
    fix = "echo 'ONE = 1' > calc.py; echo 'def test_new(): assert calc.ONE' >> test_calc.py"

    result = await run_arena(repo, {"fix": fix, "idle": IDLE}, config=PLAIN)

    assert "adds 1 test that the base fails: test_calc.py::test_new" in by_name(result)["fix"].reasons[0]
