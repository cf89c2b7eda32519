"""The ledger: one line per generation, with no prompt or reply text."""

import codecs
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import trio
from pydantic import AwareDatetime, Field, ValidationError

from moot.state.files import locked, private_opener, replace_file, unusable
from moot.state.results import to_json
from moot.state.writer import Outbox, Writer
from moot_records import Record

LEDGER_NAME = "ensemble-calls.jsonl"
MAX_BYTES = 2_000_000
# Cutting well below the cap makes the rewrite rare.
BYTES_AFTER_CUT = 1_500_000


class LedgerLine(Record):
    version: Literal[1] = 1
    time: AwareDatetime
    """When the generation ended."""
    run_id: str
    tool: str
    member: str
    phase: str
    round: int = 0
    outcome: str
    """`ok`, `timeout`, `cancelled`, or the kind of the `ModelError`."""
    duration_ms: int
    first_output_ms: int | None = None
    timeout_ms: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None = Field(allow_inf_nan=False)
    """Null is unknown."""
    prompt_sha256: str


class Ledger:
    def __init__(self, writer: Writer, folder: Path) -> None:
        self._path = folder / LEDGER_NAME
        self._outbox = Outbox[LedgerLine](writer, self._path, self._append)

    def add(self, line: LedgerLine) -> None:
        """Never blocks and never raises. A ledger that cannot be written is logged, once."""
        self._outbox.add(line)

    async def flush(self) -> None:
        await self._outbox.flush()

    async def read(self) -> list[LedgerLine]:
        """Return the lines that can be read, or raise `StateError`."""
        await self.flush()
        return (await trio.to_thread.run_sync(read_ledger, self._path.parent, abandon_on_cancel=True)).lines

    def _append(self, lines: list[LedgerLine]) -> None:
        new = "".join(to_json(line) + "\n" for line in lines).encode()
        with locked(self._path), open(self._path, "a+b", buffering=0, opener=private_opener) as file:
            size = file.tell()
            whole = size == 0 or os.pread(file.fileno(), 1, size - 1) == b"\n"
            if not whole or size + len(new) > MAX_BYTES:
                file.seek(0)
                old = file.readall()
                replace_file(self._path, _within_cap(old[: old.rfind(b"\n") + 1] + new))
            elif file.write(new) != len(new):
                file.truncate(size)
                raise unusable(self._path, "the disk is full")


def _within_cap(lines: bytes) -> bytes:
    if len(lines) <= MAX_BYTES:
        return lines
    return lines[lines.find(b"\n", len(lines) - BYTES_AFTER_CUT) + 1 :]


@dataclass(frozen=True)
class LedgerContent:
    lines: list[LedgerLine]
    unreadable: int
    """Lines that are damaged, or of a newer version."""


def read_ledger(folder: Path) -> LedgerContent:
    path = folder / LEDGER_NAME
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        data = b""
    except OSError as error:
        raise unusable(path, error) from error
    lines, unreadable = [], 0
    for text in filter(bytes.strip, data.removeprefix(codecs.BOM_UTF8).splitlines()):
        try:
            lines.append(LedgerLine.model_validate_json(text))
        except ValidationError:
            unreadable += 1
    return LedgerContent(lines, unreadable)
