import asyncio
import json
import os
import pty
import signal
import subprocess
import sys

from moot.faces.tui import dialogs
from moot.scripted.script import Answer, Call, Hang, Stall
from support.arenas import FIX, IDLE, calc_repo, write_config
from support.campaigns import Crew, adding, campaign_config, campaign_repo, subjects
from support.product import MOOT, moot_json, provider_config, run_moot
from support.terminal import open_terminal, piloted

LONG_FILE = "  indented" + "\n" * 20 + "the end"


def writes_a_file(request):
    if request.messages[-1].role == "tool":
        return "That is all."
    return Answer("I will write it.", tool_calls=[Call("write", {"path": "new.txt", "content": LONG_FILE})])


@piloted
async def test_a_reply_streams_and_escape_keeps_what_had_come(tmp_path, configure, server):
    server.script = lambda request: Stall("The first half is here, and the rest will never arrive")
    async with open_terminal(tmp_path, configure()) as terminal:
        await terminal.send("Tell me")
        await terminal.sees("The first half is here")
        await terminal.send("And another thing")
        assert (terminal.hint, terminal.draft) == (
            "A run is in progress. Wait for it, or cancel it with Esc.",
            "And another thing",
        )
        await terminal.press("escape")
        await terminal.sees("Cancelled.")
        assert "The first half is here" in terminal.text
        assert (terminal.draft, len(server.requests)) == ("And another thing", 1)


@piloted
async def test_the_agents_changes_can_be_undone(tmp_path, configure, server):
    server.script = writes_a_file
    (project := tmp_path / "project").mkdir()
    async with open_terminal(project, configure()) as terminal:
        await terminal.finish("Write it")
        assert (project / "new.txt").exists()
        await terminal.send("/undo")
        await terminal.sees("were undone")
    assert not (project / "new.txt").exists()


@piloted
async def test_a_campaign_lands_its_tasks(tmp_path, server):
    server.script = Crew()
    repo, config = campaign_repo(tmp_path), tmp_path / "campaign.json"
    config.write_text(json.dumps(campaign_config(server)))
    (tmp_path / "tasks.jsonl").write_text(json.dumps({"task": adding("one")}))
    async with open_terminal(repo, config) as terminal:
        await terminal.send(f"/campaign --branch done {tmp_path}/tasks.jsonl")
        await terminal.sees("1 of 1 task landed")
    assert subjects(repo, "done") == ["Add one"]


@piloted
async def test_the_agent_remembers_a_chat_until_a_new_one(tmp_path, configure, server):
    async with open_terminal(tmp_path, configure()) as terminal:
        await terminal.finish("My name is Rumpelstiltskin")
        await terminal.finish("Who am I?")
        assert "Rumpelstiltskin" in server.requests[-1].text
        await terminal.send("/new")
        await terminal.finish("Who am I?")
        assert "Rumpelstiltskin" not in server.requests[-1].text + terminal.text


@piloted
async def test_the_agent_reads_a_councils_report_once_unless_it_was_private(tmp_path, configure, server):
    local = {"mock": provider_config(server, "ab", local=True)}
    async with open_terminal(tmp_path, configure(provider=local)) as terminal:
        await terminal.finish("/council --local-only Is the vault safe?")
        await terminal.finish("/council Is it ready?")
        await terminal.finish("Fix the first finding")
        await terminal.finish("Go on")
    heard = server.requests[-1].text
    assert (heard.count("BEGIN REPORT"), "The lock is never released." in heard) == (1, True)
    assert "vault" not in heard


@piloted
async def test_an_agent_that_is_not_autonomous_asks_whatever_yes_says(
    tmp_path, configure, server, monkeypatch
):
    server.script = writes_a_file
    async with open_terminal(tmp_path, configure(autonomous=False), ready="asks first") as terminal:
        monkeypatch.setattr(dialogs, "QUIET_SECONDS", 600)
        await terminal.send("Write it")
        await terminal.sees("+   indented")
        await terminal.sees("↓ 9 more lines")
        await terminal.press("end")
        await terminal.until(lambda: "+ the end" in terminal.text and "more line" not in terminal.text)
        await terminal.press("y", "tab", "enter")  # As if they were meant for the prompt.
        assert isinstance(terminal.app.screen, dialogs.ApprovalDialog)
        await terminal.press("escape")
        await terminal.sees("/report for more")
        assert not (tmp_path / "new.txt").exists()

        monkeypatch.setattr(dialogs, "QUIET_SECONDS", 0)
        await terminal.send("Write it after all")
        await terminal.sees("May the agent write new.txt?")
        await terminal.press("y")
        await terminal.until(lambda: not terminal.app.chat.busy)
        assert (tmp_path / "new.txt").read_text() == LONG_FILE
        await terminal.sees("▸ write new.txt")


@piloted
async def test_ctrl_c_in_a_dialog_cancels_the_run_and_closes_it(tmp_path, configure, server):
    async with open_terminal(tmp_path, configure(), yes=False) as terminal:
        await terminal.send("/council Safe?")
        await terminal.sees("y  Start")
        await terminal.press("ctrl+c")
        await terminal.sees("Cancelled before it began.")
        await terminal.until(lambda: terminal.draft == "/council Safe?" and "y  Start" not in terminal.text)
        assert server.requests == []


@piloted
async def test_members_have_live_rows_and_escape_shows_the_partial_report(tmp_path, configure, server):
    agreeable = server.script
    server.script = lambda request: Hang() if request.model == "c" else agreeable(request)
    async with open_terminal(tmp_path, configure(models=("a", "b", "c")), size=(100, 50)) as terminal:
        await terminal.send("/council Safe?")

        def states():
            return [line.split()[2:3] for line in terminal.lines if line.startswith(" mock/")]

        await terminal.until(lambda: states() == [["ok"], ["ok"], ["running"]])
        await terminal.press("escape")
        await terminal.sees("Council review: cancelled")
        await terminal.sees("The lock is never released.")


@piloted
async def test_a_council_gets_its_evidence_and_a_long_report_opens_at_its_top(tmp_path, configure, server):
    (tmp_path / "my lock.py").write_text("lock.acquire()\n")
    async with open_terminal(tmp_path, configure()) as terminal:
        await terminal.arm("council")
        await terminal.send("--file absent.py Safe?")
        await terminal.sees("--file absent.py: No such file")
        await terminal.until(lambda: terminal.draft == "--file absent.py Safe?")
        await terminal.finish("--file 'my lock.py' Isn't it safe?")
        assert "lock.acquire()" in server.requests[0].text
        await terminal.until(lambda: "Isn't it safe?" in terminal.lines[1])
        await terminal.press("pagedown", "pagedown")
        await terminal.sees("Agreement is evidence")


@piloted
async def test_model_text_stays_text(tmp_path, configure, server):
    words = "[b]x[/] [@click=app.quit]y[/] [link=http://e.test]z[/link] \x1b]8;;http://e.test\x07 [/nope]"
    review = {"overall": words, "issues": [{"severity": "low", "category": "style", "summary": words}]}
    server.script = lambda request: review if request.schema_name == "review" else words
    shown = words.replace("\x1b", "\\x1b").replace("\x07", "\\x07")
    async with open_terminal(tmp_path, configure(), size=(160, 60)) as terminal:
        await terminal.finish("Say [i]it[/i]")
        await terminal.finish("/council Safe?")
        await terminal.until(lambda: terminal.text.count(shown) >= 4)
        assert "Say [i]it[/i]" in terminal.text
        styles = [part.style for strip in terminal.app.screen._compositor.render_strips() for part in strip]
        assert not [style for style in styles if style and (style.link or "@click" in style.meta)]


@piloted
async def test_a_patch_is_read_and_applied_with_a_key(tmp_path):
    repo = calc_repo(tmp_path)
    config = write_config(tmp_path, {"fixer": FIX, "meddler": f"echo '# a remark' >> calc.py; {IDLE}"})
    async with open_terminal(repo, config) as terminal:
        await terminal.finish("/arena --mode implement Mend add")
        await terminal.sees("F4 patches")
        await terminal.press("f4", "right")
        await terminal.sees("+# a remark")
        await terminal.press("a")
        await terminal.sees("Its verdict is fail. Press a again")
        await terminal.press("left", "a")
        await terminal.sees("Its verdict is needs review. Press a again")  # No model could examine it.
        await terminal.press("a")
        await terminal.sees("Applied the patch of")
    source = (repo / "calc.py").read_text()
    assert "a + b" in source
    assert "a remark" not in source


@piloted
async def test_a_question_is_shown_at_once_and_a_patch_with_its_decision(tmp_path, server):
    crew, repo = Crew(), campaign_repo(tmp_path)
    crew.examine = lambda request: {"ruling": "unsure", "reason": "Is X right?", "openChoices": ["X is 1."]}
    server.script = lambda request: Hang() if "Add slow" in request.text else crew(request)
    (config := tmp_path / "moot.json").write_text(json.dumps(campaign_config(server)))
    tasks = ["Make it better\nSAY: QUESTION: Faster, or smaller?", adding("slow")]
    (file := tmp_path / "tasks.json").write_text(json.dumps(tasks))
    async with open_terminal(repo, config) as terminal:
        await terminal.send(f"/campaign {file}")
        await terminal.sees("Task 1 asks: Faster, or smaller?")
        await terminal.press("escape")
        await terminal.sees("Needs your answer (1)")
        await terminal.until(lambda: not terminal.app.chat.busy)
        await terminal.finish(f"/arena --mode implement {adding('a')}")
        await terminal.press("f4")
        await terminal.sees("X is 1.")
        assert "passed · needs review · winner" in terminal.text


@piloted
async def test_the_prompt_completes_commands_takes_new_lines_and_recalls(tmp_path, configure):
    async with open_terminal(tmp_path, configure()) as terminal:
        await terminal.press("/", "c", "tab", "a", "ctrl+j", "b")
        assert terminal.draft == "/council a\nb"
        await terminal.press("shift+left", "ctrl+c", "f2", "ctrl+c")  # These copy, and close the picker.
        assert (terminal.app.clipboard, terminal.draft) == ("b", "/council a\nb")
        await terminal.press("ctrl+c")
        assert terminal.draft == ""
        await terminal.press("up")
        assert terminal.draft == "/council a\nb"
        await terminal.press("down", "/", "h", "enter")
        await terminal.sees("Choose what plain text becomes")
        assert terminal.draft == ""


@piloted
async def test_a_signal_ends_it_and_the_run_is_stored_as_cancelled(tmp_path, configure, server):
    server.script = lambda request: Hang()
    ours, theirs = pty.openpty()
    command = [MOOT, "tui", "--yes", "--config", str(configure())]
    process = await asyncio.create_subprocess_exec(
        *command, cwd=tmp_path, stdin=theirs, stdout=theirs, stderr=theirs
    )
    drawn = bytearray()
    asyncio.get_running_loop().add_reader(ours, lambda: drawn.extend(os.read(ours, 65536)))
    try:
        async with asyncio.timeout(90):
            while b"autonomous" not in drawn:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            os.write(ours, b"/council Safe?\r")
            while len(server.requests) < 2:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            process.terminate()
            assert await process.wait() == 128 + signal.SIGTERM
    finally:
        if process.returncode is None:
            process.kill()
        asyncio.get_running_loop().remove_reader(ours)
        os.close(ours)
        os.close(theirs)
    assert b"Traceback" not in drawn
    assert moot_json("show", "last", cwd=tmp_path)[1]["status"] == "cancelled"


def test_it_says_that_it_needs_a_terminal(tmp_path):
    done = run_moot("tui", cwd=tmp_path)
    assert (done.returncode, "needs a terminal" in done.stderr) == (2, True)


def test_a_missing_extra_gets_one_line_with_the_install_command():
    program = "import sys; sys.modules['textual'] = None; from moot.faces.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "tui"], capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1
    assert "pip install 'textual" in done.stderr
