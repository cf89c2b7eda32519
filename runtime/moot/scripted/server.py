"""The scripted provider serves Chat Completions on a loopback port."""

import inspect
import itertools
import json
import random
import socket
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Self

import h11
import trio

from moot.providers.http.presets import Kind
from moot.scripted.chat import CHAT_COMPLETIONS, error
from moot.scripted.connection import HttpConnection, HttpRequest
from moot.scripted.responder import Responder
from moot.scripted.script import Action, Answer, Json, Request, Script, Status
from moot.scripted.wire import WireFormat

_BACKLOG = 4_096


class ScriptedProvider:
    """Serves `script` from a thread of its own while its `with` block runs.

    `models` are the ones that it lists; it answers for any. With `split`, bodies go out in pieces of
    1 to that many bytes, the same on every run. A long benchmark turns `record` off. If the script
    raises, the client gets a 400 and the exception is raised again when the block ends.
    """

    formats: Sequence[WireFormat] = (CHAT_COMPLETIONS,)

    def __init__(
        self, script: Script, *, models: Sequence[str] = (), split: int | None = None, record: bool = True
    ) -> None:
        self.script = script
        self.requests: list[Request] = []
        self.connections = 0
        self.models = models
        self._piece_size = partial(random.Random(0).randint, 1, split) if split else None
        self._record = record
        self._numbers = itertools.count(1)
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        listening = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.url = f"http://127.0.0.1:{listening.getsockname()[1]}"
        started: Future[tuple[trio.lowlevel.TrioToken, trio.CancelScope]] = Future()

        async def serve() -> None:
            with trio.CancelScope() as scope:
                started.set_result((trio.lowlevel.current_trio_token(), scope))
                listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
                await trio.serve_listeners(self._serve_connection, [listener])

        self._thread = threading.Thread(target=trio.run, args=(serve,), name="scripted provider", daemon=True)
        self._thread.start()
        self._token, self._scope = started.result()
        return self

    def __exit__(self, *_: object) -> None:
        self._token.run_sync_soon(self._scope.cancel)
        self._thread.join()
        if self._failure:
            raise self._failure

    def base_url(self, kind: Kind = "openai-compatible") -> str:
        """Return the `baseURL` for a provider of this kind, which must be one of `formats`."""
        return self.url + {wire.kind: wire.base_path for wire in self.formats}[kind]

    def config(self) -> Json:
        """Return a config for `open_runtime` with arenas on, and a member `scripted/NAME` for each model."""
        models = {name: {"cost": {"input": 0, "output": 0}} for name in self.models or ("a", "b", "c")}
        provider = {"options": {"baseURL": self.base_url()}, "models": models}
        return {"discover": False, "provider": {"scripted": provider}, "modes": {"arena": {"enabled": True}}}

    def describe_models(self, path: str, headers: Mapping[str, str]) -> Json | None:
        """Return the answer to a request about the server's models, or None for any other path."""
        if path != "/v1/models":
            return None
        listed = [
            {"id": name, "object": "model", "created": 0, "owned_by": "scripted"} for name in self.models
        ]
        return {"object": "list", "data": listed}

    async def _serve_connection(self, stream: trio.SocketStream) -> None:
        self.connections += 1
        connection = HttpConnection(stream, self._piece_size)
        with suppress(trio.BrokenResourceError, h11.ProtocolError):
            while incoming := await connection.receive():
                await self._answer(connection, incoming)

    async def _answer(self, connection: HttpConnection, incoming: HttpRequest) -> None:
        for wire in self.formats:
            try:
                request = wire.read(incoming.target, incoming.headers, json.loads(incoming.body or b"{}"))
            except (ValueError, LookupError, TypeError, AttributeError) as problem:
                return await connection.respond(400, error(400, f"malformed request: {problem!r}"))
            if request:
                if self._record:
                    self.requests.append(request)
                responder = Responder(connection, wire, request, next(self._numbers))
                return await responder.send(await self._ask_script(request))
        if described := self.describe_models(incoming.target.partition("?")[0], incoming.headers):
            return await connection.respond(200, described)
        return await connection.respond(404, error(404, "no such path"))

    async def _ask_script(self, request: Request) -> Action:
        try:
            returned = self.script(request)
            action = await returned if inspect.isawaitable(returned) else returned
            if isinstance(action, dict):
                return Answer(json.dumps(action))
            if not isinstance(action, Action | str):
                raise TypeError(f"a script cannot return {action!r}")
        except Exception as failure:
            self._failure = self._failure or failure
            return Status(400, f"the script raised {failure!r}")
        return Answer(action) if isinstance(action, str) else action
