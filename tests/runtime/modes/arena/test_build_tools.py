"""Arenas on projects whose checks are found in CMake, Meson, Go modules and JavaScript workspaces."""

import json
import os
import subprocess

import pytest
import trio

from moot_sandbox.confinement import mechanisms
from support.arenas import by_name, open_arena_runtime, run_arena, verdicts, write_config
from support.repos import commit, make_repo, write
from support.sandboxes import real_mechanism
from support.toolchains import NODE_TOOLS

PLAIN = {"patchJudge": False, "repairRounds": 0}
C_PROJECT = {
    "calc.c": "int add(int a, int b) { return a - b; }\nint one(void) { return 1; }\n",
    "tests/add.c": "int add(int, int);\nint main(void) { return add(2, 3) != 5; }\n",
    "tests/one.c": "int one(void);\nint main(void) { return one() != 1; }\n",
    "Makefile": "test:\n\techo only a demo\n",
}
CMAKE = """cmake_minimum_required(VERSION 3.10)
project(calc C)
option(CALC_EXTRAS "" OFF)
enable_testing()
add_executable(add tests/add.c calc.c)
add_test(NAME add COMMAND add)
if(CALC_EXTRAS)
    add_executable(one tests/one.c calc.c)
    add_test(NAME one COMMAND one)
endif()
"""
MESON = {
    "meson_options.txt": "option('tests', type: 'boolean', value: false)\n",
    "meson.build": "project('calc', 'c')\nif get_option('tests')\n  foreach name : ['add', 'one']\n"
    "    test(name, executable(name, f'tests/@name@.c', 'calc.c'))\n  endforeach\nendif\n",
}


@pytest.mark.parametrize(
    "build",
    [
        pytest.param({"CMakeLists.txt": CMAKE}, marks=pytest.mark.needs("cmake"), id="cmake"),
        pytest.param(MESON, marks=pytest.mark.needs("meson"), id="meson"),
    ],
)
async def test_the_real_c_tests_run_and_not_the_demo_target(tmp_path, build):
    fix = "sed -i 's/a - b/a + b/' calc.c"
    contestants = {"fix": fix, "wrong": f"{fix}; sed -i 's/return 1/return 2/' calc.c"}

    result = await run_arena(make_repo(tmp_path / "p", C_PROJECT | build), contestants, config=PLAIN)

    assert verdicts(result) == {"fix": "pass", "wrong": "fail"}
    (check,) = by_name(result)["wrong"].checks
    assert [name[-3:] for name in (*check.fixed, *check.broke)] == ["add", "one"]


@pytest.mark.needs("cmake")
async def test_a_new_c_test_is_run_on_the_base_and_on_rivals_with_the_lines_that_register_it(tmp_path):
    def fixing(name, body, total):
        test = f"int add(int, int); int main(void) {{ return add({total}) != 4; }}"
        lines = f"add_executable({name}_test tests/{name}.c calc.c)\\nadd_test({name} {name}_test)\\n"
        adding = f"echo '{test}' >tests/{name}.c; printf '{lines}' >>CMakeLists.txt"
        return f"sed -i 's/a - b/{body}/' calc.c; {adding}"

    cmake = CMAKE.replace("add_test(NAME add COMMAND add)", "")
    repo = make_repo(tmp_path / "p", C_PROJECT | {"CMakeLists.txt": cmake})
    contestants = {"double": fixing("twos", "a + a", "2, 2"), "sum": fixing("odd", "a + b", "1, 3")}
    contestants["build"] = "sed -i 's/a - b/b + a/' calc.c; echo 'add_library(more calc.c)' >>CMakeLists.txt"

    result = await run_arena(repo, contestants, config=PLAIN)

    assert [(each.id, each.evidence) for each in result.contestants] == [
        ("sum/x", "tested"),
        ("double/x", "tested"),
        ("build/x", "no_regression"),
    ]
    assert [cross.passed for cross in by_name(result)["double"].cross_tests] == [False]
    assert by_name(result)["build"].cross_tests == []


@pytest.mark.needs("cmake")
async def test_fetch_content_uses_what_the_users_own_build_has_downloaded(tmp_path):
    framework = make_repo(
        tmp_path / "unit", {"CMakeLists.txt": "add_custom_target(unit)\nadd_test(fetched true)"}
    )
    fetch = f"FetchContent_Declare(Unit GIT_REPOSITORY {framework} GIT_TAG HEAD)"
    fetch += "\nFetchContent_MakeAvailable(Unit)"
    own = "add_test(own true)\nget_target_property(name unit NAME)\n"
    start = "cmake_minimum_required(VERSION 3.14)\nproject(a NONE)\nenable_testing()\ninclude(FetchContent)"
    files = {
        ".gitignore": "build\n",
        "CMakeLists.txt": f"{start}\n{fetch}\n{own}",
    }
    repo = make_repo(tmp_path / "p", files)

    async with open_arena_runtime(repo, write_config(tmp_path, {})) as runtime:
        before = await runtime.check()
        await trio.run_process(["cmake", "-B", "build/debug"], cwd=repo, capture_stdout=True)
        result = await runtime.check()

    assert (before.status, "Run `cmake -B build` once" in before.message) == ("checks_unavailable", True)
    assert (result.status, result.checks[0].tests_run) == ("ok", 2)


@pytest.mark.needs("go")
@pytest.mark.parametrize(("mechanism", "workspace"), [("bubblewrap", False), ("landlock", True)])
async def test_a_nested_go_module_is_tested_with_its_replacement_beside_the_checkout(
    tmp_path, monkeypatch, mechanism, workspace
):
    monkeypatch.setattr(mechanisms, "_strongest", await real_mechanism(mechanism))
    write(
        tmp_path / "lib", {"go.mod": "module x.test/lib\n", "l.go": "package lib\nconst N = 1\n", ".env": ""}
    )
    files = {
        "go.mod": "module a\ngo 1.19\n",
        "a.go": "package a\n",
        "sub/go.mod": "module sub\ngo 1.19\nrequire x.test/lib v0.0.0\nreplace x.test/lib => ../../lib\n",
        "sub/s.go": 'package sub\nimport "x.test/lib"\nfunc One() int { return lib.N }\n',
        "sub/s_test.go": 'package sub\nimport "testing"\n'
        "func TestOne(t *testing.T) { if One() != 1 { t.Fail() } }\n",
    }
    repo = make_repo(
        tmp_path / "p", files | ({"go.work": "go 1.19\nuse .\nuse ./sub\n"} if workspace else {})
    )
    contestants = {
        "fine": f"! cat {tmp_path}/lib/.env && echo 'const A = 1' >> a.go",
        "breaks": "sed -i 's/lib.N/lib.N + 1/' sub/s.go",
    }

    result = await run_arena(repo, contestants, config=PLAIN)

    assert verdicts(result) == {"fine": "pass", "breaks": "fail"}
    assert [name for check in by_name(result)["breaks"].checks for name in check.broke] == ["sub.TestOne"]


@pytest.mark.needs("go")
async def test_a_nested_module_whose_dependencies_were_never_downloaded_is_named(tmp_path):
    files = {
        "sub/go.mod": "module sub\ngo 1.19\nrequire x.test/lib v1.0.0\n",
        "sub/go.sum": "".join(f"x.test/lib v1.0.0{part} h1:{'A' * 43}=\n" for part in ("", "/go.mod")),
        "sub/s_test.go": 'package sub\nimport _ "x.test/lib"\n',
    }
    await real_mechanism("bubblewrap")

    async with open_arena_runtime(make_repo(tmp_path / "p", files), write_config(tmp_path, {})) as runtime:
        result = await runtime.check()

    assert result.status == "checks_unavailable"
    assert "Run `cd ./sub && go mod download` once." in result.message


@pytest.mark.needs("node_tools")
@pytest.mark.parametrize("manager", ["bun", "pnpm", "yarn"])
async def test_each_package_of_a_workspace_reports_its_tests(tmp_path, monkeypatch, manager):
    monkeypatch.setenv("PATH", f"{NODE_TOOLS}:{os.environ['PATH']}")
    runner, module = ("bun test", "bun:test") if manager == "bun" else ("node --test", "node:test")
    files = {
        ".gitignore": "node_modules\n.pnp.*\n.yarn\n",
        "package.json": '{"private": true, "workspaces": ["p/*"]}',
        "p/lib/package.json": '{"name": "lib", "version": "1.0.0"}',
        "p/lib/index.js": "exports.add = (a, b) => a - b\n",
    }
    for name in "ab":
        manifest = {"name": name, "scripts": {"test": runner}, "dependencies": {"lib": "workspace:*"}}
        files[f"p/{name}/package.json"] = json.dumps(manifest)
        body = "require('assert').equal(require('lib').add(2, 3), 5)"
        files[f"p/{name}/a.test.js"] = f"require('{module}').test('{name} adds', () => {body})\n"
    if manager == "pnpm":
        files["pnpm-workspace.yaml"] = "packages: ['p/*']\n"
    repo = make_repo(tmp_path / "project", files)
    subprocess.run([manager, "install"], cwd=repo, check=True, capture_output=True)  # noqa: ASYNC221
    # The pinned version is not the installed one, and must not be downloaded.
    pinned = {"private": True, "workspaces": ["p/*"], "packageManager": "pnpm@11.0.0"}
    commit(repo, {"package.json": json.dumps(pinned)} if manager == "pnpm" else {})
    contestants = {"fix": "sed -i 's/a - b/a + b/' p/lib/index.js", "wrong": "sed -i s/-/*/ p/lib/index.js"}

    result = await run_arena(repo, contestants, config=PLAIN)

    assert verdicts(result) == {"fix": "pass", "wrong": "fail"}
    fixed = [name for check in by_name(result)["fix"].checks for name in check.fixed]
    assert sorted(name[-6:] for name in fixed) == ["a adds", "b adds"]


@pytest.mark.needs("node_tools")
async def test_a_pnpm_package_that_fails_on_the_base_does_not_hide_the_later_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{NODE_TOOLS}:{os.environ['PATH']}")
    files = {
        "package.json": '{"private": true, "scripts": {"test": "pnpm --color -r run test"}}',
        "pnpm-workspace.yaml": "packages: ['p/*']\n",
        "pnpm-lock.yaml": "",
    }
    for name, value in (("a", 0), ("b", 1)):
        files[f"p/{name}/package.json"] = json.dumps({"name": name, "scripts": {"test": "node --test"}})
        files[f"p/{name}/index.js"] = f"module.exports = {value}\n"
        body = "require('assert').ok(require('./index.js'))"
        files[f"p/{name}/a.test.js"] = f"require('node:test').test('{name} is set', () => {body})\n"
    contestants = {"harmless": "sed -i s/1/2/ p/b/index.js", "breaks": "sed -i s/1/0/ p/b/index.js"}

    result = await run_arena(
        make_repo(tmp_path / "project", files), contestants, config=PLAIN, allow_known_failures=True
    )

    assert verdicts(result) == {"harmless": "pass", "breaks": "fail"}
