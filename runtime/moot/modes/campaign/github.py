"""A GitHub repository, reached through the user's `gh`, and its issues as a campaign's tasks.

Text goes to `gh api` as JSON on standard input, or percent-encoded in a query, so none can become an option.
"""

import json
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit

from moot.errors import UsageError
from moot.modes.campaign.task_file import TaskList
from moot.reports.text import one_line, printable
from moot.requests.campaign import MAX_TASKS, CampaignTask
from moot_records import wording

MAX_CALL_SECONDS = 60
PAGE_SIZE = 100

_PLAIN_OUTPUT = {"GH_PROMPT_DISABLED": "1", "GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0", "NO_COLOR": "1"}
_HIDDEN_COMMENT = re.compile(r"(^ *```.*?^ *```|`[^`\n]+`)|<!--.*?(?:-->|\Z)", re.M | re.S)


class GitHubError(UsageError):
    """`gh` is missing, is not logged in, or was refused."""

    @property
    def http_status(self) -> int | None:
        found = re.search(r"HTTP (\d{3})", str(self))
        return int(found[1]) if found else None


@dataclass
class Repository:
    project: Path
    host: str
    name: str
    """As `owner/name`."""
    default_branch: str
    _writers: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, project: Path) -> Self:
        """Return the repository that `gh` works on in this folder. For a fork, that is usually upstream."""
        found = _gh(project, "repo", "view", "--json", "nameWithOwner,url,defaultBranchRef")
        default_branch = (found["defaultBranchRef"] or {}).get("name", "")
        return cls(project, urlsplit(found["url"]).netloc, found["nameWithOwner"], default_branch)

    def call(self, method: str, path: str, body: Mapping[str, str] | None = None) -> Any:
        options = ["--hostname", self.host, "--method", method]
        if body is not None:
            options += ["--header", "Content-Type: application/json", "--input", "-"]
        stdin = b"" if body is None else json.dumps(body).encode()
        return _gh(self.project, "api", *options, f"repos/{self.name}/{path}", stdin=stdin)

    def items(self, path: str, **query: str) -> Iterator[Any]:
        for page in count(1):
            found = self.call("GET", f"{path}?{urlencode({**query, 'per_page': PAGE_SIZE, 'page': page})}")
            yield from found
            if len(found) < PAGE_SIZE:
                return

    def may_write(self, user: Mapping[str, Any] | None) -> bool:
        """Ask for the user's permission, since a member or a collaborator may have only read access."""
        if user is None:  # The account was deleted.
            return False
        if (login := user["login"]) not in self._writers:
            try:
                permission = self.call("GET", f"collaborators/{quote(login, safe='')}/permission")[
                    "permission"
                ]
            except GitHubError as error:
                # 404 is no such user, and 403 that the caller may not ask. A rate limit is a 403 as well.
                if error.http_status not in (403, 404) or "rate limit" in str(error):
                    raise
                permission = "none"
            self._writers[login] = permission in ("admin", "write")
        return self._writers[login]


def issue_tasks(project: Path, label: str) -> TaskList:
    """Return a task for each open issue with this label, oldest first."""
    repository = Repository.of(project)
    found = repository.items("issues", labels=label, state="open", sort="created", direction="asc")
    issues = [issue for issue in found if "pull_request" not in issue]
    if not 0 < len(issues) <= MAX_TASKS:
        raise UsageError(
            f"{repository.name} has {wording.count(len(issues), 'open issue')} with the label {label!r}. "
            f"A campaign takes from 1 to {MAX_TASKS:,}."
        )
    listed, left_out = TaskList(name=f"Issues labelled {one_line(label)}"), 0
    for issue in issues:
        number = issue["number"]
        comments = list(repository.items(f"issues/{number}/comments")) if issue["comments"] else []
        trusted = [comment for comment in comments if repository.may_write(comment["user"])]
        left_out += len(comments) - len(trusted)
        parts = [one_line(issue["title"]), _visible(issue["body"])]
        parts += [f"A maintainer commented:\n{_visible(comment['body'])}" for comment in trusted]
        listed.tasks.append(CampaignTask(id=str(number), issue=number, task="\n\n".join(filter(None, parts))))
    if left_out:
        listed.notes.append(
            f"Left out {wording.count(left_out, 'comment')} by people who are not known to have write access."
        )
    if outside := [str(issue["number"]) for issue in issues if not repository.may_write(issue["user"])]:
        listed.notes.append(
            f"The authors of these issues are not known to have write access, and can still edit them: "
            f"{wording.listed(outside, 20)}."
        )
    return listed


def _visible(markdown: str | None) -> str:
    """Whoever labelled the issue did not see its HTML comments, so the contestants do not either."""
    return _HIDDEN_COMMENT.sub(lambda match: match[1] or "", printable(markdown or "")).strip()


def _gh(project: Path, *args: str, stdin: bytes = b"") -> Any:
    try:
        done = subprocess.run(
            ["gh", *args],
            cwd=project,
            env=os.environ | _PLAIN_OUTPUT,
            input=stdin,
            capture_output=True,
            timeout=MAX_CALL_SECONDS,
            check=False,
        )
    except FileNotFoundError:
        raise GitHubError("This needs the GitHub CLI. Install `gh`, and run `gh auth login`.") from None
    except subprocess.TimeoutExpired:
        raise GitHubError(f"gh {args[0]} did not answer within {MAX_CALL_SECONDS} s.") from None
    if done.returncode:
        # The reason for a 422 is only in the response, which `gh api` prints on standard output.
        said = (done.stderr + done.stdout).decode(errors="replace")
        raise GitHubError(f"gh {args[0]} failed: {one_line(said, 500)}")
    try:
        return json.loads(done.stdout)
    except ValueError:
        raise GitHubError(f"gh {args[0]} did not print JSON.") from None
