"""Hiding the secrets in a patch that git wrote."""

import re

from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.secrets.names import is_secret_file

_PATH = re.compile(r'^(?:---|\+\+\+) "?[ab]/(.*?)"?\t?$', re.MULTILINE)
_HUNK_HEADER = re.compile(r"^(@@ [^@\n]* @@).*", re.MULTILINE)


def hide_diff(secrets: SecretFilter, diff: str) -> str:
    """Return the patch for reading, with each file's secrets hidden by the rule for that file."""
    sections = re.split(r"(?m)^(?=diff --git )", diff)
    # Secret files first, so that their values are known in the rest.
    sections = [_hide_secret_file(secrets, section) for section in sections]
    return "".join(secrets.hide_output(section, (_paths(section) or ["a patch"])[-1]) for section in sections)


def _paths(section: str) -> list[str]:
    return _PATH.findall(section.partition("\n@@ ")[0])


def _hide_secret_file(secrets: SecretFilter, section: str) -> str:
    path = next(filter(is_secret_file, _paths(section)), None)
    if path is None:
        return section
    # What git puts after a hunk's header is a line of the file, and is dropped.
    parts = _HUNK_HEADER.split(section)
    parts[2::2] = [secrets.hide_file(path, hunk) for hunk in parts[2::2]]
    return "".join(parts)
