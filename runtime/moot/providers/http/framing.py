"""Splits a response body into JSON objects.

Servers ignore `stream` and mislabel what they send, so the bytes decide between server-sent events,
JSON lines and one document. Only a line feed ends a line: U+2028 and the like are legal inside JSON.
"""

import json
from collections.abc import Iterator
from typing import Any

from moot_actors.calls.model import ModelError

Json = dict[str, Any]

# A streamed token costs some 300 bytes of framing.
MAX_BODY_BYTES = 32_000_000
# Parsing one event blocks the event loop, so its size is limited.
MAX_EVENT_VALUES = 300_000
_BOM = b"\xef\xbb\xbf"
_OTHER_SSE_LINES = (b":", b"event:", b"id:", b"retry:")


class NotJson(Exception):
    """Part of a body that should have been JSON is not."""

    def __init__(self, data: bytes) -> None:
        self.text = data.decode(errors="replace").strip()


class Framer:
    def __init__(self) -> None:
        self.done = False
        """Whether `data: [DONE]` came."""
        self.streamed = False
        """Whether any server-sent event came."""
        self._size = 0
        self._partial_line = bytearray()
        self._event: list[bytes] = []
        self._document = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Json]:
        self._size += len(chunk)
        if self._size > MAX_BODY_BYTES:
            raise ModelError("invalid", f"the response exceeded the limit of {MAX_BODY_BYTES // 10**6} MB")
        self._partial_line += chunk
        if b"\n" in chunk:
            *lines, rest = bytes(self._partial_line).split(b"\n")
            self._partial_line = bytearray(rest)
            for line in lines:
                yield from self._read_line(line)

    def finish(self) -> Iterator[Json]:
        """What the end of the body completes. An event that it cut short is dropped."""
        yield from self._read_line(bytes(self._partial_line))
        if self._event:
            yield from _parse(b"\n".join(self._event)) or ()
        # After events, a remainder is the start of a line that was cut.
        if self._document and not self.streamed:
            yield from _parse_or_raise(bytes(self._document))

    def _read_line(self, line: bytes) -> list[Json]:
        line = line.removeprefix(_BOM).strip()
        if self._document:
            self._document += b"\n" + line
        elif line.startswith(b"data:"):
            return self._read_data(line[5:].lstrip())
        elif not line:
            event, self._event = self._event, []
            return _parse_or_raise(b"\n".join(event)) if event else []
        elif not line.startswith(_OTHER_SSE_LINES):
            if (objects := _parse(line)) is not None:
                return objects
            self._document += line
        return []

    def _read_data(self, data: bytes) -> list[Json]:
        self.streamed = True
        if data == b"[DONE]":
            self.done = True
        elif not self._event and (objects := _parse(data)) is not None:
            return objects
        elif data:
            self._event.append(data)
        return []


def _parse(data: bytes) -> list[Json] | None:
    if len(data) > MAX_EVENT_VALUES and sum(map(data.count, b"{[,")) > MAX_EVENT_VALUES:
        raise ModelError("invalid", f"the response holds over {MAX_EVENT_VALUES:,} values in one event")
    try:
        value = json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    # Gemini streams a JSON array where a gateway drops `alt=sse`.
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _parse_or_raise(data: bytes) -> list[Json]:
    if (objects := _parse(data)) is None:
        raise NotJson(data)
    return objects
