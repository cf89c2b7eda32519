"""Carries out a script's action on a connection."""

from dataclasses import dataclass, replace

import trio

from moot.scripted.connection import Connection, encode
from moot.scripted.formats.base import Turn
from moot.scripted.routes import FORMATS, wants_stream
from moot.scripted.script import (
    Action,
    Answer,
    Cut,
    Hang,
    Json,
    Raw,
    Request,
    Reset,
    Stall,
    Status,
    StreamError,
)
from moot_actors.model import Usage

_CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Performance:
    connection: Connection
    request: Request
    number: int
    """Makes ids unique."""

    async def give(self, action: Action) -> None:
        """A response that is left unfinished makes the server close the connection."""
        connection, request = self.connection, self.request
        form = FORMATS[request.kind]
        match action:
            case Answer():
                await trio.sleep(action.delay)
                if action.stream and wants_stream(request):
                    done = b"data: [DONE]\n\n" if request.kind == "openai-compatible" else b""
                    frames = map(self._frame, form.events(self._turn(action)))
                    self._start_stream()
                    await connection.write(b"".join(frames) + done, last=True)
                else:
                    await connection.respond(200, form.whole(self._turn(action)))
            case Status(code, body, headers):
                await connection.respond(
                    code, form.error(code, body) if isinstance(body, str) else body, headers
                )
            case StreamError(message, code, after):
                await self._send_half(after)
                await connection.write(self._frame(form.error(code, message)), last=True)
            case Reset():
                connection.reset_on_close()
            case Hang():
                await connection.wait_for_hang_up()
            case Cut(answer):
                await self._send_half(answer)
            case Stall(answer, interval):
                await self._send_half(answer)
                while True:
                    await trio.sleep(interval)
                    await connection.write(self._keep_alive())
            case Raw(body, content_type, endless):
                connection.start(200, content_type)
                while endless:
                    await connection.write(body)
                await connection.write(body, last=True)

    def _turn(self, answer: Answer) -> Turn:
        calls = [
            replace(call, id=call.id or f"call_{self.number}_{place}")
            for place, call in enumerate(answer.tool_calls)
        ]
        usage = answer.usage
        if isinstance(usage, str):
            written = answer.reasoning + answer.text + "".join(str(call.arguments) for call in calls)
            usage = Usage(input_tokens=_estimate(self.request.text), output_tokens=_estimate(written))
        return Turn(
            str(self.number), self.request.model, answer.text, answer.reasoning, calls, answer.ending, usage
        )

    def _start_stream(self) -> None:
        self.connection.start(
            200, "application/x-ndjson" if self.request.kind == "ollama" else "text/event-stream"
        )

    async def _send_half(self, answer: Answer | str | None) -> None:
        events = []
        if answer is not None:
            answer = Answer(answer) if isinstance(answer, str) else answer
            await trio.sleep(answer.delay)
            events = FORMATS[self.request.kind].events(self._turn(answer))
        self._start_stream()
        await self.connection.write(b"".join(map(self._frame, events[: (len(events) + 1) // 2])))

    def _frame(self, event: Json) -> bytes:
        if self.request.kind == "ollama":
            return encode(event) + b"\n"
        name = f"event: {event['type']}\n".encode() if "type" in event else b""
        return name + b"data: " + encode(event) + b"\n\n"

    def _keep_alive(self) -> bytes:
        if self.request.kind == "anthropic":
            return self._frame({"type": "ping"})
        return b"\n" if self.request.kind == "ollama" else b": keep-alive\n\n"


def _estimate(text: str) -> int:
    return len(text) // _CHARACTERS_PER_TOKEN + 1
