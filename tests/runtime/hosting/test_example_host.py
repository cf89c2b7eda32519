"""docs/examples/host.py as a real process, with a scripted provider and an OTLP receiver on loopback."""

import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from moot.scripted import Answer, Call, Hang, ScriptedProvider
from support.campaigns import subjects
from support.hosting import small_repo
from support.product import write_config
from support.repos import read_blob

EXAMPLE = Path(__file__).parents[3] / "docs/examples/host.py"


class Crew:
    """Reserves a number, writes it down with a TODO, and removes that when the check objects."""

    def __init__(self):
        self.hangs, self.is_stuck = True, threading.Event()

    def __call__(self, request):
        task, results = (
            request.messages[0].text,
            [each.text for each in request.messages if each.role == "tool"],
        )
        if "examination" in request.tools:
            return {"ruling": "right"}
        if "Rename it" in task:
            if "Call it Z" not in task:
                return "QUESTION: To what?"
            return "Done." if results else bash("echo 'Z = 1' > old.py")
        if "instead of leaving a TODO" in task:
            return "Done." if results else bash("sed -i 's/  # TODO//' app.py")
        if not results:
            return Answer(tool_calls=[Call("reserve_migration_number", {"reason": "users"})])
        if self.hangs:
            self.is_stuck.set()
            return Hang()
        return "Done." if len(results) > 1 else bash(f"echo 'MIGRATION = {results[0]}  # TODO' > app.py")


def bash(command):
    return Answer(tool_calls=[Call("bash", {"command": command})])


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            for resource in sent.resource_spans:
                server.spans |= {span.name for scope in resource.scope_spans for span in scope.spans}
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans = set()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_the_example_host_serves_its_queue_asks_a_person_and_survives_a_kill(tmp_path, receiver):
    repo, queue, crew = small_repo(tmp_path), tmp_path / "queue", Crew()
    queue.mkdir()
    (queue / "a.md").write_text("Add a migration\n")
    (queue / "b.md").write_text("Rename it\n")
    with ScriptedProvider(crew) as provider:
        arena = {"enabled": True, "adaptive": True, "verify": ["true"]}
        config = write_config(tmp_path / "moot.json", provider, ("a",), arena=arena)
        environ = os.environ | {
            "MOOT_CONFIG": str(config),
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.server_port}",
        }

        def start():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            return subprocess.Popen([sys.executable, EXAMPLE, queue], cwd=repo, env=environ, **pipes)

        with start() as host:
            is_stuck = crew.is_stuck.wait(90)
            host.kill()
        assert is_stuck
        crew.hangs, printed = False, []
        with start() as host:
            try:
                for line in host.stdout:
                    printed.append(line.strip())
                    if line == "To what?\n":
                        print("Call it Z", file=host.stdin, flush=True)
                    if re.match("b: landed|.: (failed|held)", line):
                        host.terminate()
                assert host.wait() == 0
            finally:
                host.kill()
    assert printed[-1] == "2 of 2 tasks landed on nightshift."
    assert subjects(repo, "nightshift") == ["Add a migration", "Rename it"]
    assert read_blob(repo, "nightshift", "app.py") == b"MIGRATION = 1\n"
    assert (queue / "migrations.log").read_text() == "'users'\n"
    assert {"invoke_workflow campaign", "chat a", "execute_tool bash", "check no_todos"} <= receiver.spans
    assert len(EXAMPLE.read_text().splitlines()) < 100
