"""A stand-in for GitHub: one repository with one pull request, its REST API, and a runner for the action.

It refuses what GitHub documents that it refuses: a comment outside the pull request's diff (and with it the
whole review), an unknown commit, a body that is too long, a wrong token, and a write with a read-only one.
"""

import json
import os
import re
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import yaml

from support.product import MOOT
from support.repos import commit, make_repo, run_git

ACTION = Path(__file__).parents[2] / ".github/actions/review"
BOT, TOKEN = "github-actions[bot]", "dummy-token"


class Refusal(Exception):
    pass


@dataclass
class JobResult:
    code: int
    log: str
    summary: str
    outputs: dict
    workspace: Path


class GitHub:
    def __init__(self, folder, files):
        self.folder = folder
        self.origin = make_repo(folder / "origin", files)
        self.opened_at = run_git(self.origin, "rev-parse", "main")
        run_git(self.origin, "branch", "topic")
        run_git(self.origin, "config", "uploadpack.allowAnySHA1InWant", "true")
        self.comments, self.inline, self.reviews = [], [], []
        self.read_only = False
        self.collapsed = set()
        """Files whose diff GitHub does not show, and on which it takes no comment."""
        self._ids = count(1)

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def push(self, branch, files):
        run_git(self.origin, "switch", "--quiet", branch)
        return commit(self.origin, files)

    def say(self, login, body, **more):
        """Add a comment, which is a reply in a thread if it has `in_reply_to_id`."""
        comment = {"id": next(self._ids), "user": {"login": login}, "body": body, **more}
        (self.inline if more else self.comments).append(comment)
        return comment

    def run(self, event="pull_request", *, fork=False, env=(), **inputs):
        """Run the action's steps after what actions/checkout makes: a shallow checkout of a merge commit."""
        head, base = (run_git(self.origin, "rev-parse", branch) for branch in ("topic", "main"))
        run_git(self.origin, "switch", "--quiet", "--detach", "main")
        run_git(self.origin, "merge", "--quiet", "--no-ff", "--message", "Merge", "topic")
        merged = run_git(self.origin, "rev-parse", "HEAD")
        job = Path(tempfile.mkdtemp(dir=self.folder))
        run_git(job, "init", "--quiet", "work")
        run_git(job / "work", "remote", "add", "origin", self.origin.as_uri())
        run_git(
            job / "work", "fetch", "--depth=1", "origin", base if event == "pull_request_target" else merged
        )
        run_git(job / "work", "checkout", "--quiet", "FETCH_HEAD")
        pull = {
            "number": 7,
            "head": {"sha": head, "repo": {"full_name": "stranger/r" if fork else "o/r"}},
            "base": {"sha": self.opened_at, "ref": "main"},
        }
        group = {
            "base_sha": base,
            "head_sha": merged,
            "head_ref": f"refs/heads/gh-readonly-queue/main/pr-7-{base}",
        }
        payload = {"merge_group": {"merge_group": group}, "push": {}}.get(event, {"pull_request": pull})
        (job / "event.json").write_text(json.dumps(payload))
        files = {name: job / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_PATH")}
        for file in files.values():
            file.touch()
        environment = {
            **files,
            **dict(env),
            "HOME": job,
            "PATH": f"{Path(MOOT).parent}:{os.environ['PATH']}",
            "RUNNER_TEMP": job,
            "GITHUB_ACTION_PATH": ACTION,
            "GITHUB_API_URL": f"http://127.0.0.1:{self._server.server_port}",
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": job / "event.json",
            "GITHUB_REPOSITORY": "o/r",
        }
        code, log = _run_steps(job / "work", environment, inputs)
        outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
        return JobResult(code, log, files["GITHUB_STEP_SUMMARY"].read_text(), outputs, job / "work")

    def answer(self, method, route, query, body):
        if method != "GET" and self.read_only:
            raise Refusal(403, "Resource not accessible by integration")
        if len(body.get("body", "")) > 65_536:
            raise Refusal(422, "Body is too long")
        match method, route.split("/"):
            case "GET", ["issues" | "pulls" as kind, "7", "comments"]:
                size = min(100, int(query.get("per_page", [30])[0]))
                start = (int(query.get("page", [1])[0]) - 1) * size
                return (self.comments if kind == "issues" else self.inline)[start : start + size]
            case "GET", ["collaborators", login, "permission"]:
                return {"permission": "write" if login == "maintainer" else "read"}
            case "POST", ["issues", "7", "comments"]:
                return self.say(BOT, body["body"])
            case "PATCH", ["issues", "comments", id]:
                (comment,) = (each for each in self.comments if each["id"] == int(id))
                comment["body"] = body["body"]
                return comment
            case "POST", ["pulls", "7", "comments"]:
                self._require_in_diff(body, body["commit_id"])
                return self.say(BOT, **body)
            case "POST", ["pulls", "7", "reviews"]:
                if not body.get("body"):
                    raise Refusal(422, "Body is required")
                for comment in body.get("comments", ()):
                    self._require_in_diff(comment, body.get("commit_id", "topic"))
                for comment in body.get("comments", ()):
                    self.say(BOT, **comment)
                self.reviews.append(body)
                return body
        raise Refusal(404, "Not Found")

    def _require_in_diff(self, comment, sha):
        if run_git(self.origin, "rev-parse", sha) not in run_git(self.origin, "rev-list", "main..topic"):
            raise Refusal(422, "commit_id is not part of the pull request")
        diff = run_git(self.origin, "diff", f"main...{sha}", "--", comment["path"])
        hunks = [
            range(int(a), int(a) + int(b or 1)) for a, b in re.findall(r"(?m)^@@ \S+ \+(\d+),?(\d*)", diff)
        ]
        first, last = comment.get("start_line", comment["line"]), comment["line"]
        if comment["path"] in self.collapsed or not any(first in hunk and last in hunk for hunk in hunks):
            raise Refusal(422, "Line could not be resolved")


def _run_steps(workspace, environment, inputs):
    action = yaml.safe_load((ACTION / "action.yml").read_text())
    values = {name: each["default"] for name, each in action["inputs"].items()} | {"token": TOKEN}
    values |= {name.replace("_", "-"): value for name, value in inputs.items()}
    log = ""
    for step in action["runs"]["steps"]:
        own = {
            name: values[re.fullmatch(r"\${{ inputs\.(\S+) }}", text)[1]]
            for name, text in step.get("env", {}).items()
        }
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=workspace,
            env=environment | own,
            capture_output=True,
            text=True,
        )
        log += done.stdout + done.stderr
        assert "Traceback" not in log, log
        if done.returncode:
            return done.returncode, log
    return 0, log


class _Handler(BaseHTTPRequestHandler):
    def _respond(self):
        url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        body = json.loads(self.rfile.read(size) or "{}")
        try:
            if self.headers.get("Authorization") != f"Bearer {TOKEN}":
                raise Refusal(401, "Bad credentials")
            route = url.path.removeprefix("/repos/o/r/")
            status, answer = 200, self.server.github.answer(self.command, route, parse_qs(url.query), body)
        except Refusal as refusal:
            status, answer = refusal.args[0], {"message": refusal.args[1]}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = _respond

    def log_message(self, *_):
        pass
