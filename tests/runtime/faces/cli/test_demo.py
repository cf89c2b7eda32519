import re
import shlex
from pathlib import Path

from support.product import moot_json, run_moot


def test_the_demo_holds_a_council_and_an_arena_and_leaves_nothing(tmp_path, home, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    done = run_moot("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("Only the models' replies are scripted.")
    assert ("999 != 1000" in done.stdout, "Traceback" in done.stdout) == (True, False)
    assert "**Notes**" not in done.stdout
    assert "scripted/ash hands out the remainder" in done.stdout
    assert re.search(r"Confirmed \(2\).*Refuted \(1\)", done.stdout, re.DOTALL)
    assert re.findall(r"\| \d +\| `scripted/(\w+)` +\| (\w+)", done.stdout) == [
        ("ash", "pass"),
        ("birch", "changed_checks"),
        ("cedar", "fail"),
    ]
    assert (list(tmp_path.iterdir()), (home / ".local").exists()) == ([], False)


def test_every_step_of_a_kept_demo_worked_and_its_winner_can_be_applied(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = run_moot("demo", "--keep", cwd=tmp_path)
    project, state = re.search(r"cd (.*); export MOOT_STATE_DIR=(.*)", done.stdout).groups()
    monkeypatch.setenv("MOOT_STATE_DIR", *shlex.split(state))
    run_ids = re.findall(r"^Run `(\w+)`", done.stdout, re.MULTILINE)
    council, arena = (moot_json("show", run_id, cwd=project)[1] for run_id in run_ids)

    steps = council["timeline"] + arena["timeline"]
    assert [step for step in steps if step["status"] != "ok"] == []
    assert {step["phase"] for step in steps} >= {"review", "clerk", "fact check", "implement", "judge"}
    assert (council["notes"], arena["notes"]) == ([], [])
    assert set(re.findall(r"\] (.*) retrying", done.stderr)) == {"scripted/cedar review"}
    assert run_moot("apply", "last", cwd=project).returncode == 0
    assert "divmod" in Path(project, "bills.py").read_text()
