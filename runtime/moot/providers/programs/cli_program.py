"""Run a known agent CLI in a home of its own, and follow its events."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import trio

from moot.providers.programs.agent_cli import AgentCli, CliOutcome, CliRequest, Complaint
from moot.providers.programs.folders import private_folder
from moot.providers.programs.program import MAX_COMPLAINT_CHARS, Program, ProgramTask
from moot.providers.programs.route import NoRoute, Route, User
from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.calls.model import ModelError, Reply
from moot_actors.kernel.results import ErrorKind
from moot_sandbox.confinement.policy import Mount
from moot_sandbox.secrets.known import KnownSecrets

if TYPE_CHECKING:
    from moot_sandbox.confinement.sandbox import Sandbox

DEFAULT_MODEL = "default"
_UNEXPECTED_EVENT = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


@dataclass(frozen=True, kw_only=True)
class CliProgram(Program):
    cli: AgentCli

    @property
    def takes_effort(self) -> bool:
        return self.cli.takes_effort

    def route(self) -> Route:
        """Read the user's choice of service from the CLI's own settings. Raises `NoRoute`."""
        model = None if self.model_id == DEFAULT_MODEL else self.model_id
        try:
            return self.cli.route(User(self.environ, model, self.variables))
        except (AttributeError, LookupError, TypeError, ValueError):
            raise NoRoute("Moot cannot read the format of its config. Check that the program runs.") from None

    def secrets(self) -> KnownSecrets:
        """Return the credentials that a run would be given now. Raises `NoRoute`."""
        route, login = self.route(), self.cli.stored_login(self.environ)
        return KnownSecrets.among(self.cli.variables(self.environ), route.env, route.settings, login or {})

    async def _run_prompt(self, job: ProgramTask, argv: list[str], sandbox: Sandbox) -> Reply:
        try:
            route = self.route()
        except NoRoute as problem:
            raise ModelError("failed", f"{self.name} was not run: {problem}") from None
        login = self.cli.stored_login(self.environ)
        if login and route.provider:
            # An entry that is named by a URL is a login to a company's own config server.
            login = {name: entry for name, entry in login.items() if name == route.provider or "://" in name}
        # Not the sandbox's own home, which lasts and is seen by whatever runs there next.
        async with private_folder() as folder:
            # They are siblings, because Codex does not trust a home inside the temporary folder.
            home, temporary = folder.path / "home", folder.path / "tmp"
            home.mkdir()
            temporary.mkdir()
            env = {
                **sandbox.env,
                **self.cli.variables(self.environ),
                **route.env,
                "HOME": str(home),
                "TMPDIR": str(temporary),
            }
            request = CliRequest(
                prompt=job.prompt,
                model=route.model,
                edits=job.edits,
                effort=job.effort,
                cwd=sandbox.cwd,
                home=home,
                env=env,
                has_login_file=login is not None,
                settings=route.settings,
            )
            start = self.cli.start(request)
            copy = {self.cli.login_file.copy_path: json.dumps(login)} if login and self.cli.login_file else {}
            for name, text in {**start.files, **copy}.items():
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                (home / name).write_bytes(text.encode(errors="replace"))
            with_home = replace(
                sandbox,
                mounts=[*sandbox.mounts, Mount(folder.path, "write")],
                env={**env, **start.env},
                descriptors=[*sandbox.descriptors, folder.descriptor],
            )
            secrets = KnownSecrets.among(env, login or {}, route.settings)
            job.on_secrets(secrets)
            return await self._follow(
                replace(job, prompt=start.stdin or job.prompt),
                [*argv, *start.arguments],
                with_home,
                secrets,
            )

    async def _follow(
        self, job: ProgramTask, argv: list[str], sandbox: Sandbox, secrets: KnownSecrets
    ) -> Reply:
        def record(role: Literal["assistant", "call", "result"], text: str, tool: str | None) -> None:
            job.record(TranscriptEntry(role=role, text=secrets.hide(text), tool=tool))

        def take(chunk: bytes) -> None:
            pending.extend(chunk)
            if b"\n" in chunk:
                *lines, pending[:] = pending.split(b"\n")
                for line in lines:
                    # Warnings share the stream, and a new version may add events of any shape.
                    with suppress(*_UNEXPECTED_EVENT):
                        self.cli.read(json.loads(line), outcome)
            if outcome.should_stop:
                running.cancel()

        outcome, pending = CliOutcome(record), bytearray()
        with trio.CancelScope() as running:
            done = await sandbox.run(
                argv, stdin=job.prompt.encode(errors="replace"), keep=64 << 10, on_stdout=take
            )
            take(b"\n")
        if outcome.complaint and outcome.should_stop:
            raise self._explained(outcome.complaint, secrets)
        if outcome.complaint and not done.limit:
            raise self._explained(outcome.complaint.with_status_from(done.stderr), secrets)
        if not done.ok:
            raise self._failure(done, secrets)
        if not outcome.finished:
            raise ModelError(
                "failed", f"{self.name} ended without an answer that Moot can read. {self._install_advice()}"
            )
        return Reply(secrets.hide(outcome.answer), usage=outcome.usage)

    def _explained(self, complaint: Complaint, secrets: KnownSecrets) -> ModelError:
        remedies: dict[ErrorKind, str] = {
            "auth": self.cli.login_hint,
            "unknown_model": f"Check the model id in {self.id}.",
            "no_credit": "Add credit to the account, or wait for its usage limit to reset.",
            "too_large": "Send less context.",
        }
        said = " ".join(secrets.hide(complaint.message).split())[:MAX_COMPLAINT_CHARS].rstrip(".")
        message = f"{self.name} failed: {said}. {remedies.get(complaint.kind, '')}".rstrip()
        return ModelError(complaint.kind, message, retry_after=complaint.retry_after)

    def _install_advice(self) -> str:
        return f"Install its current version with `{self.cli.install_hint}`."
