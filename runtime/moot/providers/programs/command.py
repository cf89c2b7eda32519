"""The `command` provider: the prompt on standard input, the reply on standard output."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from moot.providers.programs.program import Program, ProgramTask
from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.calls.model import Reply
from moot_sandbox.secrets.known import KnownSecrets

if TYPE_CHECKING:
    from moot_sandbox.confinement.sandbox import Sandbox

MAX_REPLY_BYTES = 4 << 20
MAX_WORK_LOG_BYTES = 32 << 20


class CommandProgram(Program):
    async def _run_prompt(self, job: ProgramTask, argv: list[str], sandbox: Sandbox) -> Reply:
        # Imported here so that looking for installed programs does not load psutil.
        from moot_sandbox.confinement.process import Capture

        secrets = KnownSecrets.among(sandbox.env)
        job.on_secrets(secrets)
        said = Capture(MAX_REPLY_BYTES)
        try:
            done = await replace(sandbox, env={**sandbox.env, "MOOT_MODEL": self.model_id}).run(
                argv,
                stdin=job.prompt.encode(errors="replace"),
                max_output=MAX_WORK_LOG_BYTES if job.edits else MAX_REPLY_BYTES,
                keep=64 << 10,
                on_stdout=said.add,
            )
        finally:
            text = secrets.hide(said.kept().decode("utf-8-sig", errors="replace")).strip()
            if text:
                job.record(TranscriptEntry(role="assistant", text=text))
        if not done.ok:
            raise self._failure(done, secrets)
        return Reply(text)
