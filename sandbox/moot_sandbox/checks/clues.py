"""The lines of a failed check's output that may say what it lacks."""

import re

MOST_CLUES = 200

REFUSED = re.compile(r"(?i)connection refused|ECONNREFUSED|error 111|(?:not|n't|failed to|unable to) connect")
ADDRESS = re.compile(
    r"""(?:127\.0\.0\.1|localhost|::1\]?|0\.0\.0\.0)(?::|['"], ?(?:port=)?| port )(\d{2,5})\b"""
    r"""|\bport["']?[ =:]{1,3}(\d{2,5})\b|\.s\.PGSQL\.(\d+)"""
)
OFFLINE = re.compile(
    r"Temporary failure in name resolution|Name or service not known|Network is unreachable|ENETUNREACH"
    r"|EAI_AGAIN|ENOTFOUND|[Cc]ould not resolve host|UnknownHostException"
    r"|dial tcp: lookup|failed to lookup address"
)
VARIABLE = re.compile(
    r"(?i)KeyError|environ|getenv|\benv\b|variable|not set|unset"
    r"|undefined|not defined|must be set|is required"
)
ABSENT = re.compile(
    r"(?i)no such file|not ?found|cannot (?:open|find|import|load)|can't open|could not (?:find|open|load)"
    r"|no module named|ENOENT|does not exist|missing|unable to open"
)
_ANY = (REFUSED, ADDRESS, OFFLINE, VARIABLE, ABSENT)


def find_clues(output: str) -> list[str]:
    lines = dict.fromkeys(line.strip()[:300] for line in output.split("\n"))
    by_kind = ([line for line in lines if pattern.search(line)] for pattern in _ANY)
    return list(dict.fromkeys(line for found in by_kind for line in found[-MOST_CLUES // len(_ANY) :]))
