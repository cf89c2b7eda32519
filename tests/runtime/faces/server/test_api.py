"""One real server answers every test here, so each also shows that the earlier ones left it well."""

import json
import socket
import sys
from pathlib import Path

import httpx
import jsonschema
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from moot.faces.server.guards import MAX_BODY_BYTES
from moot.scripted.script import Answer, Call, Hang
from moot.scripted.server import ScriptedProvider
from support.models import review
from support.product import write_config
from support.repos import make_repo
from support.serving import TOKEN, eventually, serving

pytestmark = pytest.mark.xdist_group("api")

MARKUP = "<script>alert(1)</script>"
COUNCIL = {"tool": "council", "question": "Safe?"}


def script(request):
    if "Hang" in request.text:
        return Hang()
    if request.schema_name:
        return review(f"It leaks {MARKUP}")
    writing = Call("edit", {"path": "answer", "old": "0", "new": "42" if request.model == "b" else "41"})
    return Answer("Done.") if len(request.messages) > 1 else Answer(tool_calls=[writing])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_repo(tmp_path_factory.mktemp("served") / "project", {"answer": "0"})


@pytest.fixture(scope="module")
def server(project):
    folder = project.parent
    environ = {"HOME": str(folder), "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "LANG": "C.UTF-8"}
    flags = ["--yes", "--allow-host", "moot.test", "--max-running", 1, "--max-queued", 1]
    with ScriptedProvider(script) as provider:
        arena = {"enabled": True, "verify": ["grep -q 42 answer"]}
        config = write_config(folder / "c.json", provider, "ab", council={"matching": "local"}, arena=arena)
        with serving(project, config, *flags, environ=environ) as server:
            yield server
            assert not [line for line in server.log() if line["level"] == "error"]


@pytest.fixture(scope="module")
def finished(server):
    run_id = server.submit(question="A private question", context="Private context")
    assert server.result(run_id)["status"] == "ok"
    return run_id


def cause(response):
    return response.status_code, response.json()["error"]["code"]


def exchange(server, data):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(data)
        return connection.recv(65_536)


def head(method, path, *headers):
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {TOKEN}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def test_a_run_is_listed_and_reported(server, finished):
    assert server.result(finished)["findings"][0]["members"] == ["mock/a", "mock/b"]
    listed = server.client.get("/v1/runs").json()["runs"]
    assert {run["runId"]: run["title"] for run in listed}[finished] == "A private question"
    report = server.client.get(f"/v1/runs/{finished}/report")
    assert "It leaks &lt;script" in report.text
    assert report.headers["content-security-policy"].startswith("sandbox")
    markdown = server.client.get(f"/v1/runs/{finished}/report?format=markdown")
    assert (markdown.headers["content-type"].partition(";")[0], markdown.text[0]) == ("text/markdown", "#")
    assert server.client.post(f"/v1/runs/{finished}/cancel").json()["status"] == "ok"


def test_events_go_on_from_any_id(server, finished):
    events = list(server.events(finished))
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    assert (events[0]["type"], events[-1]["type"]) == ("run_started", "run_finished")
    assert list(server.events(finished, params={"after": 3})) == events[3:]
    assert list(server.events(finished, params={"after": 1}, headers={"Last-Event-ID": "4"})) == events[4:]
    assert list(server.events(finished, headers={"Last-Event-ID": ""})) == events


def test_a_submission_can_wait_for_its_run_as_an_mcp_call_does(server):
    answer = server.client.post("/v1/runs", json={**COUNCIL, "waitSeconds": 60})
    assert (answer.status_code, answer.json()["status"]) == (202, "ok")


def test_a_full_queue_answers_429_but_still_answers_a_retry(server):
    running = server.submit(question="Hang")
    queued = server.submit(question="Hang", headers={"Idempotency-Key": "k"})
    stream = server.events(running)
    assert next(stream)["type"] == "run_started"
    refused = server.client.post("/v1/runs", json=COUNCIL)
    assert (cause(refused), refused.headers["retry-after"]) == ((429, "queue_full"), "5")
    assert server.submit(question="Hang", headers={"Idempotency-Key": "k"}) == queued
    assert cause(server.client.post("/v1/runs", json=COUNCIL, headers={"Idempotency-Key": "k"}))[0] == 409
    other = server.submit(question="Safe?", headers={"Moot-Client": "other"})
    assert (server.status(running), server.status(queued)) == ("running", "queued")
    assert cause(server.client.get(f"/v1/runs/{running}/report")) == (409, "conflict")
    for run_id in (queued, running):
        assert server.client.post(f"/v1/runs/{run_id}/cancel").json()["status"] == "cancelled"
    assert list(stream)[-1]["status"] == "cancelled"
    assert server.result(other)["status"] == "ok"


def test_an_arena_is_applied(server, project, finished):
    run_id = server.submit("arena", task="Answer", mode="implement")
    assert server.result(run_id)["winner"] == "mock/b"
    assert cause(server.client.post(f"/v1/runs/{finished}/apply")) == (422, "invalid")
    assert cause(server.client.post(f"/v1/runs/{run_id}/apply", json={"verify": ["true"]})) == (
        422,
        "invalid",
    )
    assert (project / "answer").read_text() == "0"
    assert server.client.post(f"/v1/runs/{run_id}/apply").json()["changedFiles"] == ["answer"]
    assert (project / "answer").read_text() == "42"


@pytest.mark.parametrize("authorization", [None, "Bearer", "Bearer wrong", f"Basic {TOKEN}", b"Bearer \xff"])
def test_only_the_health_check_and_the_shell_need_no_token(server, finished, authorization):
    paths = server.client.get("/openapi.json").json()["paths"]
    routes = [(method, path.format(id=finished)) for path in paths for method in paths[path]]
    routes += [("post", "/mcp"), ("get", "/"), ("get", "/page/page.css"), ("get", "/page/%2E%2E/v1/runs")]
    headers = {"Authorization": authorization} if authorization else {}
    with httpx.Client(base_url=server.url, headers=headers) as stranger:
        answered = {path for method, path in routes if stranger.request(method, path).status_code != 401}
    assert answered == {"/healthz", "/", "/page/page.css"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "elsewhere.test"}, 403),
        ({"Host": "localhost.elsewhere.test"}, 403),
        ({"Host": "elsewhere.test@localhost"}, 403),
        ({"Origin": "http://elsewhere.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Origin": "http://localhost:PORT"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "MOOT.test"}, 200),
        ({"Origin": "https://moot.test"}, 200),
    ],
)
def test_a_foreign_host_or_origin_is_refused(server, headers, status):
    headers = {name: value.replace("PORT", str(server.port)) for name, value in headers.items()}
    for path in ("/healthz", "/v1/runs"):
        assert server.client.get(path, headers=headers).status_code == status


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        (b'{"tool": ', 400, "char 9"),
        (b'{"tool": "\xff"}', 400, "UTF-8"),
        (b"[" * 100_000, 400, "nested"),
        (b"1" * 10_000, 400, "not JSON"),
        (b"", 422, "tool must be"),
        (b'{"tool": "council", "question": "\\ud800"}', 422, "question"),
        (b'{"tool": "council", "question": "q", "\\ud800": 1}', 422, "string"),
        (b'{"tool": "council", "question": "q", "members": ["mokc/a"]}', 422, "Did you mean mock/a?"),
        (b'{"tool": "arena", "task": "t", "verify": ["true"]}', 422, "verify is not an argument"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_gets_its_cause_and_starts_nothing(server, body, status, said):
    before = server.client.get("/v1/runs").json()
    response = server.client.post("/v1/runs", content=body)
    assert (response.status_code, said in response.json()["error"]["message"]) == (status, True), (
        response.text
    )
    assert server.client.get("/v1/runs").json() == before


def test_a_body_as_an_editor_saves_it_is_read(server):
    body = json.dumps({**COUNCIL, "dryRun": True}, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert server.result(server.client.post("/v1/runs", content=body).json()["runId"])["dryRun"]


def test_an_oversized_body_is_refused_and_leaves_no_connection(server):
    sockets = psutil.Process(server.process.pid).net_connections
    before = len(sockets())
    assert b" 413 " in exchange(server, head("POST", "/v1/runs", "Content-Length: 9999999999"))
    for path in ("/v1/runs", "/mcp"):
        for body in (b"x" * 4 * MAX_BODY_BYTES, (b"x" * 65_536 for _ in range(128))):
            response = httpx.post(
                server.url + path[1:], content=body, headers=server.client.headers, timeout=60
            )
            assert cause(response) == (413, "too_large")
    eventually(lambda: len(sockets()) <= before)


def test_a_broken_connection_takes_no_other_with_it(server):
    exchange(server, b"\x00 not HTTP\r\n\r\n")
    exchange(server, head("GET", "/", "Connection: Upgrade", "Upgrade: h2c", "HTTP2-Settings: a"))
    eventually(lambda: "connection dropped" in server.log_text())
    websocket = [
        "Connection: Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Key: a",
    ]
    assert b" 403 " in exchange(server, head("GET", "/v1/runs", *websocket))
    assert server.client.get("/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("GET", "/v1/runs/last", (404, "not_found")),
        ("GET", "/v1/runs/%00%ff/events", (404, "not_found")),
        ("POST", "/v1/runs/0123456789ab/cancel", (404, "not_found")),
        ("GET", "/v2", (404, "not_found")),
        ("DELETE", "/v1/runs", (405, "method_not_allowed")),
        ("GET", "/v1/runs?limit=0", (422, "invalid")),
        ("GET", "/v1/runs/a?waitSeconds=nan", (422, "invalid")),
        ("GET", f"/v1/runs/a/events?after={2**64}", (422, "invalid")),
    ],
)
def test_every_error_has_one_shape(server, method, path, expected):
    assert cause(server.client.request(method, path)) == expected


def test_answers_match_the_openapi_document(server, finished):
    document = server.client.get("/openapi.json").json()
    for path in ("/v1/runs", "/v1/runs/{id}", "/v1/modes", "/healthz"):
        schema = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        validator = jsonschema.Draft202012Validator({**schema, "components": document["components"]})
        validator.validate(server.client.get(path.format(id=finished)).json())
        assert not validator.is_valid({"status": "no such status"})


def test_the_log_and_the_metrics_count_runs_and_hold_none_of_their_text(server, finished):
    server.client.get("/v1/runs/Private?q=Private")
    metrics = server.client.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(metrics) for sample in family.samples]
    values = {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples}
    assert values["moot_runs_total", "council", "ok"] >= 1
    assert values["moot_runs_queued", "advice"] == 0
    assert values["moot_http_requests_total", "/v1/runs/{id}", "404"] >= 1
    said = [line["message"] for line in server.log() if line.get("runId") == finished]
    assert {"run accepted", "run finished", "request"} <= set(said)
    for secret in ("rivate", "leaks", TOKEN, "dummy-key"):
        assert secret not in server.log_text() + metrics


def test_a_stored_runs_operations_are_routes_under_it(server, finished):
    run = f"/v1/runs/{finished}"
    assert server.client.post(f"{run}/dismiss", json={"finding": "I1"}).json()["id"] == "I1"
    assert server.client.post(f"{run}/dismiss", json={"finding": "I1", "undo": True}).status_code == 200
    assert cause(server.client.post(f"{run}/dismiss")) == (422, "invalid")
    assert cause(server.client.post(f"{run}/resume")) == (409, "conflict")
    assert cause(server.client.get("/v1/runs/last/diff")) == (404, "not_found")
    assert {each["member"] for each in server.client.get("/v1/ledger").json()["members"]} == {
        "mock/a",
        "mock/b",
    }


def test_a_cancelled_run_is_resumed_and_a_check_is_a_run(server):
    run_id = server.submit(question="Hang again")
    assert server.client.post(f"/v1/runs/{run_id}/cancel").json()["status"] == "cancelled"
    assert server.client.post(f"/v1/runs/{run_id}/resume").json()["status"] in ("queued", "running")
    assert server.client.post(f"/v1/runs/{run_id}/cancel").json()["status"] == "cancelled"
    checked = server.result(server.submit("check", base="HEAD", dryRun=True))
    assert checked["plan"]["commands"][-1] == "grep -q 42 answer"
