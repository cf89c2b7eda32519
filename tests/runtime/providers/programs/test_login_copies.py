"""No copy of an agent program's login outlives its run."""

import json
import os
import signal
import subprocess
import sys
import tempfile

import pytest
import trio

from moot.providers.programs.folders import delete_abandoned_folders, private_folder
from support.product import MOOT
from support.programs import write_program
from support.sandboxes import until

# It keeps writing its login, as a CLI does that renews a token.
CODEX = """
import os, time
login = os.path.expanduser("~/.codex/auth.json")
text = open(login).read()
open(os.path.expanduser("~/started"), "w")
while True:
    os.makedirs(os.path.dirname(login), exist_ok=True)
    open(login, "w").write(text)
    time.sleep(0.005)
"""


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGKILL], ids=lambda how: how.name)
async def test_the_copy_is_deleted_when_moots_process_group_is_killed(tmp_path, home, how):
    (home / ".codex").mkdir()
    (home / ".codex/auth.json").write_text('{"tokens": {"access_token": "dummy-access-token"}}')
    temporary, config = tmp_path / "tmp", tmp_path / "config.json"
    temporary.mkdir()
    provider = {
        "kind": "codex",
        "command": [str(write_program(tmp_path / "bin/codex", CODEX, sys.executable))],
    }
    config.write_text(json.dumps({"discover": False, "provider": {"a": provider, "b": provider}}))
    moot = await trio.lowlevel.open_process(
        # Under nohup, it would inherit that SIGHUP is ignored.
        [
            "env",
            "--default-signal",
            MOOT,
            "council",
            "Is it right?",
            "-m",
            "a/default",
            "-m",
            "b/default",
            "--yes",
        ],
        env={**os.environ, "TMPDIR": str(temporary), "MOOT_CONFIG": str(config)},
        cwd=tmp_path / "bin",
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        await until(lambda: len(list(temporary.glob("*/home/started"))) == 2 or moot.poll() is not None)
        assert len(list(temporary.glob("*/home/.codex/auth.json"))) == 2
    finally:
        os.killpg(moot.pid, how)
        await moot.wait()

    await until(lambda: not list(temporary.glob("moot-login-*")))


async def test_an_abandoned_copy_is_deleted_and_one_in_use_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    async with private_folder() as in_use:
        (in_use.path / "auth.json").touch()
        (tmp_path / "moot-login-abandoned/home").mkdir(parents=True)

        await delete_abandoned_folders()

        assert list(tmp_path.glob("moot-login-*")) == [in_use.path]
    assert not in_use.path.exists()
