"""Servers, queues and workers that cannot be used, and TLS."""

import socket
import ssl
import subprocess
import sys
from contextlib import suppress

import pytest
import trio
import trustme

from support.arenas import FIX
from support.product import run_moot
from support.repos import run_git
from support.workers import coordinator_config, free_port, remote_arena, scripts, worker

MEMBERS = ["fix/x", "idle/x"]
QUICK = {"timeoutMs": 2000}


def moot_after(statement):
    return sys.executable, "-c", f"import sys; {statement}; import moot.cli; moot.cli.main()"


@pytest.mark.parametrize("listens", [False, True])
async def test_an_unreachable_server_is_named_and_nothing_runs_here_instead(repo, listens):
    local = {"provider": scripts({"fix": FIX, "idle": "true"})}
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1] if listens else free_port()}"

        result = await remote_arena(repo, {"address": address, **QUICK}, MEMBERS, config=local)

    assert result.status == "failed"
    assert result.message.startswith(f"The Temporal server at {address} cannot be used: ")
    assert (result.contestants, run_git(repo, "branch", "--list", "moot/*")) == ([], "")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"taskQueue": "empty"}, "The queue empty at 127.0.0.1"),
        ({"namespace": "absent"}, "absent is not found"),
    ],
)
async def test_an_empty_queue_or_an_unknown_namespace_is_named(server, repo, setting, cause):
    result = await remote_arena(repo, {"address": server.address, **QUICK, **setting}, MEMBERS)

    assert result.status == "failed"
    assert cause in result.message


async def test_a_worker_of_another_version_is_named(server, repo, tmp_path):
    older = moot_after("import moot.workers.messages as m; m.VERSION = '0.0.1'")
    with worker(server.address, "old", tmp_path / "elder", {}, program=older) as elder:
        elder.ready()

        result = await remote_arena(repo, {"address": server.address, "taskQueue": "old"}, MEMBERS)

    assert result.status == "failed"
    assert "The worker elder takes no part: it runs Moot 0.0.1 and the coordinator " in result.message


async def test_a_local_only_worker_offers_no_other_member(server, repo, tmp_path):
    config = {"localOnly": True, "provider": scripts({"fix": FIX}, local=True) | scripts({"idle": "true"})}
    with worker(server.address, "private", tmp_path / "private", config) as private:
        private.ready()
        settings = {"address": server.address, "taskQueue": "private"}

        named = await remote_arena(repo, settings, MEMBERS, dry_run=True)
        chosen = await remote_arena(repo, settings, [], attempts=2, dry_run=True)

    assert any("idle/x is not local, and the worker is local-only" in note for note in named.notes)
    assert chosen.plan.members == ["fix/x", "fix/x#2"]


async def test_tls_with_a_private_authority_and_a_client_certificate(server, pool, repo, tmp_path, nursery):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("temporal.test").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    client = authority.issue_cert("coordinator.test")
    pems = {
        "caFile": authority.cert_pem,
        "certFile": client.cert_chain_pems[0],
        "keyFile": client.private_key_pem,
    }
    for name, pem in pems.items():
        pem.write_to_path(tmp_path / name)

    async def copy(source, target, scope):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for data in source:
                await target.send_all(data)
        scope.cancel()

    async def forward(outer):
        inner = await trio.open_tcp_stream("127.0.0.1", int(server.address.rpartition(":")[2]))
        async with inner, trio.open_nursery() as pumps:
            pumps.start_soon(copy, outer, inner, pumps.cancel_scope)
            pumps.start_soon(copy, inner, outer, pumps.cancel_scope)

    listeners = await trio.open_ssl_over_tcp_listeners(0, context, host="127.0.0.1")
    nursery.start_soon(trio.serve_listeners, forward, listeners)
    settings = pool.settings | {
        "address": f"127.0.0.1:{listeners[0].transport_listener.socket.getsockname()[1]}"
    }
    tls = {"serverName": "temporal.test", **{name: name for name in pems}}

    secured = await remote_arena(repo, settings | {"tls": tls}, MEMBERS, dry_run=True)
    unknown = await remote_arena(repo, settings | {"tls": tls | {"caFile": None}}, MEMBERS, dry_run=True)

    assert (secured.status, secured.plan.members) == ("ok", MEMBERS), secured.message
    assert (unknown.status, "certificate" in unknown.message.lower()) == ("failed", True)


def test_a_worker_that_cannot_start_says_why_in_a_line(server, pool, tmp_path, monkeypatch):
    unreachable = run_moot("worker", "--address", f"127.0.0.1:{free_port()}", cwd=tmp_path)
    no_address = run_moot("worker", cwd=tmp_path)
    monkeypatch.setenv("MOOT_STATE_DIR", str(pool.workers[0].folder / "state"))
    twin = run_moot("worker", "--address", server.address, cwd=tmp_path)

    for done, cause in ((unreachable, "cannot be used"), (no_address, "--address"), (twin, "Another worker")):
        assert (done.returncode, len(done.stderr.splitlines()), cause in done.stderr) == (2, 1, True), (
            done.stderr
        )


@pytest.mark.parametrize("arguments", [["worker"], ["arena", "Fix it.", "--mode", "implement"]])
def test_a_missing_extra_gets_the_command_that_installs_it(tmp_path, arguments):
    config = coordinator_config(tmp_path, {"address": f"127.0.0.1:{free_port()}"})
    argv = [*moot_after("sys.modules['temporalio'] = None"), *arguments, "--config", config]

    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert "pip install '.[workers]'" in done.stderr
