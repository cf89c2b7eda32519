"""Get a provider's key from `options.apiKeyCommand`, and get a new one when it expires."""

import os
import signal
import subprocess
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import trio

from moot.providers.http.endpoint import Endpoint
from moot.providers.http.failures import KeyRejected, quoted
from moot_actors.calls.model import ModelError

MAX_SECONDS = 60
MAX_OUTPUT_BYTES = 64_000
# Calls that were waiting for a command that failed get its error, and do not each run it again.
FAILURE_MEMORY_SECONDS = 5

Value = TypeVar("Value")


class KeyCommand:
    """Runs the command once for all the calls of a provider, and again after the server rejects its key."""

    def __init__(self, provider_id: str, command: str | Sequence[str], environ: Mapping[str, str]) -> None:
        self._setting = f"provider.{provider_id}.options.apiKeyCommand"
        self._arguments = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
        self._environ = environ
        self._lock = trio.Lock()
        self._current: Endpoint | None = None
        self._failure = ""
        self._failed_at = -float("inf")

    async def authorise(self, endpoint: Endpoint, rejected: Endpoint | None = None) -> Endpoint:
        """Return the endpoint with a key. Raises `ModelError` if the command fails.

        `rejected` is an earlier result that the server refused. If another call has replaced it since, the
        command is not run again.
        """
        async with self._lock:
            if self._current is not None and self._current is not rejected:
                return self._current
            if trio.current_time() < self._failed_at + FAILURE_MEMORY_SECONDS:
                raise ModelError("auth", self._failure)
            try:
                self._current = replace(endpoint, key=await self._run(rejected or endpoint))
            except _CommandFailed as cause:
                self._failure = f"{self._setting} {cause}; run it in a terminal to check it"
                self._failed_at = trio.current_time()
                raise ModelError("auth", self._failure) from None
            return self._current

    async def _run(self, endpoint: Endpoint) -> str:
        # Not in the project, where a stranger's file or an agent's edit could change what the command runs.
        home = Path(self._environ.get("HOME") or "/")
        try:
            process = await trio.lowlevel.open_process(
                self._arguments,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=home if home.is_dir() else "/",
                env=self._environ,
                start_new_session=True,
            )
        except OSError as error:
            raise _CommandFailed(f"could not be started ({error.strerror})") from None
        with trio.move_on_after(MAX_SECONDS) as timeout:
            output, errors = await _communicate(process)
        if timeout.cancelled_caught:
            raise _CommandFailed(f"did not finish in {MAX_SECONDS} s")
        if len(output) >= MAX_OUTPUT_BYTES:
            raise _CommandFailed("printed too much to be a key")
        key = output.decode("utf-8-sig", errors="replace").strip()
        if process.returncode:
            # A command that is traced, or fails late, may have printed a key to both streams.
            said = replace(endpoint, key=key).redact(errors.decode(errors="replace"))
            detail = quoted(endpoint, said)
            raise _CommandFailed(f"exited with {process.returncode}" + (f" ({detail})" if detail else ""))
        if len(key.split()) != 1:
            raise _CommandFailed("must print the key and nothing else" if key else "printed no key")
        return key


class _CommandFailed(Exception):
    pass


async def _communicate(process: trio.Process) -> tuple[bytearray, bytearray]:
    """Return the process's stdout and stderr. If cancelled, kill it and all that it started."""
    output, errors = bytearray(), bytearray()

    async def collect(stream: trio.abc.ReceiveStream | None, into: bytearray) -> None:
        assert stream
        async with stream:
            while len(into) < MAX_OUTPUT_BYTES and (chunk := await stream.receive_some()):
                into += chunk

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(collect, process.stderr, errors)
            await collect(process.stdout, output)
            if await process.wait() == 0:
                nursery.cancel_scope.cancel()  # A credential helper's daemon may keep stderr open.
    except BaseException:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with trio.CancelScope(shield=True):
            await process.wait()
        raise
    return output, errors


async def with_key(endpoint: Endpoint, call: Callable[[Endpoint], Awaitable[Value]]) -> Value:
    """Make a call with the endpoint's key. If a command's key is rejected, renew it and try once more."""
    if endpoint.key_command is None:
        return await call(endpoint)
    authorised = await endpoint.key_command.authorise(endpoint)
    try:
        return await call(authorised)
    except KeyRejected:
        renewed = await endpoint.key_command.authorise(endpoint, rejected=authorised)
    return await call(renewed)
