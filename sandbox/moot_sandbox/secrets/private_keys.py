"""The bodies of private-key blocks, whatever quotes, escapes or line prefixes they are wrapped in."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from moot_sandbox.secrets.formats import looks_random
from moot_sandbox.secrets.found import Found

_MARKER = re.compile(r"(BEGIN|END) (?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY(?: BLOCK)? ?-{4,5}")
# An escape is matched only to skip it. A leading + is a diff's as often as the key's, so it stays.
_RUN = re.compile(r"\\[nrt]|%0[AD]|([A-Za-z0-9/](?:[A-Za-z0-9+/]+|\\/)*+={0,2})")
_MIN_LINE_LENGTH = 16
# What may stand between two lines of a body: quotes, indentation, a path and a line number.
_MAX_GAP = 300
_LAST_PIECE = re.compile(
    r"(?:\\[nr]|[\s\"'`|+:-])((?:[A-Za-z0-9]|\\?/)(?:[A-Za-z0-9+]|\\?/){0,63}={0,2})"
    r"(?=\\+[nr]|[\"'`]|\s*$|\s*-----)",
    re.M,
)
_NO_PIECE = re.compile(r"\d+|\w|rb|br")  # A line's number, or a string's prefix.
# A whole block in base64, as in a Kubernetes secret. The middle is "PRIVATE KEY" at each alignment.
_ENCODED_BLOCK = re.compile(
    r"LS0tLS1CRUdJTi\w{0,24}(?:UFJJVkFURSBL|BSSVZBVEUgS0|QUklWQVRFIEt)[A-Za-z0-9+/]{40,}=*"
)


def find_private_keys(text: str) -> Iterator[Found]:
    """Yield each line of each body. One marker is enough, since a diff's hunk may show half of a block."""
    yield from (Found(*match.span(), "private_key") for match in _ENCODED_BLOCK.finditer(text))
    if "PRIVATE KEY" not in text:
        return
    markers = [None, *_MARKER.finditer(text), None]
    for before, after in pairwise(markers):
        opened, closed = bool(before and before[1] == "BEGIN"), bool(after and after[1] == "END")
        if not (opened or closed):
            continue
        start, end = before.end() if before else 0, after.start() if after else len(text)
        runs = list(base64_runs(text, start, end))
        body = _consecutive_runs(text, runs, start) if opened else []
        if closed:
            body = sorted({*body, *_consecutive_runs(text, reversed(runs), end)})
        if any(right - left >= 32 for left, right in body) or (body and opened and closed):
            yield from (Found(left, right, "private_key") for left, right in body)
            if closed and end - body[-1][1] <= _MAX_GAP:
                for piece in _LAST_PIECE.finditer(text, body[-1][1], end):
                    if not _NO_PIECE.fullmatch(piece[1]):
                        yield Found(*piece.span(1), "private_key")


def may_hold_key_line(text: str) -> bool:
    runs = (text[start:end] for start, end in base64_runs(text, 0, len(text)))
    return any(looks_random(run) and not run.islower() for run in runs)


def base64_runs(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the spans that are long enough to be a line of a key."""
    for match in _RUN.finditer(text, start, end):
        if match[1] and len(match[1]) >= _MIN_LINE_LENGTH:
            yield match.span()


def _consecutive_runs(text: str, runs: Iterable[tuple[int, int]], edge: int) -> list[tuple[int, int]]:
    """The runs that follow one another from a marker, in either direction."""
    body = []
    for left, right in runs:
        if min(abs(left - edge), abs(edge - right)) > _MAX_GAP:
            break
        if right - left >= 60 or looks_random(text[left:right]):
            body.append((left, right))
            edge = right if left >= edge else left
    return body
