"""A small versioned JSON file that several processes read and change."""

import codecs
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from moot.state.files import locked, replace_file, too_new
from moot.state.writer import Outbox, Writer
from moot_records import Record


class Versioned(Record):
    """A subclass's default `version` is the one that it reads and writes."""

    version: int = 1


Content = TypeVar("Content", bound=Versioned)


class Document(Generic[Content]):
    """A missing or damaged file reads as empty. So does a newer one, which is never overwritten."""

    def __init__(self, writer: Writer, path: Path, kind: type[Content]) -> None:
        self.changes = Outbox[Callable[[Content], None]](writer, path, self._apply)
        """Each is applied to what the file holds at that moment, under its lock."""
        self._path = path
        self._kind = kind
        self._cached: tuple[tuple[int, int, int], Content] | None = None

    def read(self) -> Content:
        """Costs one `stat` while the file is unchanged."""
        try:
            status = self._path.stat()
            stamp = (status.st_ino, status.st_mtime_ns, status.st_size)
            if self._cached is None or self._cached[0] != stamp:
                self._cached = (stamp, self._parse(self._bytes()))
        except OSError:
            return self._kind()
        return self._cached[1]

    def _bytes(self) -> bytes:
        return self._path.read_bytes().removeprefix(codecs.BOM_UTF8) if self._path.exists() else b""

    def _parse(self, data: bytes) -> Content:
        empty = self._kind()
        try:
            content = self._kind.model_validate_json(data)
        except ValidationError:
            return empty
        return content if content.version == empty.version else empty

    def _apply(self, changes: list[Callable[[Content], None]]) -> None:
        with locked(self._path):
            data = self._bytes()
            content = self._parse(data)
            if (found := _version_of(data)) > content.version:
                raise too_new(self._path, found, content.version)
            for change in changes:
                change(content)
            replace_file(self._path, content.model_dump_json(indent=1).encode() + b"\n")


def _version_of(data: bytes) -> int:
    try:
        return Versioned.model_validate_json(data).version
    except ValidationError:
        return 0
