import re
import shlex
from pathlib import Path

from support.product import run_moot


def test_the_demo_holds_a_council_and_an_arena_and_leaves_nothing(tmp_path, home, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    done = run_moot("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("Only the models' replies are scripted.")
    assert ("999 != 1000" in done.stdout, "Traceback" in done.stdout) == (True, False)
    assert "scripted/cedar review retrying" in done.stderr
    assert re.search(r"Confirmed \(2\).*Refuted \(1\)", done.stdout, re.DOTALL)
    assert re.findall(r"\| \d +\| `scripted/(\w+)` +\| (\w+)", done.stdout) == [
        ("ash", "pass"),
        ("birch", "changed_checks"),
        ("cedar", "fail"),
    ]
    assert (list(tmp_path.iterdir()), (home / ".local").exists()) == ([], False)


def test_a_kept_demo_can_be_applied(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    project, state = re.search(
        r"cd (.*); export MOOT_STATE_DIR=(.*)", run_moot("demo", "--keep", cwd=tmp_path).stdout
    ).groups()
    monkeypatch.setenv("MOOT_STATE_DIR", *shlex.split(state))
    assert run_moot("apply", "last", cwd=project).returncode == 0
    assert "divmod" in Path(project, "bills.py").read_text()
