"""Find where names are called and defined, with one search and without parsing a file.

Lines are classified by pattern. That is enough to drop a name that is too common to be useful, so that
only the few files that are then shown need to be parsed.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from moot.evidence.sections import DEFINES
from moot_sandbox.git.program import git_head
from moot_sandbox.syntax.parsing import CODE_SUFFIXES

MAX_CALLS = 40
MAX_LIKELY_DEFINITIONS = 6
MAX_OUTPUT_BYTES = 16 << 20
MAX_LINE = 500

_COMMENT = re.compile(r"\s*(?://|/\*|[*#] )")
_ASSIGNS_FUNCTION = re.compile(r"(\w+)\s*[:=]\s*(?:async\s+)?(?:function\b|(?:\([^()]*\)|\w+)[^=]*=>|\($)")
_RUBY_SINGLETON = re.compile(r"\bdef self\.(\w+)")
# What may stand before the name of a method or a C function: types and modifiers, but no expression.
_BEFORE_SIGNATURE = re.compile(r"(?!.*\b(?:return|await|new|throw|else|yield|if)\b)[\w\s:<>,*&\[\]?]*")
_HAS_KEYWORDS = (".py", ".pyi", ".rb", ".go", ".rs")
_COMPOUND_NAME = re.compile(r"[a-z\d][A-Z]|[^\W_]_[^\W_]")


class Usage(NamedTuple):
    path: str
    line: int


@dataclass
class Usages:
    """Where one name occurs."""

    calls: list[Usage] = field(default_factory=list)
    definitions: list[Usage] = field(default_factory=list)
    signatures: list[Usage] = field(default_factory=list)
    """Lines that may be definitions, in languages that define a function without a keyword."""

    def telling_calls(self, name: str) -> list[Usage]:
        """Return the calls, unless they are so many that most may be of something else by that name."""
        is_unmistakable = len(self.definitions or self.signatures) == 1 and _COMPOUND_NAME.search(name)
        return self.calls if len(self.calls) <= MAX_CALLS or is_unmistakable else []

    def likely_definitions(self) -> list[Usage]:
        """Return where it may be defined, unless there are too many places to tell which one is meant."""
        places = self.definitions or self.signatures
        return places if len(places) <= MAX_LIKELY_DEFINITIONS else []


async def find_usages(root: Path, names: Collection[str], paths: Collection[str]) -> dict[str, Usages]:
    """Return the usages of each name in the working tree's source files that are among `paths`."""
    found: dict[str, Usages] = defaultdict(Usages)
    if not names:
        return found
    alternatives = "|".join(sorted(names))
    mention = re.compile(rf"\b({alternatives})\b(\s*[(<!])?")
    flags = ("-nEwz", "--text", "--no-color", "--no-column", "--no-textconv", "--untracked")
    sources = (f":(icase)*{suffix}" for suffix in CODE_SUFFIXES)
    printed, _ = await git_head(
        root, "grep", *flags, "-e", alternatives, "--", *sources, most=MAX_OUTPUT_BYTES, seconds=20
    )
    for path, number, text in re.findall(r"(?m)^([^\0\n]+)\0(\d+)\0(.*)", os.fsdecode(printed)):
        if path not in paths or len(text) > MAX_LINE or _COMMENT.match(text):
            continue
        usage, defined = Usage(path, int(number)), _defined_in(path, text)
        for match in mention.finditer(text):
            usages = found[match[1]]
            if match[1] in defined:
                usages.definitions.append(usage)
            elif match[2] and _is_signature(path, text, match.start()):
                usages.signatures.append(usage)
                usages.calls.append(usage)
            elif match[2]:
                usages.calls.append(usage)
    return found


def _defined_in(path: str, text: str) -> list[str]:
    names = DEFINES.findall(text)
    if path.endswith(".rb"):
        names += _RUBY_SINGLETON.findall(text)
    elif not path.endswith(_HAS_KEYWORDS):
        names += _ASSIGNS_FUNCTION.findall(text)
    return names


def _is_signature(path: str, text: str, name_start: int) -> bool:
    if path.endswith(_HAS_KEYWORDS) or text.rstrip().endswith(";"):
        return False
    return bool(_BEFORE_SIGNATURE.fullmatch(text, 0, name_start))
