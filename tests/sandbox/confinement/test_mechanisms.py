"""The strongest mechanism that really starts is chosen, and the others are accounted for."""

import errno
import shutil

import pytest
import trio

from moot_sandbox.confinement import landlock, mechanisms
from moot_sandbox.confinement.mechanisms import choose_mechanism
from moot_sandbox.errors import SandboxUnavailable
from support.sandboxes import CONFINING, real_mechanism

REFUSED = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"


@pytest.fixture(autouse=True)
def nothing_probed_yet(monkeypatch):
    for name in CONFINING:
        trio.run(real_mechanism, name)
    monkeypatch.setattr(mechanisms, "_strongest", None)


@pytest.fixture
def install_bubblewrap(tmp_path, monkeypatch):
    def install(script):
        program = tmp_path / "bwrap"
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    return install


def kernel_without_landlock():
    raise OSError(errno.ENOSYS, "Function not implemented")


async def test_bubblewrap_comes_first_and_is_probed_once(install_bubblewrap):
    chosen = await choose_mechanism("workspace-write")
    assert (chosen.name, chosen.passed_over) == ("bubblewrap", ())
    install_bubblewrap(REFUSED)
    assert await choose_mechanism("read-only") is chosen


@pytest.mark.parametrize("marker", [".git", "pyvenv.cfg"])
async def test_a_bubblewrap_inside_a_project_is_never_run(install_bubblewrap, tmp_path, marker):
    install_bubblewrap(REFUSED)
    (tmp_path / marker).touch()
    assert (await choose_mechanism("workspace-write")).name == "bubblewrap"


@pytest.mark.needs("bubblewrap")
async def test_a_bubblewrap_without_overlays_is_still_used(install_bubblewrap):
    install_bubblewrap(f'case "$*" in *--overlay-src*) exit 1;; esac; exec {shutil.which("bwrap")} "$@"')
    chosen = await choose_mechanism("workspace-write")
    assert (chosen.name, chosen.overlays) == ("bubblewrap", False)


async def test_a_bubblewrap_that_cannot_start_is_passed_over_and_named(install_bubblewrap):
    install_bubblewrap(REFUSED)
    chosen = await choose_mechanism("workspace-write")
    assert chosen.name == "landlock"
    assert chosen.passed_over == (
        "bubblewrap is installed but cannot start (bwrap: setting up uid map: Permission denied).",
    )


@pytest.mark.parametrize(("abi", "reason"), [(kernel_without_landlock, "not offer"), (lambda: 2, "too old")])
async def test_with_neither_only_full_access_runs(monkeypatch, abi, reason):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(landlock, "abi", abi)
    with pytest.raises(SandboxUnavailable, match=f"not installed.*{reason}.*Install bubblewrap.*full-access"):
        await choose_mechanism("workspace-write")
    unconfined = await choose_mechanism("full-access")
    assert unconfined.name == "none"
    assert "Nothing is confined" in unconfined.unprotected[0]


def test_an_older_landlock_admits_more():
    oldest = " ".join(landlock.unprotected(3))
    newest = " ".join(landlock.unprotected(9))
    for gap in "Unix sockets", "can signal":
        assert gap in oldest
        assert gap not in newest
