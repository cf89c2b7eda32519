"""Detect a finding that quotes code which its author was never shown.

The mark casts doubt on a finding, so a borderline case is not marked.
"""

import re

from moot_actors.council.results import Source

_QUOTE = re.compile(r"```(?:[\w+-]*\n)?(.+?)```|`([^`\n]+)`", re.S)
_LITERAL = re.compile(r"""(["']).*?\1""")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{2,}")
_LOOKS_LIKE_CODE = re.compile(r"\w[(\[]|[a-z]_[a-z]|\b[a-z]+[A-Z]|\w\.[A-Za-z_]|\s[=!<>+-]?=\s|\w=\w")
_PATH = re.compile(r"[\w.-]*/\S*")
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)")
# Code is also named as a remedy, as something that is absent, or as an example of input.
_NOT_A_QUOTE_BEFORE = re.compile(
    r"\b(?:use|add|call|try|prefer|consider|replac\w+|switch|wrap|renam\w+|chang\w+|should|must|could|needs?"
    r"|suggest\w*|recommend\w*|instead|rather|no|not|never|without|missing|lacks?|lacking|omits?|forgets?"
    r"|fails? to|like|such as|e\.g|example|attacker|payload|raises?|throws?|expect\w*|requir\w+)\b|n['’]t\b",
    re.I,
)
_NOT_A_QUOTE_AFTER = re.compile(
    r"\b(?:instead|would|missing|absent|never|not (?:called|used|set|defined))\b", re.I
)
_CLAUSE_CHARACTERS = 120
MAX_QUOTES = 20


def is_ungrounded(source: Source, context: str) -> bool:
    """Whether the summary quotes code with a name that the context has nowhere.

    Names are compared rather than lines, because members reflow and abridge what they quote, and the
    context may carry line numbers and diff markers. With no context there is nothing to be grounded in.
    """
    quoted = {_fold(name) for quote in _quotes(source.summary) for name in _names(quote)}
    if not quoted or not context.strip():
        return False
    shown = _fold(context)
    return any(name not in shown for name in quoted)


def _fold(code: str) -> str:
    return code.casefold().replace("_", "")


def _names(quote: str) -> list[str]:
    if not _LOOKS_LIKE_CODE.search(quote) or _PATH.fullmatch(quote):
        return []
    return _NAME.findall(_LITERAL.sub("", quote))


def _quotes(summary: str) -> list[str]:
    """The code that the summary presents as being there."""
    # With the code blanked out, a full stop or a `not` inside it is not read as prose.
    prose = _QUOTE.sub(lambda match: " " * len(match[0]), summary).replace("e.g.", "e.g ")
    if not "".join(filter(str.isalpha, prose)).isascii():
        return []  # Only English words distinguish a quote from a suggested fix.
    quotes = []
    for match in list(_QUOTE.finditer(summary))[:MAX_QUOTES]:
        before = _SENTENCE_END.split(prose[: match.start()])[-1][-_CLAUSE_CHARACTERS:]
        after = _SENTENCE_END.split(prose[match.end() :])[0].split()[:3]
        if not _NOT_A_QUOTE_BEFORE.search(before) and not _NOT_A_QUOTE_AFTER.search(" ".join(after)):
            quotes.append(match[1] or match[2])
    return quotes
