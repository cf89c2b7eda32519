"""Every face is built from the operations' entries."""

import inspect
import json
import subprocess
import sys
import typing
from typing import Annotated

import click
import pytest
from pydantic.alias_generators import to_camel

import moot
from moot import api
from moot.errors import UsageError
from moot.faces.cli import moot as root
from moot.faces.host.submissions import read_submission, submission_model
from moot.operations import load, parameters_of
from moot.registry import OPERATIONS, offered_by
from moot.requests import REMOTE, Arguments
from moot.scripted import ScriptedProvider
from support.models import review
from support.product import write_config

RUNTIMES = [moot.Runtime, moot.BlockingRuntime, moot.AsyncioRuntime]
REQUIRED = {"council": {"question": "Safe?"}, "arena": {"task": "Fix"}, "campaign": {"tasks": ["Fix"]}}


def test_a_field_is_closed_to_remote_callers_unless_it_says_otherwise():
    class Trial(Arguments):
        plain: int = 0
        opened: Annotated[int, REMOTE] = 0

    seen = {
        caller: [each.name for each in parameters_of(Trial, caller)] for caller in ("cli", "python", "remote")
    }
    assert seen == {"cli": ["plain", "opened"], "python": ["plain", "opened"], "remote": ["opened"]}


@pytest.mark.parametrize("channel", ["body", "mcp"])
@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("council", "evidence", {}),
        ("council", "fail_on", "majority"),
        ("council", "max_context", 10**9),
        ("arena", "sandbox", "full-access"),
        ("campaign", "verify", ["true"]),
        ("campaign", "allow_check_changes", True),
        ("campaign", "require_fix", False),
        ("campaign", "tasks", "/etc/hostname"),
        ("campaign", "tasks", [{"task": "Fix", "verify": ["true"]}]),
        ("campaign", "tasks", [{"task": "Fix", "allowKnownFailures": True}]),
        ("check", "verify", ["true"]),
        ("clean", "force", True),
        ("clean", "branches", True),
    ],
)
def test_a_remote_caller_cannot_set_what_is_for_the_user_alone(name, field, value, channel):
    allowed = dict(REQUIRED.get(name, {}))
    if load(name).starts_run and channel == "body":
        allowed["tool"] = name
    read_submission(name, allowed, channel)
    with pytest.raises(UsageError, match=f"^{to_camel(field)}"):
        read_submission(name, {**allowed, to_camel(field): value}, channel)


@pytest.mark.parametrize("name", offered_by("mcp"))
def test_http_and_mcp_take_the_same_arguments(name):
    http, mcp = (set(submission_model(name, channel).model_fields) for channel in ("body", "mcp"))
    assert http - {"tool"} == mcp - {"run_id"}


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_option_has_help(name):
    callers = ("cli", "python", "remote")
    assert [each.name for caller in callers for each in load(name).parameters(caller) if not each.help] == []
    if name in offered_by("cli"):
        command = root.get_command(click.Context(root), name)
        assert load(name).help.split()[0] in command.get_help(click.Context(command))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_method_has_its_requests_signature(runtime):
    parameters = inspect.signature(runtime.apply).parameters
    assert list(parameters) == ["self", "run_id", "contestant", "commit", "verify"]
    assert parameters["commit"].kind is inspect.Parameter.KEYWORD_ONLY
    hints = typing.get_type_hints(runtime.arena)
    assert (hints["repair_rounds"], hints["return"]) == (int | None, moot.ArenaResult)
    assert inspect.iscoroutinefunction(runtime.arena) == (runtime is not moot.BlockingRuntime)


BY_COMMAND = """
from moot.faces.cli import moot
moot(["council", "Safe?", "--yes", "--config", "moot.json"], standalone_mode=False)
import moot.reports.terminal
"""
FROM_PYTHON = """
import moot
with moot.open_blocking_runtime("moot.json", approve=moot.approve_all) as runtime:
    print(moot.render(runtime.council("Safe?")))
"""


def test_the_names_that_are_imported_lazily_are_the_public_ones():
    assert moot.__all__ == sorted(api.__all__)
    assert all(getattr(moot, name) is getattr(api, name) for name in api.__all__)


@pytest.mark.parametrize("program", [BY_COMMAND, FROM_PYTHON], ids=["command", "python"])
def test_a_council_imports_no_other_mode(tmp_path, program):
    program += "import json, sys; print(json.dumps(list(sys.modules)))"
    with ScriptedProvider(lambda request: review()) as server:
        write_config(tmp_path / "moot.json", server)
        done = subprocess.run(
            [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
        )
    assert "3 of 3 members answered" in done.stdout
    own = [name for name in json.loads(done.stdout.splitlines()[-1]) if name.startswith("moot")]
    others = {name for name in own if any(mode in name for mode in ("arena", "campaign", "agent", "fan_out"))}
    # The config's schema has the keys of `modes.arena`, which are declared with the arena's policy.
    assert others == {"moot_actors.arena", "moot_actors.arena.policy"}
    assert [name for name in own if name.startswith("moot.operations.")] == ["moot.operations.council"]


def test_on_windows_a_command_advises_wsl_before_it_imports_what_windows_lacks():
    program = """
import sys, click
sys.modules.update(dict.fromkeys(["fcntl", "termios", "pwd", "resource"]))
sys.platform = "win32"
from moot.faces.cli import main
main()
"""
    done = subprocess.run([sys.executable, "-c", program, "council", "Safe?"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "WSL 2" in done.stderr) == (1, 1, True)
