"""Checks find the tools that the user's own shell would, and still run the contestant's code."""

import subprocess
import sys
import sysconfig

import pytest

from moot_sandbox.check_records import TimeLimit
from moot_sandbox.checks.detection import given_checks
from moot_sandbox.checks.running import run_check
from moot_sandbox.confinement.policy import Isolation
from moot_sandbox.ecosystems.python import PYTEST
from moot_sandbox.workspace.project import named_programs
from support.repos import make_repo, write
from support.sandboxes import MECHANISMS
from support.workspaces import make_workspaces, shell, succeeds, work

SITE_PACKAGES = f"lib/python{sysconfig.get_python_version()}/site-packages"
PROJECT = {"src/calc/__init__.py": "WHOSE = 'primary'\n", ".gitignore": ".venv\n"}
EDIT = "echo \"WHOSE = 'contestant'\" > src/calc/__init__.py"
IS_THE_CONTESTANTS = "-c 'import calc; assert calc.WHOSE == \"contestant\"'"


def environment(folder, packages=None):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    write(folder / SITE_PACKAGES, packages or {})
    return folder


async def check_edit(workspaces, spec):
    snapshot = await work(workspaces, EDIT)
    async with workspaces.throwaway(snapshot.commit) as workspace:
        return await run_check(
            spec, workspace.sandbox, TimeLimit(total_ms=60_000), workspace.localised(spec.command)
        )


@pytest.mark.parametrize("named_in", ["command", "Makefile"])
@pytest.mark.needs("make")
async def test_a_python_named_by_its_path_runs_the_contestants_code_and_not_its_own_copy(tmp_path, named_in):
    outside = environment(tmp_path / "outside", {"calc/__init__.py": "WHOSE = 'installed'\n"})
    recipe = f"{outside}/bin/python {IS_THE_CONTESTANTS}"
    files, command = ({}, recipe) if named_in == "command" else ({"Makefile": f"test:\n\t{recipe}\n"}, "make")
    repo = make_repo(tmp_path / "project", PROJECT | files)
    workspaces = await make_workspaces(repo, tmp_path / "state", commands=[command])

    run = await check_edit(workspaces, given_checks([command])[0])

    assert run.status == "pass", run.output_tail


async def test_only_programs_are_shown_and_of_those_in_a_recipe_only_known_tools(tmp_path):
    write(tmp_path, {"bin/deploy": "#!/bin/sh", "bin/node": "#!/bin/sh", "my check.py": "", "token": ""})
    repo = make_repo(tmp_path / "project", {"run.sh": f"{tmp_path}/bin/deploy; {tmp_path}/bin/node"})
    commands = [f"cat {tmp_path}/token {tmp_path} {repo}/run.sh&&python3 '{tmp_path}/my check.py'", "echo '"]

    assert await named_programs(repo, commands) == [tmp_path / "my check.py", tmp_path / "bin/node"]


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_a_check_that_names_the_checkout_runs_on_the_worktree(tmp_path, mechanism):
    repo = make_repo(tmp_path / "project", PROJECT)
    spec = given_checks([f"grep contestant {repo}/src/calc/__init__.py"])[0]

    run = await check_edit(await make_workspaces(repo, tmp_path / "the state", mechanism), spec)

    assert run.status == "pass", run.output_tail


async def test_code_that_an_environment_links_to_is_there_but_no_other_folder(tmp_path, home):
    write(tmp_path, {"sibling/library.py": "", "keys/token": "", "beside.py": ""})
    write(home, {"notes.py": ""})
    repo = make_repo(tmp_path / "project", PROJECT)
    links = "\n".join(map(str, [tmp_path / "sibling", tmp_path / "keys", tmp_path, home]))
    environment(repo / ".venv", {"links.pth": links})

    async with (await make_workspaces(repo, tmp_path / "state")).seat("a/x") as workspace:
        await shell(workspace, "python3 -c 'import library'")
        for hidden in tmp_path / "keys", tmp_path / "beside.py", home / "notes.py":
            assert not await succeeds(workspace, f"test -e {hidden}")


async def test_packages_installed_for_the_user_are_there(tmp_path, home):
    write(home / ".local" / SITE_PACKAGES, {"library.py": ""})
    workspaces = await make_workspaces(make_repo(tmp_path / "project"), tmp_path / "state")

    async with workspaces.seat("a/x") as workspace:
        await shell(workspace, f"test -e $(python3 -m site --user-base)/{SITE_PACKAGES}/library.py")


@pytest.mark.parametrize(("own_environment", "status"), [(False, "pass"), (True, "unavailable")])
async def test_a_pytest_on_the_path_serves_a_project_with_no_environment(tmp_path, own_environment, status):
    repo = make_repo(tmp_path / "project", PROJECT)
    write(tmp_path, {"programs/pytest": "#!/bin/sh\ngrep -r contestant src"})
    bare = environment(repo / ".venv" if own_environment else tmp_path / "bare")
    environ = {"PATH": f"{bare}/bin:{tmp_path}/programs:/usr/bin:/bin"}

    run = await check_edit(await make_workspaces(repo, tmp_path / "state", environ=environ), PYTEST)

    assert run.status == status, run.output_tail


async def test_the_users_go_cache_is_read_and_never_written(tmp_path, home):
    write(home, {".cache/go-build/entry": "built"})
    workspaces = await make_workspaces(make_repo(tmp_path / "project", {"go.mod": ""}), tmp_path / "state")

    async with workspaces.seat("a/x") as workspace:
        assert await shell(workspace, "cat $GOCACHE/entry; echo spoilt > $GOCACHE/entry") == "built"
        assert await shell(workspace, "cat $GOCACHE/entry") == "built"


async def test_a_check_has_a_network_of_its_own_even_where_agents_have_the_hosts(tmp_path):
    repo = make_repo(tmp_path / "project", PROJECT)
    workspaces = await make_workspaces(repo, tmp_path / "state", isolation=Isolation(network=True))
    where = "readlink /proc/self/ns/net"
    async with workspaces.seat("b/x") as workspace:
        agents = await shell(workspace, where)

    run = await check_edit(workspaces, given_checks([f"{where}; false"])[0])

    assert run.output_tail.startswith("net:")
    assert run.output_tail != agents
