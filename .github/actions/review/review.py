"""The review action: fetch a pull request, run `moot council` on it, and report to GitHub.

It uses only the standard library and Moot's command line, and runs none of the code under review. What the
next push needs to know is kept in a hidden part of the summary comment, so no cache is needed.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MAX_COMMENT_CHARACTERS = 65_536
MAX_RECORD_CHARACTERS = 32_000
MAX_JOB_SUMMARY_CHARACTERS = 250_000
PAGE_SIZE = 100

_USAGE_ERROR, _REFUSED = 2, 3
_SEVERITIES = ("low", "medium", "high")
_NEEDED_BY_SINCE = ("runId", "status", "message", "question", "findings", "reviewed")
_THREAD_MARK = re.compile(r"<!-- moot-finding:(\w+) -->")
_DISMISS = re.compile(r"\s*/moot dismiss\b(?:[ \t]+`?([0-9a-f]{16}))?")
_HOW_TO_DISMISS = (
    "To dismiss a finding, reply `/moot dismiss` in its thread or comment `/moot dismiss FINGERPRINT`, and "
    "run the job again. That needs write access."
)
_NO_SECRETS = (
    "This pull request was not reviewed: GitHub gives no secrets to a pull request from a fork or from "
    "Dependabot, so no model could be called. To review these, run this action on pull_request_target."
)


class ActionError(Exception):
    """The job cannot go on. The message says what to do."""


class GitHubError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status or 'no answer'}: {message}")
        self.status = status


@dataclass(frozen=True)
class Inputs:
    question: str
    fail_on: str
    members: list[str]
    exclude: list[str]
    thorough: bool
    skips_forks: bool
    comments: bool
    token: str
    comment_author: str

    @classmethod
    def take_from_environment(cls) -> Inputs:
        """Remove them as they are read, so that no program started later inherits the token."""

        def take(name: str, *choices: str) -> str:
            value = os.environ.pop(f"INPUT_{name.upper().replace('-', '_')}", "").strip()
            if choices and value.lower() not in choices:
                raise ActionError(f"The input {name} takes {' or '.join(choices)}, not {value!r}.")
            return value.lower() if choices else value

        return cls(
            question=take("question"),
            fail_on=take("fail-on"),
            members=take("members").replace(",", " ").split(),
            exclude=[line.strip() for line in take("exclude").splitlines() if line.strip()],
            thorough=take("thorough", "true", "false") == "true",
            skips_forks=take("forks", "fail", "skip") == "skip",
            comments=take("comment", "true", "false") == "true",
            token=take("token"),
            comment_author=take("comment-author"),
        )

    @property
    def review_options(self) -> list[str]:
        options = [f"--member={member}" for member in self.members]
        options += [f"--exclude={glob}" for glob in self.exclude]
        return [*options, "--thorough"] if self.thorough else options


@dataclass(frozen=True)
class Change:
    """What the event asks to have reviewed."""

    head: str
    base: str
    base_branch: str | None = None
    """Its tip is preferred to `base`, which can be older than commits that the pull request has merged."""
    number: int | None = None
    is_queued: bool = False
    lacks_secrets: bool = False

    @classmethod
    def of_event(cls) -> Change:
        name = os.environ.get("GITHUB_EVENT_NAME")
        event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        if group := event.get("merge_group"):
            queued = re.search(r"/pr-(\d+)-[0-9a-f]+$", group.get("head_ref", ""))
            number = int(queued[1]) if queued else None
            return cls(group["head_sha"], group["base_sha"], number=number, is_queued=True)
        if not (pull := event.get("pull_request")):
            raise ActionError(
                f"This action runs on pull_request, pull_request_target or merge_group, not {name}."
            )
        is_fork = (pull["head"].get("repo") or {}).get("full_name") != os.environ["GITHUB_REPOSITORY"]
        is_dependabot = os.environ.get("GITHUB_ACTOR") == "dependabot[bot]"
        return cls(
            head=pull["head"]["sha"],
            base=pull["base"]["sha"],
            base_branch=pull["base"].get("ref"),
            number=pull["number"],
            lacks_secrets=name != "pull_request_target" and (is_fork or is_dependabot),
        )


# Git


def git(*arguments: str, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[bytes]:
    settings = ("-c", "core.hooksPath=/dev/null", "-c", "core.sparseCheckout=false")
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1", **(env or {})}
    return subprocess.run(["git", *settings, *arguments], capture_output=True, env=env, check=False)


def git_text(*arguments: str) -> str:
    """Return what git printed, which is nothing if it failed."""
    done = git(*arguments)
    return "" if done.returncode else done.stdout.decode().strip()


def fetch(change: Change, token: str) -> str:
    """Fetch the head and the base with their history, and return the base's commit."""
    if not git_text("rev-parse", "--git-dir"):
        raise ActionError("There is no checkout here. Put actions/checkout before this action.")
    header = f"http.{os.environ.get('GITHUB_SERVER_URL', 'https://github.com')}/.extraheader"
    login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    # The empty value drops the header that actions/checkout may have left, since GitHub refuses two.
    credentials = {
        "GIT_CONFIG_COUNT": "2",
        "GIT_CONFIG_KEY_0": header,
        "GIT_CONFIG_VALUE_0": "",
        "GIT_CONFIG_KEY_1": header,
        "GIT_CONFIG_VALUE_1": f"Authorization: basic {login}",
    }

    def is_shallow() -> bool:
        return git_text("rev-parse", "--is-shallow-repository") == "true"

    def get(*wanted: str) -> subprocess.CompletedProcess[bytes]:
        depth = ["--unshallow"] if is_shallow() else []
        return git(
            "fetch", "--no-tags", "--no-recurse-submodules", *depth, "origin", *wanted, env=credentials
        )

    if change.base_branch:
        tip = f"refs/remotes/origin/{change.base_branch}"
        if get(f"+refs/heads/{change.base_branch}:{tip}", change.head).returncode == 0:
            # Once the pull request has been merged, only the event still knows where it started.
            is_merged = git("merge-base", "--is-ancestor", change.head, tip).returncode == 0
            if not is_merged:
                return git_text("rev-parse", tip)
    fetched = get(change.base, change.head)
    has_both = all(git("cat-file", "-e", commit).returncode == 0 for commit in (change.base, change.head))
    if fetched.returncode and (is_shallow() or not has_both):
        said = fetched.stderr.decode(errors="replace").strip()
        raise ActionError(
            "The commits to review could not be fetched. Give the job `contents: read`, or set "
            f"fetch-depth: 0 on actions/checkout. Git said: {said}"
        )
    return change.base


@contextmanager
def checkout_of(commit: str, folder: Path) -> Iterator[Path]:
    """The job's own checkout is a merge commit with other line numbers, and later steps still need it."""
    added = git("worktree", "add", "--detach", str(folder), commit)
    if added.returncode:
        raise ActionError(
            f"{commit} could not be checked out: {added.stderr.decode(errors='replace').strip()}"
        )
    try:
        yield folder
    finally:
        git("worktree", "remove", "--force", str(folder))


def config_from(base: str, folder: Path) -> Path:
    """Copy the base's config, so that a pull request cannot weaken its own review."""
    name, content = "moot.json", b"{}"
    for candidate in ("moot.json", "ax-code.json"):
        if (shown := git("cat-file", "blob", f"{base}:{candidate}")).returncode == 0:
            name, content = candidate, shown.stdout
            break
    (folder / name).write_bytes(content)
    return folder / name


# What is remembered between pushes


@dataclass
class Record:
    result: Json | None = None
    """What `--since` needs of the last review."""
    settings: str = ""
    """A digest of the options and the config that it was made with."""
    dismissals: dict[str, str] = field(default_factory=dict)
    """By the id of each dismissing comment, the severity that its finding had then."""

    @classmethod
    def unpack(cls, packed: str) -> Record:
        try:
            return cls(**json.loads(zlib.decompress(base64.b64decode(packed))))
        except (ValueError, TypeError, zlib.error):
            return cls()

    def pack(self) -> str:
        """Return it as text that fits a comment. What does not fit is reviewed again on the next push."""
        for record in (self, self.without_hunks()):
            packed = base64.b64encode(zlib.compress(json.dumps(vars(record)).encode(), 9)).decode()
            if len(packed) <= MAX_RECORD_CHARACTERS:
                return packed
        warn("There are too many findings to remember, so the next push will be reviewed in full.")
        return Record(dismissals=self.dismissals).pack() if self.result else ""

    def without_hunks(self) -> Record:
        if self.result is None:
            return self
        reviewed = {"base": self.result["reviewed"]["base"], "hunks": []}
        return Record({**self.result, "reviewed": reviewed}, self.settings, self.dismissals)

    def apply(self, requests: dict[str, str]) -> None:
        """Dismiss the findings that `requests` names, unless they have become more severe, and no others."""
        for finding in self.result["findings"] if self.result else ():
            finding["state"] = "open"
            for comment in (
                id for id, fingerprint in requests.items() if fingerprint == finding["fingerprint"]
            ):
                then = self.dismissals.setdefault(comment, finding["severity"])
                if _SEVERITIES.index(finding["severity"]) <= _SEVERITIES.index(then):
                    finding["state"] = "dismissed"


# GitHub


class PullRequest:
    """A pull request's comments. Making one reads them, and raises `GitHubError` if that fails."""

    def __init__(self, number: int, inputs: Inputs) -> None:
        self._number, self._inputs = number, inputs
        # Two reviews of one pull request that ask different questions each keep a summary of their own.
        self._mark = f"<!-- moot-review:{digest(inputs.question)} "
        self._comments = list(self._list(f"issues/{number}/comments"))
        self._inline = list(self._list(f"pulls/{number}/comments"))
        own = (each for each in self._comments if self._is_own(each) and each["body"].startswith(self._mark))
        self._summary = next(own, None)
        self._threads = {
            each["id"]: mark[1]
            for each in self._inline
            if self._is_own(each) and (mark := _THREAD_MARK.match(each["body"]))
        }

    def record(self) -> Record:
        if self._summary is None:
            return Record()
        record = Record.unpack(self._summary["body"].removeprefix(self._mark).partition(" ")[0])
        record.apply(self._dismissals())
        return record

    def post_threads(self, review: Json) -> None:
        """Start a thread for each finding that has none. One that GitHub refuses goes in a review's body."""
        marks = tuple(f"<!-- moot-finding:{fingerprint} -->" for fingerprint in self._threads.values())
        comments = [each for each in review["comments"] if not each["body"].startswith(marks)]
        if not comments:
            return
        route, commit = f"pulls/{self._number}/reviews", {"commit_id": review["commit_id"]}
        body = f"New findings of Moot's review: {len(comments)}. Its summary comment has the rest."
        try:
            self._call("POST", route, {**commit, "event": "COMMENT", "body": body, "comments": comments})
            return
        except GitHubError as error:
            if error.status != 422:
                raise
        # GitHub refuses the whole review for one line that is not in its own diff, and does not say which.
        refused = []
        for comment in comments:
            try:
                self._call("POST", f"pulls/{self._number}/comments", {**commit, **comment})
            except GitHubError:
                refused.append(comment["body"])
        for text in _joined(refused):
            self._call("POST", route, {"event": "COMMENT", "body": text})

    def post_summary(self, text: str, record: Record) -> None:
        body = {"body": f"{self._mark}{record.pack()} -->\n{text}"}
        if self._summary:
            self._call("PATCH", f"issues/comments/{self._summary['id']}", body)
        else:
            self._call("POST", f"issues/{self._number}/comments", body)

    def _dismissals(self) -> dict[str, str]:
        """Return, by comment id, the fingerprint of each finding that someone with write access dismissed."""
        found = {}
        for comment in (*self._comments, *self._inline):
            if asked := _DISMISS.match(comment["body"]):
                fingerprint = asked[1] or self._threads.get(comment.get("in_reply_to_id"))
                if fingerprint and self._may_write(_login(comment)):
                    found[str(comment["id"])] = fingerprint
        return found

    def _may_write(self, login: str) -> bool:
        try:
            return self._call("GET", f"collaborators/{login}/permission")["permission"] in ("admin", "write")
        except GitHubError:
            return False

    def _is_own(self, comment: Json) -> bool:
        return _login(comment) == self._inputs.comment_author

    def _list(self, route: str) -> Iterator[Json]:
        for page in count(1):
            entries = self._call("GET", f"{route}?per_page={PAGE_SIZE}&page={page}")
            yield from entries
            if len(entries) < PAGE_SIZE:
                return

    def _call(self, method: str, route: str, body: Json | None = None) -> Any:
        request = urllib.request.Request(
            f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{route}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Accept": "application/vnd.github+json", "Content-Type": "application/json"},
            method=method,
        )
        request.add_unredirected_header("Authorization", f"Bearer {self._inputs.token}")
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise GitHubError(error.code, error.read(300).decode(errors="replace")) from None
        except (OSError, ValueError) as error:
            raise GitHubError(0, str(error)) from None


def _login(comment: Json) -> str:
    return str((comment.get("user") or {}).get("login"))


def _joined(texts: list[str]) -> list[str]:
    """Join texts into as few comment bodies as GitHub's limit allows."""
    bodies: list[str] = []
    for text in texts:
        if bodies and len(bodies[-1]) + len(text) + 2 <= MAX_COMMENT_CHARACTERS:
            bodies[-1] += f"\n\n{text}"
        else:
            bodies.append(text)
    return bodies


# The job's log, summary and outputs


def annotate(level: str, message: str) -> None:
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    sys.stdout.write(f"::{level}::{escaped}\n")


def warn(message: str) -> None:
    annotate("warning", message)


def log(text: str) -> None:
    """The text may quote a model or the pull request, so the runner must not read commands in it."""
    token = secrets.token_hex(16)
    sys.stdout.write(f"::stop-commands::{token}\n{text}\n::{token}::\n")


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(f"{text}\n")


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


# The review


@dataclass(frozen=True)
class Review:
    inputs: Inputs
    change: Change
    merge_base: str
    config: Path
    checkout: Path

    def run(self) -> int:
        """Return the job's exit code, which is Moot's."""
        pull, record = self._pull_request(), Record()
        settings = digest(self.inputs.review_options, self.config.read_bytes())
        if pull:
            record = pull.record()
            record = record if record.settings == settings else record.without_hunks()
        done = self._council(record.result)
        log(done.stderr)
        if not done.stdout:
            raise ActionError(f"Moot ended with exit code {done.returncode}: {done.stderr.strip()[-1_000:]}")
        result = json.loads(done.stdout)
        if done.returncode == _REFUSED:
            return self._refused(result)

        run = result["runId"]
        has_gate = result["status"] == "ok" and self.inputs.fail_on
        verdict = done.stderr.strip().rpartition("\n")[2] if has_gate else result["message"]
        # Indented, it is shown as it is, whatever the names of the files in it.
        heading = f"**Moot: {'failed' if done.returncode else 'passed'}** at {self.change.head}"
        lead = f"{heading}\n\n    {' '.join(verdict.split())[:1_000]}\n\n"
        append("GITHUB_OUTPUT", f"run-id={run}")
        append("GITHUB_STEP_SUMMARY", lead + self._show(run, "markdown")[:MAX_JOB_SUMMARY_CHARACTERS])
        if done.returncode:
            annotate("error", verdict)
        if not self.change.is_queued:
            # An empty scan would close the open alerts, so only a council that finished gives SARIF.
            if result["status"] == "ok":
                self._write_sarif(run)
            if pull and result["status"] in ("ok", "incomplete", "spend_exhausted"):
                kept = {name: result[name] for name in _NEEDED_BY_SINCE}
                self._post(pull, run, lead, Record(kept, settings, record.dismissals))
        return done.returncode

    def _pull_request(self) -> PullRequest | None:
        if not self.inputs.comments or self.change.number is None:
            return None
        try:
            return PullRequest(self.change.number, self.inputs)
        except GitHubError as error:
            warn(f"The pull request's comments could not be read, so none will be posted ({error}).")
            return None

    def _council(self, earlier: Json | None) -> subprocess.CompletedProcess[str]:
        options = [f"--diff={self.merge_base}", "--yes", f"--config={self.config}", "--format=json"]
        options += self.inputs.review_options
        if self.inputs.fail_on:
            options.append(f"--fail-on={self.inputs.fail_on}")
        if earlier:
            saved = self.checkout.with_name("earlier.json")
            saved.write_text(json.dumps(earlier))
            done = self._moot("council", *options, f"--since={saved}", "--", self.inputs.question)
            if not (done.returncode == _USAGE_ERROR and "--since" in done.stderr):
                return done
            warn("The record of the last review could not be used, so everything is reviewed in full.")
        return self._moot("council", *options, "--", self.inputs.question)

    def _refused(self, result: Json) -> int:
        if result["status"] != "insufficient_members" or not self.change.lacks_secrets:
            raise ActionError(f"The pull request was not reviewed. {result['message']}")
        append("GITHUB_STEP_SUMMARY", _NO_SECRETS)
        is_skipped = self.inputs.skips_forks or not self.inputs.fail_on
        annotate("warning" if is_skipped else "error", _NO_SECRETS)
        return 0 if is_skipped else 1

    def _write_sarif(self, run: str) -> None:
        file = self.checkout.with_name("moot.sarif")
        file.write_text(self._show(run, "sarif"), encoding="utf-8")
        append(
            "GITHUB_OUTPUT", f"sarif={file}\nsha={self.change.head}\nref=refs/pull/{self.change.number}/head"
        )

    def _post(self, pull: PullRequest, run: str, lead: str, record: Record) -> None:
        """The record is saved last, so a finding that could not be posted is tried again on the next push."""
        review = json.loads(self._show(run, "github"))
        try:
            pull.post_threads(review)
            pull.post_summary(f"{lead}{review['body']}\n\n{_HOW_TO_DISMISS}", record)
        except GitHubError as error:
            advice = " It needs `pull-requests: write`." if error.status == 403 else ""
            warn(f"The review could not be posted ({error}).{advice} The job's summary has all of it.")

    def _show(self, run: str, format: str) -> str:
        done = self._moot("show", run, f"--format={format}")
        if not done.stdout:
            raise ActionError(f"The report could not be written: {done.stderr.strip()}")
        return done.stdout

    def _moot(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["moot", *arguments],
            cwd=self.checkout,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )


def main() -> int:
    inputs, change = Inputs.take_from_environment(), Change.of_event()
    base = fetch(change, inputs.token)
    if not (merge_base := git_text("merge-base", base, change.head)):
        raise ActionError("The pull request has no commit in common with its base branch.")
    if git_text("rev-parse", f"{merge_base}^{{tree}}") == git_text("rev-parse", f"{change.head}^{{tree}}"):
        message = "The diff is empty, so there is nothing to review."
        append("GITHUB_STEP_SUMMARY", message)
        annotate("notice", message)
        return 0
    folder = Path(tempfile.mkdtemp(prefix="moot-", dir=os.environ["RUNNER_TEMP"]))
    with checkout_of(change.head, folder / "head") as checkout:
        return Review(inputs, change, merge_base, config_from(base, folder), checkout).run()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ActionError as failure:
        annotate("error", str(failure))
        sys.exit(1)
