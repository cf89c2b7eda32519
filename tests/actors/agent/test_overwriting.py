"""`write` and `edit` never destroy what the model did not see."""

import json
from dataclasses import replace

import pytest
import trio

from moot_actors.agent.builtin import BuiltinAgent
from moot_actors.agent.history import History, as_json, history_from
from moot_actors.calls.model import ModelError
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.secrets.filter import SecretFilter
from support.agents import assign, call, results, together
from support.models import FakeModel, hang
from support.sandboxes import make_sandbox
from support.secrets import TOKEN

HIDDEN = SecretFilter().hide(TOKEN, "")
LONG = "".join(f"line {number}\n" for number in range(1, 2501)).encode()
READ, READ_REST = call("read", path="f"), call("read", path="f", offset=1001)
READ_START = call("read", path="f", limit=1000)
WRITE = call("write", path="f", content="new\n")


@pytest.fixture
async def sandbox(tmp_path):
    return await make_sandbox("bubblewrap", tmp_path)


@pytest.fixture
def file(sandbox):
    return sandbox.cwd / "f"


async def work(sandbox, *replies, history=None):
    """Return the result of the last call."""
    model = FakeModel("a/x", *replies, "Done.")
    await BuiltinAgent().work(assign(model, sandbox), history)
    return results(model)[-1]


def bash(command):
    return call("bash", command=command)


def edit(old, new, **more):
    return call("edit", path="f", old=old, new=new, **more)


REFUSED = {
    "first page": (LONG, [READ], "of its 2,500 lines. Use edit"),
    "last page": (LONG, [READ_REST], "only 1,500 of its 2,500"),
    "gap between pages": (LONG, [call("read", path="f", limit=999), READ_REST], "only 2,499 of"),
    "cut line": (b"x" * 30_000 + b"\nend\n", [READ], "too long"),
    "cut output of cat": (LONG * 2, [bash("cat f")], "not in this conversation"),
    "head": (b"a\nb\n", [bash("head -1 f")], "not in this conversation"),
    "latin-1": (b"caf\xe9\n", [READ], "not UTF-8"),
    "utf-16": ("text\n".encode("utf-16"), [READ], "not a text file"),
    "mixed line endings": (b"a\r\nb\n", [READ], "mixes LF and CRLF"),
    "dropped secret": (f"key = '{TOKEN}'\n".encode(), [READ], "drops the secret"),
    "never read, with a secret": (f"key = '{TOKEN}'\n".encode(), [], "not in this conversation"),
    "never read": (b"old\n" * 251, [], "not in this conversation"),
    "only searched": (b"old\n", [call("search", pattern="old")], "not in this conversation"),
    "only edited": (LONG, [edit("line 7\n", "line 7\n")], "not in this conversation"),
    "another file read": (b"old\n", [bash("cp f g"), call("read", path="g")], "not in this conversation"),
}


@pytest.mark.parametrize(("content", "steps", "reason"), REFUSED.values(), ids=REFUSED)
async def test_a_write_after_a_partial_or_lossy_view_is_refused(sandbox, file, content, steps, reason):
    file.write_bytes(content)
    result = await work(sandbox, *steps, WRITE)
    assert result.is_error
    assert reason in result.text
    assert file.read_bytes() == content


ALLOWED = {
    "read whole": (b"a\n\n12\tb", [READ]),
    "every page": (LONG, [READ_REST, READ_START]),
    "edit between pages": (LONG, [READ_START, edit("line 7\n", "x\ny\n"), READ_REST]),
    "other spelling of the path": (b"a\n", [call("read", path="./f")]),
    "cat": (b"a\n", [bash("cat f")]),
    "own edit": (b"a\nb\n", [READ, edit("b\n", "c\nd\n")]),
    "own write": (b"", [call("write", path="f", content="first")]),
    "read again after a change": (b"a\nb\n", [READ, bash("echo c >f"), READ]),
    "one blank line": (b"\n", [READ]),
    "unusual separators": ("a\fb\u2028c\rd\n".encode(), [READ]),
    "empty": (b"", []),
    "same text": (b"new\n", []),
}


@pytest.mark.parametrize(("content", "steps"), ALLOWED.values(), ids=ALLOWED)
async def test_a_file_that_was_seen_whole_can_be_replaced(sandbox, file, content, steps):
    file.write_bytes(content)
    result = await work(sandbox, *steps, WRITE)
    assert not result.is_error, result.text
    assert file.read_bytes() == b"new\n"


@pytest.mark.parametrize("change", ["echo more >>f", "sed -i 2d f", "sed -i s/ghp_./ghp_0/ f"])
async def test_a_file_that_changed_after_it_was_read_is_not_replaced(sandbox, file, change):
    file.write_text(f"{TOKEN}\nb\n")
    result = await work(sandbox, READ, bash(f"{change}; cp f copy"), WRITE)
    assert "changed since you read it" in result.text
    assert file.read_text() == (sandbox.cwd / "copy").read_text()


async def test_a_short_file_that_was_never_read_is_replaced_and_its_old_text_shown(sandbox, file):
    file.write_text("old\n")
    result = await work(sandbox, WRITE)
    assert (file.read_text(), result.text.endswith("its old text:\nold\n")) == ("new\n", True)


async def test_a_read_in_the_same_reply_has_not_been_seen_yet(sandbox, file):
    file.write_text("old\n" * 300)
    assert (await work(sandbox, together(READ, WRITE))).is_error


async def test_a_page_notice_is_not_written_into_the_file(sandbox, file):
    file.write_bytes(LONG)
    pasted = call("write", path="f", content="a\n[2,500 lines in all. Go on with offset 1001.]\nb\n")
    assert "page notice" in (await work(sandbox, READ_START, READ_REST, pasted)).text
    assert file.read_bytes() == LONG


async def test_a_summary_is_not_a_view_of_the_file(sandbox, file):
    file.write_text("old\n" * 300)
    result = await work(sandbox, READ, ModelError("too_large", "too long"), "I read f.", WRITE)
    assert "not in this conversation" in result.text


@pytest.mark.parametrize(("meanwhile", "afterwards"), [("old\n", "new\n"), ("mine\n", "mine\n")])
async def test_a_continued_conversation_knows_only_what_it_read(sandbox, file, meanwhile, afterwards):
    file.write_text("old\n")
    await work(sandbox, READ, history=(history := History()))
    file.write_text(meanwhile)
    await work(sandbox, WRITE, history=history_from(json.loads(as_json(history))))
    assert file.read_text() == afterwards


@pytest.mark.parametrize(("meanwhile", "afterwards"), [("old\n", "new\n"), ("other\n", "other\n")])
async def test_a_resumed_turn_knows_what_it_read_the_first_time(sandbox, file, meanwhile, afterwards):
    async def interrupt(request, on_output):
        scope.cancel()
        await hang(request, on_output)

    file.write_text("old\n")
    first = replace(assign(FakeModel("a/x", READ, interrupt), sandbox), resumable=True)
    with trio.CancelScope() as scope:
        await BuiltinAgent().work(first)
    file.write_text(meanwhile)
    again = replace(assign(FakeModel("a/x", WRITE, "Done."), sandbox), resumable=True)
    again.run.journal = first.run.journal
    await BuiltinAgent().work(again)
    assert file.read_text() == afterwards


async def test_an_edit_keeps_each_unchanged_lines_own_ending(sandbox, file):
    file.write_bytes(b"a\r\nb\nc\r\nd\ne\r\n")
    await work(sandbox, edit("a\nb\nc\nd\ne", "a\nb\nX\nY\nd\ne"))
    assert file.read_bytes() == b"a\r\nb\nX\nY\nd\ne\r\n"


@pytest.mark.parametrize("change", [edit("caf\ufffd = 1", "caf\ufffd = 2"), edit("1", "é")])
async def test_an_edit_does_not_put_utf8_into_a_file_in_another_encoding(sandbox, file, change):
    file.write_bytes(b"caf\xe9 = 1\n")
    assert "not UTF-8" in (await work(sandbox, change)).text
    assert file.read_bytes() == b"caf\xe9 = 1\n"


async def test_a_file_in_another_encoding_is_searched(sandbox, file):
    file.write_bytes(b"caf\xe9 = 1\n")
    assert (await work(sandbox, call("search", pattern="= 1"))).text == "f:1:caf\ufffd = 1"


async def test_an_edit_changes_a_secret_only_as_a_whole(sandbox, file):
    file.write_text(f"ghp = '{TOKEN}'\n")
    assert "part of a secret" in (await work(sandbox, edit("ghp", "token", everywhere=True))).text
    assert file.read_text() == f"ghp = '{TOKEN}'\n"
    await work(sandbox, edit(f"'{HIDDEN}'", "None"))
    assert file.read_text() == "ghp = None\n"


async def test_a_write_that_fails_halfway_leaves_the_old_text(sandbox, file, monkeypatch):
    run = Sandbox.run

    async def with_a_small_disk(self, argv, **options):
        return await run(self, ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", *argv], **options)

    monkeypatch.setattr(Sandbox, "run", with_a_small_disk)
    file.write_text("old\n")
    assert "cannot be written" in (await work(sandbox, edit("old", "x" * 5_000))).text
    assert file.read_text() == "old\n"
