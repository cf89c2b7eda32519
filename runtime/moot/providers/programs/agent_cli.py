"""How one vendor's agent CLI is described: how to start it, log it in and read its events."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from moot.providers.limits import USAGE_LIMIT, is_usage_limit, seconds_until_reset, usage_limit_wait
from moot.providers.programs.route import NoRoute, Route, Settings, User
from moot_actors.calls.model import Effort, Usage
from moot_actors.kernel.results import ErrorKind
from moot_sandbox.confinement.host import home_folder

_KIND_OF_STATUS: dict[int, ErrorKind] = {
    400: "bad_request",
    401: "auth",
    402: "no_credit",
    403: "auth",
    404: "unknown_model",
    413: "too_large",
    429: "rate_limit",
}
# These come with a status that misleads, or with none.
_KIND_OF_WORDS: dict[ErrorKind, str] = {
    "no_credit": rf"insufficient_quota|quota exceeded\. check|credit balance|{USAGE_LIMIT}",
    "too_large": r"context[_ ](length|window)|prompt is too long|token count.{0,30}exceeds",
    "auth": r"api[_ ]key[_ ](not valid|invalid)|not logged in",
}
# These count only where there is no status.
_NO_CONNECTION = (
    r"connection (error|refused|reset|timed out)|unable to connect|request timed out|stream disconnected"
    r"|error sending request|fetch failed|socket hang up|network is unreachable|name resolution|overloaded"
    r"|\bE(CONN(REFUSED|RESET)|NOTFOUND|AI_AGAIN|TIMEDOUT|NETUNREACH|HOSTUNREACH)\b"
)
_RATE_LIMITED = r"rate[ _]limit(ed|_error| reached| exceeded)|too many requests"
_STATUS_IN_PROSE = re.compile(r"(?:status|error|code)\W{1,4}([45]\d\d)\b", re.IGNORECASE)
Event = Mapping[str, Any]


@dataclass(frozen=True)
class Complaint:
    """An error that a CLI reported."""

    message: str
    status: int | None = None
    """Its API's HTTP status, where that is given apart."""

    @property
    def http_status(self) -> int | None:
        return self.status or _status_in(self.message)

    @property
    def kind(self) -> ErrorKind:
        for kind, words in _KIND_OF_WORDS.items():
            if re.search(words, self.message, re.IGNORECASE):
                return kind
        if status := self.http_status:
            return "unavailable" if status >= 500 else _KIND_OF_STATUS.get(status, "failed")
        if re.search(_RATE_LIMITED, self.message, re.IGNORECASE):
            return "rate_limit"
        return "unavailable" if re.search(_NO_CONNECTION, self.message, re.IGNORECASE) else "failed"

    @property
    def retry_after(self) -> float | None:
        if is_usage_limit(self.message):
            return usage_limit_wait(self.message)
        return seconds_until_reset(self.message) if self.kind == "rate_limit" else None

    def with_status_from(self, log: bytes) -> Self:
        """For a CLI that names the status only on standard error."""
        return replace(self, status=self.http_status or _status_in(log.decode(errors="replace")))


def _status_in(text: str) -> int | None:
    found = _STATUS_IN_PROSE.findall(text)
    return int(found[-1]) if found else None


@dataclass(frozen=True, kw_only=True)
class LoginFile:
    folder: str
    """Relative to HOME, which is also where the copy goes."""
    name: str
    moved_by: str
    """The variable with which a user moves it."""
    within: str = ""
    """The folder's path relative to that variable's value."""
    needs: str | None = None
    """A variable without which the service no longer takes this login."""
    refresh_token: str | None = None
    """The field to leave empty in the copy. Using a rotating token would log the original out."""
    dropped: tuple[str, ...] = ()
    """Sections that are logins to other things."""

    @property
    def copy_path(self) -> str:
        return f"{self.folder}/{self.name}"

    def read(self, environ: Mapping[str, str]) -> dict[str, Any] | None:
        """Return the part of the login that a run gets, or None if there is no usable file."""
        if self.needs and not environ.get(self.needs):
            return None
        moved = environ.get(self.moved_by)
        folder = Path(moved, self.within) if moved else home_folder(environ) / self.folder
        try:
            login = json.loads((folder / self.name).read_bytes(), object_hook=self._stripped)
        except (OSError, ValueError):
            return None
        return login if isinstance(login, dict) and login else None

    def _stripped(self, section: dict[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in section.items() if name not in self.dropped}
        return kept | {self.refresh_token: ""} if self.refresh_token and self.refresh_token in kept else kept


@dataclass(frozen=True, kw_only=True)
class CliRequest:
    """What is wanted of one run."""

    prompt: str
    model: str | None
    """None is the CLI's own default."""
    edits: bool
    effort: Effort | None
    cwd: Path
    home: Path
    """New for this run, and removed after it."""
    env: Mapping[str, str]
    """The variables that it will get."""
    has_login_file: bool
    settings: Settings
    """Those of its `Route`."""

    def model_flag(self) -> list[str]:
        # Joined, so that a model id can never be taken for a flag.
        return [f"--model={self.model}"] if self.model else []


@dataclass(frozen=True)
class CliInvocation:
    arguments: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Texts to put in its home first, by relative path."""
    stdin: str | None = None
    """What it reads in place of the prompt."""


@dataclass
class CliOutcome:
    """What a CLI's events have reported so far."""

    record: Callable[[Literal["assistant", "call", "result"], str, str | None], None]
    answer: str = ""
    pieces: list[str] = field(default_factory=list)
    """Of a message that is still being streamed."""
    usage: Usage | None = None
    finished: bool = False
    complaint: Complaint | None = None
    last_warning: str = ""
    """The cause, if a failure that names none follows."""
    should_stop: bool = False
    """Whether it is retrying what cannot succeed, and should be stopped."""

    def retrying(self, complaint: Complaint) -> None:
        """Stop the run on a permanent error. Some CLIs would retry a rejected login for minutes."""
        if complaint.http_status == 401 or complaint.kind == "no_credit":
            self.complaint, self.should_stop = complaint, True

    def said(self, text: str) -> None:
        self.answer = text
        self.record("assistant", text, None)

    def called(self, tool: str, arguments: object) -> None:
        self.record("call", _as_text(arguments), tool)

    def received(self, output: object, tool: str | None = None) -> None:
        self.record("result", _as_text(output), tool)


@dataclass(frozen=True, kw_only=True)
class AgentCli:
    executable: str
    family: str | None
    """None if it reaches many vendors' models."""
    package: str
    """On npm."""
    login_hint: str
    keys: tuple[str, ...]
    """Variables of which any one logs it in."""
    keys_need: str | None = None
    """A variable without which the keys are another vendor's, and must not be sent to this one."""
    settings: tuple[str, ...] = ()
    """Other variables that its login may need."""
    login_file: LoginFile | None = None
    takes_effort: bool = False
    route: Callable[[User], Route]
    """Raises `NoRoute`."""
    start: Callable[[CliRequest], CliInvocation]
    read: Callable[[Event, CliOutcome], None]

    @property
    def install_hint(self) -> str:
        return f"npm install -g {self.package}"

    def has_login(self, environ: Mapping[str, str]) -> bool:
        variables = self.variables(environ)
        with suppress(NoRoute, AttributeError, LookupError, TypeError, ValueError):
            variables |= self.route(User(environ, None)).env  # Its own files may hold a key.
        return bool(variables.keys() & self.keys or self.stored_login(environ))

    def stored_login(self, environ: Mapping[str, str]) -> dict[str, Any] | None:
        return self.login_file.read(environ) if self.login_file else None

    def variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The part of the user's environment that its login needs."""
        keys = () if self.keys_need and not environ.get(self.keys_need) else self.keys
        return {name: environ[name] for name in (*keys, *self.settings) if environ.get(name)}


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
