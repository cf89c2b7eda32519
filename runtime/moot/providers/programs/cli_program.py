"""Run a known agent CLI in a home of its own, and follow its events."""

from __future__ import annotations

import json
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import trio

from moot.providers.programs.agent_cli import Account, AgentCli, Complaint, Order
from moot.providers.programs.program import MAX_COMPLAINT_CHARS, Job, Program
from moot.providers.programs.secrets import Secrets
from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.model import ErrorKind, ModelError, Reply
from moot_sandbox.confinement.policy import Mount

if TYPE_CHECKING:
    from moot_sandbox.confinement.sandbox import Sandbox

DEFAULT_MODEL = "default"

_KIND_OF_STATUS: dict[int, ErrorKind] = {
    400: "bad_request",
    401: "auth",
    402: "no_credit",
    403: "auth",
    404: "unknown_model",
    413: "too_large",
    429: "rate_limit",
}
# Most CLIs pass on their API's answer only as prose, which is all there is to go by.
_STATUS_IN_PROSE = re.compile(r"(?:status|error|code)\W{1,4}([45]\d\d)\b", re.IGNORECASE)
_KIND_OF_WORDS: dict[ErrorKind, re.Pattern[str]] = {
    "no_credit": re.compile(r"insufficient_quota|quota exceeded\. check|credit balance|usage limit", re.I),
    "too_large": re.compile(r"context[_ ](length|window)|prompt is too long|token count.{0,30}exceeds", re.I),
    "auth": re.compile(r"api[_ ]key[_ ](not valid|invalid)|not logged in", re.I),
}


@dataclass(frozen=True, kw_only=True)
class CliProgram(Program):
    cli: AgentCli

    async def _converse(self, job: Job, argv: list[str], sandbox: Sandbox) -> Reply:
        cli = self.cli
        env = {name: self.environ[name] for name in (*cli.keys, *cli.settings) if self.environ.get(name)}
        login = cli.login_file.read(self.environ)
        # Not the sandbox's own home, which lasts and is seen by whatever runs there next.
        with tempfile.TemporaryDirectory(prefix="moot-login-", ignore_cleanup_errors=True) as folder:
            # Side by side, because Codex distrusts a home within the temporary folder.
            home, temporary = Path(folder, "home"), Path(folder, "tmp")
            home.mkdir()
            temporary.mkdir()
            env = {**sandbox.env, **env, "HOME": str(home), "TMPDIR": str(temporary)}
            model = None if self.model_id == DEFAULT_MODEL else self.model_id
            start = cli.start(
                Order(model=model, edits=job.edits, effort=job.effort, cwd=sandbox.cwd, home=home, env=env)
            )
            copies = {cli.login_file.copy_path: json.dumps(login)} if login else {}
            for name, text in {**start.files, **copies}.items():
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                (home / name).write_text(text, encoding="utf-8")
            sandbox = replace(
                sandbox, mounts=[*sandbox.mounts, Mount(Path(folder), "write")], env={**env, **start.env}
            )
            secrets = Secrets.among(sandbox.env, login or {})
            return await self._follow(job, [*argv, *start.arguments], sandbox, secrets)

    async def _follow(self, job: Job, argv: list[str], sandbox: Sandbox, secrets: Secrets) -> Reply:
        def record(role: Literal["assistant", "call", "result"], text: str, tool: str | None) -> None:
            job.record(TranscriptEntry(role=role, text=secrets.hide(text), tool=tool))

        def take(chunk: bytes) -> None:
            pending.extend(chunk)
            if b"\n" in chunk:
                *lines, pending[:] = pending.split(b"\n")
                for line in lines:
                    # Warnings share the stream, and a new version may add events of any shape.
                    with suppress(ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
                        self.cli.read(json.loads(line), account)
            if account.hopeless:
                running.cancel()

        account, pending = Account(record), bytearray()
        with trio.CancelScope() as running:
            done = await sandbox.run(
                argv, stdin=job.prompt.encode(errors="replace"), keep=64 << 10, on_stdout=take
            )
            take(b"\n")
        if account.complaint and (account.hopeless or not done.limit):
            raise self._explained(account.complaint, secrets)
        if not done.ok:
            raise self._failure(done, secrets)
        if not account.finished:
            raise ModelError(
                "failed", f"{self.name} ended without an answer that Moot can read. {self._install_remedy()}"
            )
        return Reply(secrets.hide(account.answer), usage=account.usage)

    def _explained(self, complaint: Complaint, secrets: Secrets) -> ModelError:
        kind = _kind_of(complaint)
        remedies: dict[ErrorKind, str] = {
            "auth": self.cli.login_hint,
            "unknown_model": f"Check the model id in {self.id}.",
            "no_credit": "Add credit to the account, or wait for its allowance to renew.",
            "too_large": "Send less context.",
        }
        said = " ".join(secrets.hide(complaint.message).split())[:MAX_COMPLAINT_CHARS].rstrip(".")
        return ModelError(kind, f"{self.name} failed: {said}. {remedies.get(kind, '')}".rstrip())

    def _install_remedy(self) -> str:
        return f"Install its current version with `{self.cli.install_hint}`."


def _kind_of(complaint: Complaint) -> ErrorKind:
    for kind, words in _KIND_OF_WORDS.items():
        if words.search(complaint.message):
            return kind
    in_prose = _STATUS_IN_PROSE.search(complaint.message)
    status = complaint.status or (int(in_prose[1]) if in_prose else 0)
    return "unavailable" if status >= 500 else _KIND_OF_STATUS.get(status, "failed")
