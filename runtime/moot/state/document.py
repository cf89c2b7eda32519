"""A small versioned JSON file that several processes read and change."""

import codecs
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from moot.state.files import locked, replace_file, too_new
from moot.state.writer import Outbox, Writer
from moot_records import Record

logger = logging.getLogger("moot")


class Versioned(Record):
    """A subclass's default `version` is the one that it reads and writes."""

    version: int = 1


Content = TypeVar("Content", bound=Versioned)


class Document(Generic[Content]):
    """A missing, damaged or newer file reads as empty. A newer one is never overwritten."""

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
                self._cached = (stamp, self._parse(self._bytes()) or self._kind())
        except OSError:
            return self._kind()
        return self._cached[1]

    def _bytes(self) -> bytes:
        return self._path.read_bytes().removeprefix(codecs.BOM_UTF8) if self._path.exists() else b""

    def _parse(self, data: bytes) -> Content | None:
        """Return None if the data is damaged, or has another version."""
        try:
            content = self._kind.model_validate_json(data)
        except ValidationError:
            return None
        return content if content.version == self._kind().version else None

    def _apply(self, changes: list[Callable[[Content], None]]) -> None:
        with locked(self._path):
            data = self._bytes()
            content = self._parse(data)
            if content is None:
                content = self._kind()
                if (found := _version_of(data)) > content.version:
                    raise too_new(self._path, found, content.version)
                if data.strip():
                    self._back_up(data)
            for change in changes:
                change(content)
            replace_file(self._path, content.model_dump_json(indent=1).encode() + b"\n")

    def _back_up(self, damaged: bytes) -> None:
        """One wrong comma in a hand edit must not destroy everything that the file held."""
        digest = hashlib.sha256(damaged).hexdigest()[:8]
        backup = self._path.with_name(f"{self._path.name}.damaged-{digest}")
        replace_file(backup, damaged)
        logger.warning("%s was damaged and has been reset. Its old content is in %s", self._path, backup)


def _version_of(data: bytes) -> int:
    try:
        return Versioned.model_validate_json(data).version
    except ValidationError:
        return 0
