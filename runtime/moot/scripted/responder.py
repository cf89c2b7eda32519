"""Turn a script's action into bytes on a connection."""

from dataclasses import dataclass, replace

import trio

from moot.scripted.connection import HttpConnection
from moot.scripted.script import (
    Action,
    Answer,
    Cut,
    Hang,
    Raw,
    Request,
    Reset,
    Stall,
    Status,
    StreamError,
)
from moot.scripted.wire import Completion, WireFormat
from moot_actors.calls.model import Usage

_CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Responder:
    """Answers one request in its wire format."""

    connection: HttpConnection
    wire: WireFormat
    request: Request
    number: int
    """The request's number, which makes the ids in the response unique."""

    async def send(self, action: Action) -> None:
        """Carry out an action. If it leaves the response unfinished, the server closes the connection."""
        connection, wire = self.connection, self.wire
        match action:
            case Answer():
                await trio.sleep(action.delay)
                if action.stream and wire.wants_stream(self.request):
                    frames = map(wire.frame, wire.events(self._complete(action)))
                    connection.start(200, wire.stream_type)
                    await connection.write(b"".join(frames) + wire.stream_end, last=True)
                else:
                    await connection.respond(200, wire.whole(self._complete(action)))
            case Status(code, body, headers):
                await connection.respond(
                    code, wire.error(code, body) if isinstance(body, str) else body, headers
                )
            case StreamError(message, code, after):
                await self._send_half(after)
                await connection.write(wire.frame(wire.error(code, message)), last=True)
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
                    await connection.write(wire.keep_alive)
            case Raw(body, content_type, endless):
                connection.start(200, content_type)
                while endless:
                    await connection.write(body)
                await connection.write(body, last=True)

    def _complete(self, answer: Answer) -> Completion:
        calls = [
            replace(call, id=call.id or f"call_{self.number}_{index}")
            for index, call in enumerate(answer.tool_calls)
        ]
        usage = answer.usage
        if isinstance(usage, str):
            written = answer.reasoning + answer.text + "".join(str(call.arguments) for call in calls)
            usage = Usage(input_tokens=_estimate(self.request.text), output_tokens=_estimate(written))
        return Completion(
            str(self.number), self.request.model, answer.text, answer.reasoning, calls, answer.ending, usage
        )

    async def _send_half(self, answer: Answer | str | None) -> None:
        events = []
        if answer is not None:
            answer = Answer(answer) if isinstance(answer, str) else answer
            await trio.sleep(answer.delay)
            events = self.wire.events(self._complete(answer))
        self.connection.start(200, self.wire.stream_type)
        await self.connection.write(b"".join(map(self.wire.frame, events[: (len(events) + 1) // 2])))


def _estimate(text: str) -> int:
    return len(text) // _CHARACTERS_PER_TOKEN + 1
