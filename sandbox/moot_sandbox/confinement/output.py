"""Keep a bounded part of what a process writes."""


class Capture:
    """The first and last bytes of a stream, `keep` in all."""

    def __init__(self, keep: int) -> None:
        self.size = 0
        """Of everything that was added."""
        self._head = bytearray()
        self._tail = bytearray()
        self._head_room = keep // 2
        self._tail_room = keep - self._head_room

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        fits = self._head_room - len(self._head)
        self._head += chunk[:fits]
        self._tail += chunk[fits:]
        del self._tail[: max(0, len(self._tail) - self._tail_room)]

    @property
    def left_out(self) -> int:
        return self.size - len(self._head) - len(self._tail)

    def kept(self) -> bytes:
        gap = f"\n[... {self.left_out:,} bytes left out ...]\n".encode() if self.left_out else b""
        return b"".join((self._head, gap, self._tail))
