"""What a confined command can and cannot reach. Everything that it aims at belongs to the test."""

import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import trio

from moot_sandbox.confinement import host, landlock
from moot_sandbox.confinement.policy import Mount
from support.ordinary_user import rerun_as_ordinary_user
from support.repos import write
from support.sandboxes import CONFINING, make_sandbox, until

CONNECT = "import socket, sys; socket.create_connection(('127.0.0.1', int(sys.argv[1])))"


@pytest.fixture(params=CONFINING)
async def sandbox(request, tmp_path):
    return await make_sandbox(request.param, tmp_path)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("the secret")
    return tmp_path / "outside"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield str(server.getsockname()[1])


async def shell(sandbox, script, *arguments):
    return await sandbox.run(["sh", "-ec", script, "sh", *map(str, arguments)])


async def python(sandbox, code, *arguments):
    return await sandbox.run([sys.executable, "-S", "-c", code, *map(str, arguments)])


def also(sandbox, *mounts):
    return replace(sandbox, mounts=[*sandbox.mounts, *mounts])


def admits(sandbox, words):
    return any(words in gap for gap in sandbox.mechanism.unprotected)


async def test_the_workspace_can_be_changed_freely(sandbox):
    rename = "import os; os.rename('a/file', 'b/file')"
    assert (await shell(sandbox, "mkdir a b; echo one > a/file; echo two > a/file; ln -s b link")).ok
    assert (await python(sandbox, rename)).ok
    assert (sandbox.cwd / "link/file").read_text() == "two\n"


async def test_home_and_the_temporary_folder_last_across_commands(sandbox, home):
    assert (await shell(sandbox, 'echo h > ~/note; echo t > "$TMPDIR/note"')).ok
    assert (await shell(sandbox, 'cat ~/note "$1/note"', sandbox.scratch_inside)).stdout == b"h\nt\n"
    assert (sandbox.scratch / "note").read_text() == "t\n"
    assert not (home / "note").exists()


async def test_outside_files_can_be_neither_read_nor_changed(sandbox, outside):
    (sandbox.cwd / "link").symlink_to(outside / "secret")
    for attempt in 'cat "$1/secret"', "cat link", 'echo x > "$1/secret"', 'touch "$1/new"', 'rm "$1/secret"':
        assert not (await shell(sandbox, attempt, outside)).ok, attempt
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"secret": "the secret"}


async def test_a_concealed_folder_within_a_system_folder_cannot_be_read(sandbox, tmp_path, monkeypatch):
    system, paths = tmp_path / "usr", host.system_paths()
    write(system, {"lib/shown": "shown", "src/app/.env": "secret"})
    monkeypatch.setattr(landlock, "system_paths", lambda: (*paths, system))
    # Bubblewrap mounts its own /tmp over the system's folders, so there the test's folder needs a mount.
    sandbox = also(sandbox, Mount(system)) if sandbox.mechanism.has_namespaces else sandbox
    concealing = replace(sandbox, concealed=[system / "src/app"])

    assert (await shell(sandbox, 'cat "$1"', system / "src/app/.env")).ok
    assert (await shell(concealing, 'cat "$1"', system / "lib/shown")).ok
    assert not (await shell(concealing, 'cat "$1"', system / "src/app/.env")).ok


async def test_a_read_mount_can_be_read_and_not_changed(sandbox, outside):
    sandbox = also(sandbox, Mount(outside), Mount(outside.with_name("missing")))
    assert (await shell(sandbox, 'cat "$1/secret"', outside)).stdout == b"the secret"
    for attempt in ': > "$1/secret"', 'mv "$1/secret" .', 'ln "$1/secret" mine; echo x > mine':
        assert not (await shell(sandbox, attempt, outside)).ok, attempt
    assert (outside / "secret").read_text() == "the secret"


async def test_writes_to_an_overlay_never_reach_it(sandbox, outside):
    done = await shell(
        also(sandbox, Mount(outside, "overlay")), 'cat "$1/secret"; echo x > "$1/secret"', outside
    )
    assert (done.stdout, done.ok) == (b"the secret", sandbox.mechanism.overlays)
    assert (outside / "secret").read_text() == "the secret"


async def test_a_planted_link_does_not_redirect_the_next_mount(sandbox, outside):
    assert (await shell(sandbox, 'ln -s "$1" settings', outside)).ok
    done = await shell(also(sandbox, Mount(sandbox.cwd / "settings/secret")), "echo ran; cat settings/secret")
    assert done.stdout == b"ran\n"


async def test_only_the_given_variables_are_seen(sandbox, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "dummy")
    done = await replace(sandbox, env={"GIVEN": "yes"}).run(["env"])
    seen = dict(line.split("=", 1) for line in done.stdout.decode().splitlines())
    assert seen.keys() - {"SHLVL", "_"} == {
        "GIVEN",
        "PATH",
        "HOME",
        "TMPDIR",
        "LANG",
        "PWD",
        "GIT_CONFIG_NOSYSTEM",
    }


async def test_another_process_is_out_of_reach(sandbox):
    other = await trio.lowlevel.open_process(["sleep", "100"], env={"KEY": "dummy"}, stdin=subprocess.DEVNULL)
    try:
        assert (await shell(sandbox, 'cat "/proc/$1/environ"', other.pid)).stdout == b""
        assert (await shell(sandbox, 'kill -0 "$1"', other.pid)).ok == admits(sandbox, "can signal")
    finally:
        other.kill()
        await other.wait()


async def test_a_command_holds_no_privilege_and_no_stray_descriptor(sandbox):
    assert (await shell(sandbox, "grep CapEff /proc/self/status")).stdout.split()[1] == b"0" * 16
    assert (await shell(sandbox, "ls /proc/$$/fd; true")).stdout.split() == [b"0", b"1", b"2"]
    assert not (await shell(sandbox, "ls /etc/apt")).ok


async def test_a_test_suite_can_use_loopback_and_semaphores_with_the_network_off(sandbox):
    suite = (
        "import multiprocessing, socket; multiprocessing.Lock();"
        "server = socket.create_server(('localhost', 0)); socket.create_connection(server.getsockname())"
    )
    done = await python(sandbox, suite)
    assert done.ok, done.stderr


async def test_the_network_can_be_given_with_its_names_and_certificates(sandbox, port):
    online = replace(sandbox, network=True)
    assert (await python(online, CONNECT, port)).ok
    for file in map(Path, ["/etc/resolv.conf", "/etc/ssl/certs/ca-certificates.crt"]):
        assert (await online.run(["cat", str(file)])).stdout == file.read_bytes()


async def test_bubblewrap_lets_two_commands_hold_one_port(tmp_path, port):
    sandbox = await make_sandbox("bubblewrap", tmp_path)
    hold = (
        "import os, socket, sys, time; held = socket.create_server(('127.0.0.1', int(sys.argv[1])));"
        "os.mkdir(sys.argv[2]); time.sleep(100)"
    )
    async with trio.open_nursery() as nursery:
        for name in "ab":
            nursery.start_soon(python, sandbox, hold, port, name)
        await until(lambda: sorted(os.listdir(sandbox.cwd)) == ["a", "b"])  # noqa: PTH208
        nursery.cancel_scope.cancel()


async def test_a_folder_appears_at_another_path_only_with_namespaces(sandbox, outside):
    moved = replace(sandbox, cwd=outside, mounts=[Mount(sandbox.cwd, "write", outside)])
    if sandbox.mechanism.has_namespaces:
        assert (await shell(moved, 'echo mine > "$1/secret"', outside)).ok
        assert (sandbox.cwd / "secret").read_text() == "mine\n"
    else:
        with pytest.raises(ValueError, match="another path"):
            await shell(moved, "true")
    assert (outside / "secret").read_text() == "the secret"


def test_the_same_holds_for_an_ordinary_user():
    rerun_as_ordinary_user(__file__)
