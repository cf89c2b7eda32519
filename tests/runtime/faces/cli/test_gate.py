"""`moot council --fail-on` as users run it: it never exits 0 while changed text went unread."""

import base64
import json
import random

import pytest

from moot.config.files import user_file
from moot.scripted.script import Status
from moot.scripted.server import ScriptedProvider
from support.models import issue, review
from support.product import moot_json, run_moot, write_config
from support.repos import make_repo, run_git, write

GATE = ("council", "Safe?", "--yes", "--fail-on", "majority:high")
APP = "def load(url):\n    return get(url)\n"
EDIT = {"app.py": APP.replace("get(url)", "get(url, timeout=5)")}
BUNDLE = "var a=1;" * 5_000 + "\n"
LARGE = "a line of text\n" * 200_000
KEY_LINES = [base64.b64encode(random.Random(n).randbytes(48)).decode() for n in range(20)]
KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----"])


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Its members object to a backdoor, if they are shown one."""

    def script(request):
        if "break_the_provider" in request.text:
            return Status(400)
        severity = "catastrophic" if "catastrophe" in request.text else "high"
        return review(issue("A backdoor", severity, "app.py:1")) if "backdoor" in request.text else review()

    with ScriptedProvider(script) as server:
        monkeypatch.setenv("MOOT_CONFIG", str(write_config(tmp_path / "config.json", server)))
        yield server


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"app.py": APP})


def sent(server):
    return "\n".join(request.text for request in server.requests)


def test_secrets_in_a_change_stay_here_and_the_rest_is_reviewed(server, repo):
    write(repo, {".env.local": "DB_PASSWORD=hunter2hunter2\n", "app.py": f'{APP}KEY = """\n{KEY}\n"""\n'})
    code, result = moot_json(*GATE, "--diff", "--context", "As typed: hunter2hunter2", cwd=repo)
    assert (code, "DB_PASSWORD" in sent(server), 'KEY = """' in sent(server)) == (0, True, True)
    assert not any(line in sent(server) for line in KEY_LINES)
    assert server.requests[0].text.count("hunter2hunter2") == 1
    places = {(each["where"], each["line"]) for each in result["withheld"]}
    assert places == {(".env.local", None), ("app.py", 5)}
    sarif = run_moot("show", result["runId"], "--format", "sarif", cwd=repo).stdout
    assert "app.py:5" in sarif


def test_gitattributes_cannot_hide_a_backdoor(server, repo):
    write(repo, {".gitattributes": "*.py -diff\n", "app.py": f"{APP}backdoor()\n"})
    assert moot_json(*GATE, "--diff", cwd=repo)[0] == 4


def test_an_unknown_severity_counts_as_high(server, repo):
    write(repo, {"app.py": "backdoor()  # a catastrophe\n"})
    code, result = moot_json(*GATE, "--diff", cwd=repo)
    assert (code, result["findings"][0]["severity"]) == (4, "high")


def test_an_oversized_file_fails_the_gate_and_leads_every_report(server, repo):
    write(repo, {**EDIT, "dump.sql": LARGE})
    code, result = moot_json(*GATE, "--diff", cwd=repo)
    assert (code, result["status"], "timeout=5" in sent(server)) == (1, "ok", True)
    assert result["message"].startswith("Not reviewed: dump.sql")
    markdown, html, sarif = (
        run_moot("show", result["runId"], "--format", format, cwd=repo).stdout
        for format in ("markdown", "html", "sarif")
    )
    assert "dump.sql" in markdown.split("\n\n")[1]
    assert html.index("dump.sql") < html.index("Question:")
    first = json.loads(sarif)["runs"][0]["invocations"][0]["toolExecutionNotifications"][0]
    assert (first["level"], "dump.sql" in first["message"]["text"]) == ("error", True)


@pytest.mark.parametrize(("options", "code"), [((), 1), (("--split",), 1), (("--exclude", "dist/"), 0)])
def test_a_line_beside_a_bundle_is_reviewed(server, repo, options, code):
    write(repo, {**EDIT, "dist/bundle.js": BUNDLE})
    assert moot_json(*GATE, "--diff", *options, cwd=repo)[0] == code
    assert (len(server.requests), "timeout=5" in sent(server), "var a=1" in sent(server)) == (3, True, False)


@pytest.mark.parametrize(
    ("options", "outcome"), [((), (1, "incomplete")), (("--exclude", "*.sql"), (0, "ok"))]
)
def test_with_nothing_to_read_no_one_is_paid(server, repo, options, outcome):
    write(repo, {"dump.sql": LARGE})
    code, result = moot_json(*GATE, "--diff", *options, cwd=repo)
    assert ((code, result["status"]), server.requests) == (outcome, [])


def test_a_projects_own_exclusions_need_trust(server, repo, tmp_path, monkeypatch):
    monkeypatch.delenv("MOOT_CONFIG")
    write(user_file().parent, {"moot.json": (tmp_path / "config.json").read_text()})
    config = json.dumps({"modes": {"council": {"exclude": ["*"]}}})
    write(repo, {"moot.json": config, "app.py": "backdoor()\n"})
    code, result = moot_json(*GATE, "--diff", cwd=repo)
    assert (code, "modes.council.exclude" in result["message"]) == (3, True)
    assert moot_json(*GATE, "--diff", "--trust-project", cwd=repo)[0] == 0


def test_a_line_beside_a_new_lock_file_takes_one_council(server, repo):
    entry = '[[package]]\nname = "package-{0}"\nversion = "1.{0}.0"\n'
    write(repo, {**EDIT, "uv.lock": "".join(entry.format(n) for n in range(3_000))})
    code, result = moot_json(*GATE, "--diff", "--split", cwd=repo)
    assert (code, result["parts"], len(server.requests)) == (0, [], 3)
    assert "package-0 1.0.0" in sent(server)
    assert "without naming them" in result["notes"][0]


def test_a_piped_patch_that_lacks_a_files_text_fails_the_gate(server, repo):
    write(repo, {"app.py": "backdoor()\n", ".gitattributes": "*.py -diff\n"})
    run_git(repo, "add", ".")
    code, result = moot_json(*GATE, "--file", "-", cwd=repo, input=run_git(repo, "diff", "--cached"))
    assert (code, [file["path"] for file in result["leftOut"]]) == (1, ["app.py"])


def test_a_part_that_failed_fails_the_gate(server, repo):
    write(repo, {"a.py": "fine()\n" * 50, "b.py": "break_the_provider()\n" * 20})
    code, result = moot_json(*GATE, "--diff", "--split", "--max-context", "700", cwd=repo)
    assert (code, [part["status"] for part in result["parts"]]) == (1, ["ok", "incomplete"])


@pytest.mark.parametrize("options", [(), ("--split",)])
def test_two_million_short_lines_are_refused(server, tmp_path, options):
    write(tmp_path, {"lines.txt": "x\n" * 2_000_000})
    code, result = moot_json(*GATE, "--file", "lines.txt", *options, cwd=tmp_path)
    assert (code, result["status"], server.requests) == (3, "context_rejected", [])
    assert "lines.txt (20,000," in result["message"]


def test_cr_alone_ends_a_line(server, tmp_path):
    write(tmp_path, {"old.py": "one\rtwo\rthree\r"})
    assert moot_json(*GATE, "--file", "old.py", cwd=tmp_path)[0] == 0
    assert "1| one\n2| two\n3| three\n" in sent(server)


def test_members_whose_lists_are_full_cannot_pass_the_gate(tmp_path):
    def script(request):
        if request.schema_name == "grouping":
            return {"groups": []}
        return review(*(issue(f"Fault {request.model}{n}", "high", f"a.py:{n}") for n in range(20)))

    with ScriptedProvider(script) as server:
        done = run_moot(*GATE, "--config", write_config(tmp_path / "config.json", server), cwd=tmp_path)
    assert (done.returncode, "filled its list" in done.stderr) == (1, True)


def test_findings_under_another_key_are_not_read_as_none(tmp_path):
    reply = {"overall": "Unsafe.", "issues": [], "findings": [issue("A backdoor", "high")]}
    with ScriptedProvider(lambda request: reply) as server:
        config = write_config(tmp_path / "config.json", server)
        code, result = moot_json(*GATE, "--config", config, cwd=tmp_path)
    assert (code, {member["status"] for member in result["members"]}) == (1, {"invalid"})
