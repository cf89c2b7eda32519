"""Servers, queues and workers that cannot be used, and TLS."""

import socket
import ssl
import sys

import pytest
import trio
import trustme

from moot.workers import messages
from support.arenas import FIX
from support.product import run_moot_here
from support.repos import run_git
from support.workers import coordinator_config, free_port, remote_arena, scripts, worker_here

pytestmark = pytest.mark.xdist_group("temporal")

MEMBERS = ["fix/x", "idle/x"]
QUICK = {"timeoutMs": 2000}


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


async def test_a_worker_of_another_version_is_named(pool, repo, monkeypatch):
    theirs = messages.VERSION
    monkeypatch.setattr(messages, "VERSION", "0.0.1")

    result = await remote_arena(repo, pool.settings, MEMBERS)

    assert result.status == "failed"
    assert f"The worker north is not used: it runs Moot {theirs} and the coordinator 0.0.1" in result.message


async def test_a_local_only_worker_offers_no_other_member(server, repo, tmp_path):
    config = {"localOnly": True, "provider": scripts({"fix": FIX}, local=True) | scripts({"idle": "true"})}
    settings = {"address": server.address, "taskQueue": "private"}
    async with worker_here(settings, tmp_path / "private", config):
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

    listeners = await trio.open_ssl_over_tcp_listeners(0, context, host="127.0.0.1")
    nursery.start_soon(trio.serve_listeners, server.forward, listeners)
    settings = pool.settings | {
        "address": f"127.0.0.1:{listeners[0].transport_listener.socket.getsockname()[1]}"
    }
    tls = {"serverName": "temporal.test", **{name: name for name in pems}}

    secured = await remote_arena(repo, settings | {"tls": tls}, MEMBERS, dry_run=True)
    unknown = await remote_arena(repo, settings | {"tls": tls | {"caFile": None}}, MEMBERS, dry_run=True)

    assert (secured.status, secured.plan.members) == ("ok", MEMBERS), secured.message
    assert (unknown.status, "certificate" in unknown.message.lower()) == ("failed", True)


def test_a_worker_that_cannot_start_says_why_in_a_line(server, pool, monkeypatch):
    unreachable = run_moot_here("worker", "--address", f"127.0.0.1:{free_port()}")
    no_address = run_moot_here("worker")
    monkeypatch.setenv("MOOT_STATE_DIR", str(pool.workers[0].folder / "state"))
    twin = run_moot_here("worker", "--address", server.address)

    for done, cause in ((unreachable, "cannot be used"), (no_address, "--address"), (twin, "Another worker")):
        assert (done.exit_code, len(done.stderr.splitlines()), cause in done.stderr) == (2, 1, True), (
            done.stderr
        )


@pytest.mark.parametrize("arguments", [["worker"], ["arena", "Fix it.", "--mode", "implement"]])
def test_a_missing_extra_gets_the_command_that_installs_it(tmp_path, arguments, monkeypatch):
    config = coordinator_config(tmp_path, {"address": f"127.0.0.1:{free_port()}"})
    monkeypatch.setitem(sys.modules, "temporalio", None)
    monkeypatch.chdir(tmp_path)

    done = run_moot_here(*arguments, "--config", config)

    assert (done.exit_code, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert "pip install 'temporalio" in done.stderr
