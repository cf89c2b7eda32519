import os
import resource
import signal
import socket
import threading

import pytest
import trio

from moot.scripted.script import Answer, Hang
from moot.scripted.server import ScriptedProvider
from support.models import review
from support.product import run_moot, write_config
from support.serving import TOKEN, eventually, serving


def test_sigterm_lets_one_run_finish_and_leaves_the_rest_for_the_next_start(tmp_path):
    released, restarted = threading.Event(), threading.Event()

    async def script(request):
        if "Endless" in request.text and not restarted.is_set():
            return Hang()
        await trio.to_thread.run_sync(released.wait, abandon_on_cancel=True)
        return review()

    with ScriptedProvider(script) as provider:
        config = write_config(tmp_path / "c.json", provider, "ab")
        with serving(tmp_path, config, "--yes", "--max-running", 2, "--drain-seconds", 600) as server:
            brief, endless, queued = (server.submit(question=text) for text in ("Brief", "Endless", "Queued"))
            eventually(lambda: len(provider.requests) == 4)
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: server.client.get("/healthz").status_code == 503)
            refused = server.client.post("/v1/runs", json={"tool": "council", "question": "Late"})
            assert (refused.status_code, refused.json()["error"]["code"]) == (503, "draining")
            released.set()
            assert server.result(brief)["status"] == "ok"
            assert (server.status(endless), server.status(queued)) == ("running", "queued")
            server.process.send_signal(signal.SIGTERM)
            assert server.process.wait(60) == 0
            assert server.log()[-1]["message"] == "stopped"
        restarted.set()
        with serving(tmp_path, config) as server:
            assert [server.result(run)["status"] for run in (brief, endless, queued)] == ["ok"] * 3
    assert sum("Brief" in request.text for request in provider.requests) == 2


def test_a_reader_that_never_reads_holds_up_neither_a_run_nor_the_exit(tmp_path):
    with ScriptedProvider(lambda request: Answer("word " * 20_000, delay=0.2)) as provider:
        config = write_config(tmp_path / "c.json", provider, "a")
        with serving(tmp_path, config, "--yes") as server, socket.socket() as reader:
            run_id = server.submit("run", text="Talk")
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1_024)
            reader.connect(("127.0.0.1", server.port))
            asking = (
                f"GET /v1/runs/{run_id}/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}"
            )
            reader.sendall(f"{asking}\r\n\r\n".encode() * 200)
            assert server.result(run_id)["status"] == "ok"

            def streams():
                return sum(line.get("route", "").endswith("events") for line in server.log())

            eventually(lambda: streams() > 0)
            server.process.terminate()
            assert server.process.wait(60) == 0
            assert streams() < 200, "the socket's buffers took everything, so nothing was stuck"


def test_a_full_disk_gives_a_clear_error_and_loses_no_accepted_run(tmp_path):
    full = threading.Event()

    async def script(request):
        if "Across" in request.text:
            await trio.to_thread.run_sync(full.wait, abandon_on_cancel=True)
        return review()

    with ScriptedProvider(script) as provider:
        config = write_config(tmp_path / "c.json", provider, "ab")
        with serving(tmp_path, config, "--yes", "--max-running", 1, "--max-queued", 0) as server:
            before = server.result(server.submit(question="Before"))
            across = server.submit(question="Across")
            unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20_000, unlimited[1]))
            full.set()
            held = server.result(across)
            assert (held["status"], "could not be stored" in held["notes"][-1]) == ("ok", True)
            body = {"tool": "council", "question": "During", "context": "x" * 20_000}
            refused = server.client.post("/v1/runs", json=body, headers={"Idempotency-Key": "k"})
            assert (refused.status_code, "free space" in refused.json()["error"]["message"]) == (507, True)
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
            assert server.result(server.submit(**body, headers={"Idempotency-Key": "k"}))["status"] == "ok"
            assert server.result(before["runId"]) == before
            assert [run["title"] for run in server.client.get("/v1/runs").json()["runs"]] == [
                "During",
                "Across",
                "Before",
            ]


def test_without_flags_it_makes_a_token_stays_on_loopback_and_wants_approval(tmp_path):
    with ScriptedProvider(lambda request: review()) as provider:
        config = write_config(tmp_path / "c.json", provider, "ab")
        with serving(tmp_path, config, token="") as server:
            token = server.announcement.partition("#token=")[2].strip()
            assert (server.url.startswith("http://127.0.0.1:"), len(token) > 40) == (True, True)
            refused = server.result(server.submit(question="Safe?"))
            assert (refused["status"], provider.requests) == ("approval_required", [])
            assert server.client.post(f"/v1/runs/{refused['runId']}/approve").json() == refused["plan"]
            allowed = server.result(server.submit(question="Safe?"))
            assert allowed["status"] == "ok"
            assert server.client.post(f"/v1/runs/{allowed['runId']}/approve").status_code == 409
            assert token not in server.log_text()

            config.write_text('{"modes": {"councl": {}}}')
            broken = server.client.post("/v1/runs", json={"tool": "council", "question": "Safe?"})
            assert (broken.status_code, "councl" in broken.json()["error"]["message"]) == (503, True)


@pytest.mark.parametrize(("token", "said"), [(TOKEN, "Cannot listen"), ("two words", "MOOT_TOKEN must be")])
def test_what_keeps_it_from_starting_is_one_message(tmp_path, monkeypatch, token, said):
    monkeypatch.setitem(os.environ, "MOOT_TOKEN", token)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run_moot("serve", "--port", taken.getsockname()[1], cwd=tmp_path)
    assert (done.returncode, said in done.stderr, done.stderr.count("\n")) == (2, True, 1), done.stderr
