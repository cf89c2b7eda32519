"""What the secret filter cannot tell from a hunk alone."""

import re

from moot_sandbox.secrets.filter import SecretFilter

SECRET_FILE = "it holds secrets by its name, so its values were withheld"

_VALUE_LINE = re.compile(
    r"""\s*(?:\#.*|-----[A-Z\d ]+-----|[\w+/=]*|[{}\[\],]+|\[[\w .-]+\]
    |(?:export\s+)?"?[\w./@-]+"?\s*[=:]\s*(?:"[^"`]*"?|'[^']*'?|[^\s;|`(]*),?(?:\s+\#.*)?)\s*""",
    re.VERBOSE,
)
_KEY_LINE = re.compile(r"(?<![\w+/=-])[+-]?([A-Za-z0-9/][A-Za-z0-9+/]{59,75})(?![\w+/=])")


def holds_only_values(text: str) -> bool:
    """Whether each line is a setting or a piece of a key, so that no command hides among them."""
    return "$(" not in text and all(_VALUE_LINE.fullmatch(line.strip()) for line in text.splitlines())


def learn_unmarked_keys(secrets: SecretFilter, hunks: str) -> None:
    """Where there is no whole file, take a hunk's rows of base64 for a key, unless it says what they are."""
    for hunk in f"\n{hunks}".split("\n@@"):
        rows = [row for row in _KEY_LINE.findall(hunk) if row != row.lower() and row != row.upper()]
        if len(rows) >= 3 and "-----" not in hunk:
            block = ["-----BEGIN PRIVATE KEY-----", *rows, "-----END PRIVATE KEY-----"]
            secrets.known.add_private_keys("\n".join(block))
