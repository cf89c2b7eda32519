"""The `command` provider, as a council member and as a contestant."""

import json
import os
import socket
import sys
import uuid

import pytest
import trio

from moot.providers.program_connection import program_member
from moot_actors.calls.model import ModelError, ToolSpec
from moot_sandbox.confinement import mechanisms
from moot_sandbox.confinement.policy import Isolation
from moot_sandbox.errors import SandboxUnavailable
from moot_sandbox.secrets.known import KnownSecrets
from support.programs import ask, assign, environ_with, write_program
from support.sandboxes import CONFINING, MECHANISMS, make_sandbox, processes_with, until

KEY = "dummy-key-0123456789"


@pytest.fixture
def command(tmp_path):
    def make(script, **settings):
        program = write_program(tmp_path / "tools/my-agent", script)
        environ = environ_with(AGENT_KEY=KEY, OTHER_KEY="dummy-other", REGION="far-north")
        return program_member(
            "mine", "big", kind="command", command=[str(program)], environ=environ, **settings
        )

    return make


async def test_the_prompt_arrives_whole_on_standard_input(command):
    text = "naïve 日本語\n" * 50_000 + "end"
    reply = await ask(command('echo "$MOOT_MODEL $#"; cat'), text)
    assert reply.text == f"big 0\nReview.\n\n{text}"


async def test_moots_own_standard_input_is_left_alone(command):
    reading, writing = os.pipe()
    os.write(writing, b"for Moot")
    os.close(writing)
    original = os.dup(0)
    os.dup2(reading, 0)
    try:
        reply = await ask(command("cat; cat"))
        left = os.read(0, 100)
    finally:
        os.dup2(original, 0)
        os.close(original)
        os.close(reading)
    assert (reply.text, left) == ("Review.\n\nIs it safe?", b"for Moot")


async def test_a_member_starts_in_an_empty_folder_that_is_then_removed(command):
    reply = await ask(command("ls -A; pwd; touch litter"))
    assert "\n" not in reply.text
    assert not os.path.exists(reply.text)  # noqa: PTH110


async def test_it_sees_only_the_variables_and_folders_that_it_was_given(command, home):
    (home / "shown").write_text("shown\n")
    (home / "private").write_text("private\n")
    script = f'echo "$REGION|$OTHER_KEY"; cat {home}/shown {home}/private; echo x > {home}/shown; true'
    reply = await ask(command(script, env=["REGION", "NOT_SET"], mounts=["~/shown"]))
    assert reply.text.split() == ["far-north|", "shown"]
    assert (home / "shown").read_text() == "shown\n"


async def test_a_script_named_as_an_argument_runs_with_its_interpreter(tmp_path):
    script = tmp_path / "agent.py"
    script.write_text("import json, trio; print(json.dumps({'overall': 'fine'}))")
    program = program_member(
        "p", "m", kind="command", command=[sys.executable, str(script)], environ=os.environ
    )
    assert json.loads((await ask(program)).text) == {"overall": "fine"}


async def test_a_member_still_answers_where_no_sandbox_starts(command, monkeypatch):
    async def unavailable(mode):
        raise SandboxUnavailable("none here")

    monkeypatch.setattr(mechanisms, "choose_mechanism", unavailable)
    assert (await ask(command('echo "fine$OTHER_KEY"'))).text == "fine"


async def test_a_failure_gives_the_cause_and_no_credential(command):
    with pytest.raises(ModelError) as raised:
        await ask(command('echo half; echo "bad key $AGENT_KEY" >&2; exit 3', env=["AGENT_KEY"]))
    assert (raised.value.kind, str(raised.value)) == (
        "failed",
        "my-agent exited with code 3: bad key [hidden]",
    )


async def test_a_reply_holds_no_credential(command):
    assert (await ask(command('echo "it is $AGENT_KEY"', env=["AGENT_KEY"]))).text == "it is [hidden]"


def test_a_vendors_key_is_hidden_whatever_its_variable_is_called():
    variables = {"GH_PAT": f"ghp_{KEY}", "REGION": "somewhere-far-to-the-north"}
    assert (
        KnownSecrets.among(variables).hide(" ".join(variables.values()))
        == "[hidden] somewhere-far-to-the-north"
    )


async def test_a_byte_order_mark_and_stray_bytes_do_not_spoil_a_reply(command):
    assert (await ask(command(r"printf '\357\273\277{\377}\r\n'"))).text == "{\ufffd}"


@pytest.mark.parametrize(("script", "limit"), [("yes", "output limit"), ("tail /dev/zero", "memory limit")])
async def test_a_limit_that_ends_it_is_named(command, script, limit):
    with pytest.raises(ModelError, match=f"my-agent was stopped: it exceeded the {limit}"):
        await ask(command(script, isolation=Isolation(memory_mb=50)))


async def test_a_missing_program_is_named_with_the_remedy():
    program = program_member("mine", "m", kind="command", command=["no-such-agent"], environ=os.environ)
    assert program.problem() == (
        "no-such-agent is not a program on PATH. Install it, or correct provider.mine.command."
    )
    with pytest.raises(ModelError, match="no-such-agent is not a program"):
        await ask(program)


async def test_it_cannot_be_offered_tools(command):
    with pytest.raises(ModelError, match="cannot call"):
        await ask(command("true"), tools=(ToolSpec("bash", "", {}),))


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_a_contestant_edits_its_workspace_and_is_metered(command, tmp_path, mechanism):
    program = command("cat > task.txt; echo Done.")
    assignment = assign(program, await make_sandbox(mechanism, tmp_path))
    assert await program.work(assignment) == "Done."
    assert (tmp_path / "work/task.txt").read_text() == "Fix it."
    assert [(entry.role, entry.text) for entry in assignment.transcript] == [
        ("user", "Fix it."),
        ("assistant", "Done."),
    ]
    [generation] = assignment.run.meter.generations
    assert (generation.began, generation.reply.text) == (True, "Done.")


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_a_contestant_reaches_its_api_and_cannot_change_its_program(command, tmp_path, mechanism):
    with socket.create_server(("127.0.0.1", 0)) as api:
        port = api.getsockname()[1]
        program = command(
            f'bash -c ": </dev/tcp/127.0.0.1/{port}" && echo reached; echo x >> "$0" || echo kept'
        )
        said = await program.work(assign(program, await make_sandbox(mechanism, tmp_path)))
    assert said.split() == ["reached", "kept"]


async def test_a_cancelled_contestant_leaves_its_words_and_no_process(command, tmp_path):
    seconds = f"200.{uuid.uuid4().int % 10**12}"
    # More than a pipe holds, so the first words have been read by the time it sleeps.
    program = command(f"echo So far; seq 50000; sleep {seconds}")
    assignment = assign(program, await make_sandbox("bubblewrap", tmp_path))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(program.work, assignment)
        await until(lambda: processes_with(seconds))
        nursery.cancel_scope.cancel()
    assert processes_with(seconds) == []
    assert assignment.transcript[-1].text.startswith("So far\n1\n")
    assert len(assignment.transcript[-1].text) < 5_000


async def test_an_effort_that_cannot_be_passed_on_is_disclosed(command):
    program = command("echo fine")
    assert (await ask(program)).caveat is None
    assert "has no effort setting" in (await ask(program, effort="deep")).caveat
