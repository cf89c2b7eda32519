"""Keeping a paste whole.

Textual takes what follows an escape character in a paste for keystrokes, so a line break in a coloured log
would send half a prompt.
"""

import re
from collections.abc import Iterable

from textual._xterm_parser import XTermParser
from textual.drivers import linux_driver
from textual.message import Message

_START, _END = "\x1b[200~", "\x1b[201~"
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~])?")


class PasteParser(XTermParser):
    """Holds a paste back until it ends, and takes the escape codes out of it."""

    _pasted: str | None = None
    _tail = ""
    """The last characters passed on, since a marker can be split between two reads."""

    def feed(self, data: str) -> Iterable[Message]:
        if not data:
            yield from super().feed(data)
        while data:
            if self._pasted is None:
                seen = self._tail + data
                head, marker, data = seen.partition(_START)
                yield from super().feed((head + marker)[len(self._tail) :])
                self._tail, self._pasted = ("", "") if marker else (seen[1 - len(_START) :], None)
            else:
                text, marker, data = (self._pasted + data).partition(_END)
                self._pasted = None if marker else text
                if marker:
                    yield from super().feed(_ESCAPES.sub("", text) + marker)


def keep_pastes_whole() -> None:
    vars(linux_driver)["XTermParser"] = PasteParser  # The driver offers no way to give it a parser.
