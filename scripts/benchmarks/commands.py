"""The CPU time of the commands that work on a finished campaign, through each interface and at two sizes."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx
import psutil

import moot
from benchmarks.harness import MOOT, ROOT, Project, Table, http_providers, project, require, timed
from moot.scripted import Answer, Call, Request, ScriptedProvider
from moot.scripted.script import Action, Json

SIZES = (3, 30)
BRANCH = "night"
COMMANDS = ("show", "ledger", "accept", "drop", "rebase", "campaign", "publish")

_GIT = "git -c user.name=bench -c user.email=bench@example.invalid -c gc.auto=0"
_CHECK = 'for test in tests/*; do . "./$test" || exit; done'
_TOKEN = "dummy-token"

Perform = Callable[..., tuple[Any, float]]
"""Runs a command with these arguments. Returns its result as JSON data, and its CPU seconds."""


def _models(request: Request) -> Action | Json:
    """Each task adds a file and its test. The examiner is unsure of the one that is to be held."""
    if "examination" in (request.schema_name, *request.tools):
        ruling = "unsure" if "for review" in request.text else "right"
        return {"ruling": ruling, "reason": "It was read."}
    if request.messages[-1].role == "tool":
        return Answer("Done.")
    part = re.findall(r"Add part (\d+)", request.text)[0]
    command = f"echo done >> part_{part}.txt; echo 'grep -q done part_{part}.txt' > tests/test_{part}.sh"
    return Answer(tool_calls=[Call("bash", {"command": command})])


def _task_file(within: Project) -> Path:
    return within.folder.with_name("tasks.md")


@contextmanager
def _command_line(within: Project) -> Iterator[Perform]:
    def perform(command: str, *arguments: str) -> tuple[Any, float]:
        if command == "campaign":
            arguments = (str(_task_file(within)), "--branch", BRANCH)
        approval = ["--yes"] if command in ("campaign", "publish") else []
        done = timed([MOOT, command, *arguments, *approval, "--format", "json"], within)
        return json.loads(done.output), done.cpu

    yield perform


@contextmanager
def _python(within: Project) -> Iterator[Perform]:
    def perform(command: str, *arguments: str) -> tuple[Any, float]:
        before = sum(os.times()[:4])
        if command == "campaign":
            result = runtime.campaign(_task_file(within), branch=BRANCH)
        else:
            result = getattr(runtime, command)(*arguments)
        return result.model_dump(mode="json", by_alias=True), sum(os.times()[:4]) - before

    config = within.environ["MOOT_CONFIG"]
    with moot.open_blocking_runtime(
        config, project=within.folder, approve=moot.approve_all, environ=within.environ
    ) as runtime:
        yield perform


@contextmanager
def _http(within: Project) -> Iterator[Perform]:
    def request(command: str, run_id: str = "", task: str = "") -> httpx.Response:
        if command == "campaign":
            body = {"tool": "campaign", "markdown": _task_file(within).read_text(), "branch": BRANCH}
            run_id = client.post("/v1/runs", json=body).raise_for_status().json()["runId"]
            return client.get(f"/v1/runs/{run_id}", params={"waitSeconds": 300})
        if command == "show":
            return client.get(f"/v1/runs/{run_id}")
        if command == "ledger":
            return client.get("/v1/ledger")
        return client.post(f"/v1/runs/{run_id}/{command}", json={"task": task} if task else {})

    def perform(command: str, *arguments: str) -> tuple[Any, float]:
        before = sum(server.cpu_times()[:4])
        result = request(command, *arguments).raise_for_status().json()
        return result, sum(server.cpu_times()[:4]) - before

    with psutil.Popen(
        [MOOT, "serve", "--port", "0", "--yes"],
        cwd=within.folder,
        env={**within.environ, "MOOT_TOKEN": _TOKEN},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as server:
        try:
            url, headers = server.stdout.readline().split()[-1], {"Authorization": f"Bearer {_TOKEN}"}
            with httpx.Client(base_url=url, headers=headers, timeout=900) as client:
                client.get("/healthz").raise_for_status()
                yield perform
        finally:
            server.terminate()


_INTERFACES: dict[str, Callable[[Project], AbstractContextManager[Perform]]] = {
    "Command line": _command_line,
    "Python": _python,
    "HTTP": _http,
}


def _with_github(within: Project) -> Project:
    """Give it a bare remote, and the tests' stand-in for `gh`."""
    home = within.folder.parent
    remote, state, program = home / "remote.git", home / "github.json", home / "bin/gh"
    timed(["sh", "-ec", f"git clone -q --bare . {remote}; git remote add origin {remote}"], within)
    state.write_text(json.dumps({"logged_in": True, "pulls": [], "remotes": {"o": str(remote)}}))
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "{ROOT}/tests/support/gh.py" "$@"\n')
    program.chmod(0o755)
    more = {"PATH": f"{program.parent}:{within.environ['PATH']}", "GH_STAND_IN": str(state)}
    return replace(within, environ={**within.environ, **more})


def _morning(within: Project, perform: Perform, run_id: str, tasks: int) -> dict[str, float]:
    """Accept the last task, drop the first, rebase on a new commit, and have the first done again."""
    cpu = {}
    shown, cpu["show"] = perform("show", run_id)
    require([task["status"] for task in shown["tasks"]] == [*["landed"] * (tasks - 1), "held"], str(shown))
    ledger, cpu["ledger"] = perform("ledger")
    require(ledger["arenas"] == tasks, str(ledger))
    timed(["sh", "-ec", f"echo new > new.txt; git add .; {_GIT} commit -qm 'Move on'"], within)
    for command, *task in (("accept", str(tasks)), ("drop", "1"), ("rebase",)):
        change, cpu[command] = perform(command, run_id, *task)
        require(change["status"] == "ok", str(change))
    continued, cpu["campaign"] = perform("campaign")
    require(continued["status"] == "ok", str(continued))
    commits = timed(["git", "rev-list", "--count", f"{BRANCH}...main"], within).output
    require(int(commits) == tasks, f"the branch differs from main by {commits} commits")
    return cpu


def _measure_size(tasks: int) -> dict[str, dict[str, float]]:
    """Return the CPU seconds by interface and command."""
    arena = {"enabled": True, "adaptive": True, "verify": [_CHECK]}
    with (
        ScriptedProvider(_models, record=False) as provider,
        project(http_providers(provider.base_url()), arena=arena) as within,
    ):
        start = (
            f"mkdir tests; echo true > tests/test_0.sh; git init -qb main; git add .; {_GIT} commit -qm base"
        )
        timed(["sh", "-ec", start], within)
        state = {"MOOT_STATE_DIR": str(within.folder.with_name("state"))}
        within = _with_github(replace(within, environ={**within.environ, **state}))
        titles = [*(f"Add part {number}" for number in range(1, tasks)), f"Add part {tasks} for review"]
        _task_file(within).write_text("".join(f"- {title}\n" for title in titles))
        with _python(within) as perform:
            run_id = perform("campaign")[0]["runId"]

        # Each interface starts from a copy of the same repository and state.
        home, cpu = within.folder.parent, {}
        with project({}) as spare:
            shutil.copytree(home, spare.folder, symlinks=True, dirs_exist_ok=True)
            for name, interface in _INTERFACES.items():
                shutil.rmtree(home)
                shutil.copytree(spare.folder, home, symlinks=True)
                with interface(within) as perform:
                    cpu[name] = _morning(within, perform, run_id, tasks)
                    if interface is _command_line:
                        published, cpu[name]["publish"] = perform("publish", "last")
                        require(len(published["pullRequests"][0]["tasks"]) == tasks, str(published))
                print(f"{tasks} tasks, {name}: {cpu[name]}", file=sys.stderr)
        return cpu


def measure() -> Table:
    by_size = [_measure_size(tasks) for tasks in SIZES]
    columns = [
        (name, tasks, cpu[name]) for name in _INTERFACES for tasks, cpu in zip(SIZES, by_size, strict=True)
    ]
    rows = [
        [f"`{command}`", *(f"{cpu[command]:.2f} s" if command in cpu else "" for _, _, cpu in columns)]
        for command in COMMANDS
    ]
    return Table(["", *(f"{name}, {tasks}" for name, tasks, _ in columns)], rows)
