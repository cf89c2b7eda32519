"""What a newcomer meets: help, slips and unusual surroundings."""

import os
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from moot._util.extras import require_extra
from moot.errors import UsageError
from moot.faces.cli import moot
from moot.scripted.server import ScriptedProvider
from support.product import MOOT, moot_json, run_moot, write_config
from support.repos import make_repo


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("MOOT_CONFIG", str(write_config(tmp_path / "config.json", arena={"enabled": True})))
    return tmp_path / "config.json"


def in_shell(line, cwd):
    script = line.replace("moot", shlex.quote(MOOT))
    return subprocess.run(["sh", "-c", script], cwd=cwd, capture_output=True, text=True, check=False)


def test_every_summary_fits_80_columns():
    listing = CliRunner().invoke(moot, ["--help"], terminal_width=78).output.partition("Commands:")[2]
    assert "council" in listing
    assert "..." not in listing


def test_help_shows_defaults():
    assert "[default: plan]" in " ".join(CliRunner().invoke(moot, ["arena", "--help"]).output.split())


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("moot runs > /dev/full", 1, "No space left on device"),
        ("moot runs >&-", 0, ""),
        ("moot council Safe? --file - <&-", 2, "nothing was piped"),
        ("mkdir gone; cd gone; rmdir ../gone; moot doctor", 2, "folder has been removed"),
        ("moot council --diff 'Is this safe?'", 2, "put --diff last"),
        ("moot council Safe? -m big -m small", 2, "provider/model"),
    ],
)
def test_a_slip_gets_a_message_and_no_traceback(line, code, said, tmp_path):
    done = in_shell(line, tmp_path)
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (code, True, False)


def test_a_reader_that_leaves_early_causes_no_noise(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as closed:
        done = subprocess.run([MOOT, "runs"], stdout=closed, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (1, b"")


def test_the_first_refusal_reads_well_raw(tmp_path):
    report = run_moot("council", "Safe?", cwd=tmp_path).stdout
    assert "set OPENROUTER_API_KEY" in report
    assert "\\" not in report


def test_a_missing_git_is_not_blamed_on_the_folder(tmp_path, monkeypatch):
    repo = make_repo(tmp_path / "repo", {"a.py": ""})
    monkeypatch.setenv("PATH", str(tmp_path))
    _, result = moot_json("arena", "Fix", "--mode", "implement", cwd=repo)
    assert (result["status"], result["message"]) == ("not_git", "git is not installed, or not on PATH.")
    assert "Git\n  not on PATH" in run_moot("doctor", cwd=repo).stdout


def test_the_remedy_for_a_missing_extra_names_this_python_and_its_libraries():
    with pytest.raises(UsageError) as refusal:
        require_extra("tui", "no_such_module")
    *command, library = shlex.split(str(refusal.value).partition("with: ")[2])
    assert (command, library.startswith("textual>=")) == ([sys.executable, "-m", "pip", "install"], True)


def test_an_unusable_state_folder_stops_an_implement_arena_before_any_call(config, tmp_path, monkeypatch):
    repo = make_repo(tmp_path / "repo", {"a.py": ""})
    (tmp_path / "state").write_text("")  # Root can write in any folder, but not beneath a file.
    monkeypatch.setenv("MOOT_STATE_DIR", str(tmp_path / "state"))
    with ScriptedProvider(lambda request: "Done.") as server:
        write_config(config, server, arena={"enabled": True})
        done = run_moot("arena", "Fix", "--mode", "implement", "--verify", "true", "--yes", cwd=repo)
    assert (done.returncode, server.requests) == (2, [])
    assert "is not writable" in done.stderr


def test_curly_quotes_in_a_config_are_named(config, tmp_path):
    config.write_text("{“discover”: false}", encoding="utf-8")
    assert "curly quotes" in run_moot("doctor", cwd=tmp_path).stderr
