"""What all programs have in common: one object that answers as a model and works as an agent."""

from __future__ import annotations

import os
import shutil
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from moot.providers.programs.agent_cli import Complaint
from moot.providers.programs.folders import private_folder
from moot_actors.agent.assignment import Agent, Assignment, TranscriptEntry
from moot_actors.calls.metering import Generation
from moot_actors.calls.model import Effort, ModelError, ModelRequest, OnOutput, Reply, UserMessage
from moot_actors.calls.observing import observed
from moot_actors.kernel.events import ToolUsed
from moot_sandbox.confinement.host import home_folder, network_settings
from moot_sandbox.confinement.policy import Grant, Isolation, Mount
from moot_sandbox.errors import SandboxUnavailable
from moot_sandbox.secrets.known import KnownSecrets

if TYPE_CHECKING:
    from moot_sandbox.confinement.process import Completed
    from moot_sandbox.confinement.sandbox import Sandbox

MAX_TRANSCRIPT_ENTRIES = 1_000
MAX_ENTRY_CHARS = 4_000
MAX_COMPLAINT_CHARS = 500
_NO_EFFORT = "has no effort setting, and ran with its default"


@dataclass(frozen=True, kw_only=True)
class ProgramTask:
    prompt: str
    edits: bool
    """Whether it works on files. If not, it gets no tools."""
    effort: Effort | None
    record: Callable[[TranscriptEntry], None] = lambda entry: None
    on_secrets: Callable[[KnownSecrets], None] = lambda secrets: None
    """Called with the credentials that the program gets, since it may copy them into its patch."""


@dataclass(frozen=True, kw_only=True)
class Program(Agent):
    """Implements both `Model` and `Agent`."""

    provider_id: str
    model_id: str
    command: tuple[str, ...]
    variables: tuple[str, ...]
    mounts: tuple[str, ...]
    environ: Mapping[str, str] = field(repr=False)
    isolation: Isolation

    @property
    def id(self) -> str:
        return f"{self.provider_id}/{self.model_id}"

    @property
    def name(self) -> str:
        return Path(self.command[0]).name

    @property
    def takes_effort(self) -> bool:
        return False

    def problem(self) -> str | None:
        """Return why it cannot be run and how to fix that, or None."""
        return (
            None
            if self._locate()
            else f"{self.command[0]} is not a program on PATH. {self._install_advice()}"
        )

    async def generate(self, request: ModelRequest, on_output: OnOutput) -> Reply:
        """Ask it in an empty folder. Where no sandbox starts it runs under the keeper alone."""
        # Imported here so that looking for installed programs does not load psutil.
        from moot_sandbox.confinement.mechanisms import UNCONFINED, choose_mechanism
        from moot_sandbox.confinement.sandbox import Sandbox

        if request.tools:
            raise ModelError("bad_request", f"{self.name} is a program, and cannot call Moot's tools.")
        try:
            mechanism = await choose_mechanism(self.isolation.mode)
        except SandboxUnavailable:
            mechanism = UNCONFINED
        prompt = "\n\n".join(filter(None, [request.system, *(message.text for message in request.messages)]))
        async with private_folder() as folder:
            empty = folder.path / "empty"
            empty.mkdir()
            mounts, scratch = [Mount(empty, "write")], folder.path / "scratch"
            sandbox = Sandbox(mechanism, empty, mounts, {}, scratch, descriptors=[folder.descriptor])
            sandbox = replace(sandbox.granted(self._toolchains), memory_mb=self.isolation.memory_mb)
            reply = await self._run_task(
                ProgramTask(prompt=prompt, edits=False, effort=request.effort), sandbox
            )
        # Output is reported only at the end, or a long silence after the first line would count as a stall.
        on_output(reply.text)
        return replace(reply, caveat=_NO_EFFORT) if request.effort and not self.takes_effort else reply

    async def work(self, assignment: Assignment) -> str:
        """Run it in the workspace. The ledger sees all its model calls as one generation."""
        run, member, transcript = assignment.run, assignment.member, assignment.transcript

        def record(entry: TranscriptEntry) -> None:
            if len(transcript) < MAX_TRANSCRIPT_ENTRIES:
                transcript.append(entry.model_copy(update={"text": _shortened(entry.text)}))
            elif len(transcript) == MAX_TRANSCRIPT_ENTRIES:
                transcript.append(
                    TranscriptEntry(role="result", text="[The rest of the transcript was dropped.]")
                )
            if entry.role == "call":
                seat, tool, summary = assignment.step.seat, entry.tool or "", entry.text[:120]
                run.emit(ToolUsed(run_id=run.id, at_ms=run.now_ms, member=seat, tool=tool, summary=summary))

        job = ProgramTask(
            prompt=assignment.prompt,
            edits=True,
            effort=run.policy.effort,
            record=record,
            on_secrets=run.secrets.known.update,
        )
        request = ModelRequest(
            system="", messages=(UserMessage(job.prompt),), max_output_tokens=member.output_tokens
        )
        generation = Generation(member, request, assignment.step, assignment.deadline)
        record(TranscriptEntry(role="user", text=job.prompt))
        if job.effort and not self.takes_effort:
            run.note(f"{self.id} {_NO_EFFORT}.")
        async with run.meter.turn(member, assignment.deadline), observed(run, generation):
            run.report(assignment.step, "running", timeout_ms=assignment.deadline.timeout_ms)
            generation.began = True
            generation.reply = await self._run_task(job, assignment.sandbox)
        return generation.reply.text

    @abstractmethod
    async def _run_prompt(self, job: ProgramTask, argv: list[str], sandbox: Sandbox) -> Reply:
        """Run `argv` on the job's prompt, or raise `ModelError`."""

    def _install_advice(self) -> str:
        return f"Install it, or correct provider.{self.provider_id}.command."

    def _failure(self, done: Completed, secrets: KnownSecrets) -> ModelError:
        """Return the error for a run that failed without reporting a reason."""
        if done.limit:
            return ModelError("failed", f"{self.name} was stopped: it {done.limit_message}.")
        said = secrets.hide((done.stderr.strip() or done.stdout.strip()).decode(errors="replace"))
        message = f"{self.name} exited with code {done.exit_code}"
        if said:
            message += ": " + " ".join(said.split())[-MAX_COMPLAINT_CHARS:]
        # A wrapper script ends with its agent's error. Earlier output is the work, and may say anything.
        endings = [
            output.decode(errors="replace").strip().rpartition("\n")[2]
            for output in (done.stderr, done.stdout)
        ]
        for ending in endings:
            complaint = Complaint(ending[-MAX_COMPLAINT_CHARS:])
            if complaint.kind in ("no_credit", "rate_limit", "unavailable"):
                return ModelError(complaint.kind, message, retry_after=complaint.retry_after)
        return ModelError("failed", message)

    async def _run_task(self, job: ProgramTask, sandbox: Sandbox) -> Reply:
        from moot_sandbox.ecosystems.toolchains import installation

        if (executable := self._locate()) is None:
            raise ModelError("failed", self.problem() or "")
        arguments = self.command[1:]
        # An argument such as the script of `python3 /path/agent.py` is part of the program.
        scripts = [path for path in map(Path, arguments) if path.is_absolute() and os.path.isfile(path)]  # noqa: PTH113
        named = Grant(
            tuple(map(Mount, [*scripts, *map(self._expand, self.mounts)])),
            {name: self.environ[name] for name in self.variables if name in self.environ},
        )
        sandbox = sandbox.granted(
            installation(executable, self.environ), network_settings(self.environ), named
        )
        return await self._run_prompt(job, [str(executable), *arguments], replace(sandbox, network=True))

    def _locate(self) -> Path | None:
        program = str(self._expand(self.command[0])) if "/" in self.command[0] else self.command[0]
        found = shutil.which(program, path=self.environ.get("PATH", os.defpath))
        return Path(found).absolute() if found else None

    def _expand(self, path: str) -> Path:
        if path == "~" or path.startswith("~/"):
            return home_folder(self.environ) / path[2:]
        return Path(path).absolute()

    @cached_property
    def _toolchains(self) -> Grant:
        from moot_sandbox.ecosystems.toolchains import toolchains

        return toolchains(self.environ)


def _shortened(text: str) -> str:
    if len(text) <= MAX_ENTRY_CHARS:
        return text
    half = MAX_ENTRY_CHARS // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[-half:]}"
