import os
import sys
from dataclasses import replace

import pytest

from moot_actors.agent.builtin import BuiltinAgent
from moot_actors.agent.files import MAX_FILE_BYTES
from support.agents import assign, call, results, together
from support.models import FakeModel
from support.sandboxes import CONFINING, make_sandbox


@pytest.fixture
async def sandbox(tmp_path):
    return await make_sandbox("bubblewrap", tmp_path)


async def use(sandbox, *calls):
    model = FakeModel("a/x", together(*calls), "Done.")
    await BuiltinAgent().work(assign(model, sandbox))
    return results(model)


async def test_files_are_written_read_searched_edited_and_run(sandbox):
    path = "-odd dir/$(it's).sh"
    answers = await use(
        sandbox,
        call("write", path=path, content="echo one\necho two\n"),
        call("edit", path=path, old="two", new=r"'\1 π'"),
        call("read", path=path),
        call("search", pattern="o(n|x)e", glob="**/*.sh"),
        call("search", pattern="absent"),
        call("bash", command="sh ./-odd*/*; echo bad >&2; exit 3"),
    )
    assert [answer.text for answer in answers[2:5]] == [
        "1\techo one\n2\techo '\\1 π'\n",
        f"{path}:1:echo one",
        "[No line matches.]",
    ]
    assert answers[5].text.endswith("π\nbad\n\n[Exit code 3.]")
    assert [answer.is_error for answer in answers] == [False] * 5 + [True]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\nc", b"\xef\xbb\xbfa\r\nx\r\nb\r\nc"),
        (b"caf\xe9\r\nz\r\na\nb\n", b"caf\xe9\r\nz\r\na\nx\nb\n"),
    ],
)
async def test_an_edit_keeps_the_bytes_that_it_does_not_touch(sandbox, before, after):
    file = sandbox.cwd / "f"
    file.write_bytes(before)
    file.chmod(0o755)
    await use(sandbox, call("edit", path="f", old="a\nb", new="a\nx\nb"))
    assert file.read_bytes() == after
    assert file.stat().st_mode & 0o777 == 0o755


async def test_crlf_and_a_bom_are_hidden_from_the_model_and_survive_a_rewrite(sandbox):
    file = sandbox.cwd / "f"
    file.write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    model = FakeModel("a/x", call("read", path="f"), call("write", path="f", content="c\nd\n"), "Done.")
    await BuiltinAgent().work(assign(model, sandbox))
    read, _ = results(model)
    assert read.text == "1\ta\n2\tb\n"
    assert file.read_bytes() == b"\xef\xbb\xbfc\r\nd\r\n"


async def test_reading_a_folder_lists_it(sandbox):
    (sandbox.cwd / "src/deep").mkdir(parents=True)
    (sandbox.cwd / "src/.hidden").touch()
    [listing] = await use(sandbox, call("read", path="src"))
    assert listing.text == ".hidden\ndeep/"


async def test_project_rules_that_do_not_fit_keep_their_end_and_the_user_is_told(sandbox):
    (sandbox.cwd / "AGENTS.md").write_text("Be brief.\n" * 5_000 + "Never touch the schema.")
    assignment = assign(model := FakeModel("a/x", "Done."), sandbox)
    await BuiltinAgent().work(assignment)
    assert model.requests[0].system.endswith("Never touch the schema.")
    assert "AGENTS.md is over 24,000 characters" in assignment.run.notes[0]


async def test_a_long_file_is_read_in_pages_without_a_gap(sandbox):
    (sandbox.cwd / "f").write_text("".join(f"{'x' * 90} {n}\n" for n in range(1, 401)))
    [first] = await use(sandbox, call("read", path="f"))
    *rows, more = first.text.split("\n")
    assert more == f"[400 lines in all. Go on with offset {len(rows) + 1}.]"
    [second] = await use(sandbox, call("read", path="f", offset=len(rows) + 1))
    assert [int(row.split()[-1]) for row in rows + second.text.splitlines()] == list(range(1, 401))


async def test_what_cannot_be_done_is_explained_and_changes_nothing(sandbox):
    (sandbox.cwd / "twice").write_text("a a")
    (sandbox.cwd / "binary").write_bytes(b"\0")
    (sandbox.cwd / "huge").write_bytes(b"a" * (MAX_FILE_BYTES + 1))
    os.mkfifo(sandbox.cwd / "pipe")
    expected = [
        (call("edit", path="twice", old="a", new="b"), "2 times"),
        (call("edit", path="twice", old="z", new="b"), "is not in twice"),
        (call("read", path="absent"), "no file absent"),
        (call("read", path="binary"), "not a text file"),
        (call("edit", path="huge", old="a", new="b", everywhere=True), "over 8 MB"),
        (call("write", path="pipe", content=""), "not a regular file"),
        (call("search", pattern="a("), "grep:"),
        (call("bash", command="echo \0"), "NUL"),
        (call("bash", command="#" * 200_000), "Put long text in a file"),
        (call("bash", command="sleep 100", timeoutSeconds=1), "time limit of 1 s"),
    ]
    answers = await use(sandbox, *(asked for asked, _ in expected))
    for answer, (_, cause) in zip(answers, expected, strict=True):
        assert answer.is_error
        assert cause in answer.text
    assert (sandbox.cwd / "twice").read_text() == "a a"


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_links_and_absolute_paths_do_not_lead_out(mechanism, tmp_path):
    sandbox = await make_sandbox(mechanism, tmp_path)
    outside = tmp_path / "outside"
    outside.write_text("private")
    (sandbox.cwd / "link").symlink_to(outside)
    answers = await use(
        sandbox,
        call("read", path="link"),
        call("read", path=str(outside)),
        call("search", pattern="priv", path=".."),
        call("edit", path="../outside", old="priv", new="x"),
        call("write", path="link", content="x"),
    )
    assert not any("private" in answer.text for answer in answers)
    assert outside.read_text() == "private"


async def test_a_memory_limit_that_ends_a_command_is_named_to_the_model_and_the_user(sandbox):
    hog = f"{sys.executable} -c 'import time; held = b\"x\" * (200 << 20); time.sleep(100)'"
    model = FakeModel("a/x", call("bash", command=hog), "Done.")
    assignment = assign(model, replace(sandbox, memory_mb=64))
    await BuiltinAgent().work(assignment)
    assert "memory limit of 64 MB" in results(model)[0].text
    assert "isolation.memoryMb" in assignment.run.notes[0]
