"""What kind of failure an agent CLI reports. Most pass on their API's answer only as prose."""

import re
from dataclasses import dataclass, replace
from typing import Self

from moot_actors.kernel.results import ErrorKind

_KIND_OF_STATUS: dict[int, ErrorKind] = {
    400: "bad_request",
    401: "auth",
    402: "no_credit",
    403: "auth",
    404: "unknown_model",
    413: "too_large",
    429: "rate_limit",
}
# These come with a status that misleads, or with none.
_KIND_OF_WORDS: dict[ErrorKind, str] = {
    "no_credit": (
        r"insufficient_quota|quota exceeded\. check|credit balance|(usage|session|weekly|5-hour) limit"
    ),
    "too_large": r"context[_ ](length|window)|prompt is too long|token count.{0,30}exceeds",
    "auth": r"api[_ ]key[_ ](not valid|invalid)|not logged in",
}
_STATUS_IN_PROSE = re.compile(r"(?:status|error|code)\W{1,4}([45]\d\d)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Complaint:
    """A CLI's own account of why it failed."""

    message: str
    status: int | None = None
    """Its API's HTTP status, where that is given apart."""

    @property
    def http_status(self) -> int | None:
        return self.status or _status_in(self.message)

    @property
    def kind(self) -> ErrorKind:
        for kind, words in _KIND_OF_WORDS.items():
            if re.search(words, self.message, re.IGNORECASE):
                return kind
        status = self.http_status or 0
        return "unavailable" if status >= 500 else _KIND_OF_STATUS.get(status, "failed")

    def with_status_from(self, log: bytes) -> Self:
        """For a CLI that names the status only on standard error."""
        return replace(self, status=self.http_status or _status_in(log.decode(errors="replace")))


def _status_in(text: str) -> int | None:
    found = _STATUS_IN_PROSE.findall(text)
    return int(found[-1]) if found else None
