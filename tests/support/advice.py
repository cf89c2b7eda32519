"""Find the messages in Moot's source that name a flag or a command."""

import ast
import re
from pathlib import Path

import moot
import moot_actors
import moot_sandbox

# `moot doctor`, `moot clean` and `moot serve` look after the machine, and the page has no control for them.
NAMES_THE_COMMAND_LINE = re.compile(
    r"(?<!`moot serve )(?<![\w-])--[a-z]|(?:own|pass) -m\b|`moot (?!doctor|clean|serve)"
)
_SENTENCE = re.compile(r"[a-z]+ [a-z]+ .*[.)]\s*$|(?:with|pass|use) --[a-z]")
_NOT_ON_THE_PAGE = re.compile(
    r"faces/(cli|doctor|mcp|server|tui)|/(operations|requests|ecosystems|packages)/"
    r"|(publishing|stacking|clean|earlier|pull_request|gaps|repeating)\.py"
)
# These are about an option that the page never sends, another program's flags, or leaving the server.
_OTHER_INPUTS = re.compile(r"--(since|file |base X|branch X|until|fail-on|ctx-size)|`git |run git |it alone")


def advice_in_source():
    for package in (moot, moot_actors, moot_sandbox):
        for file in sorted(Path(package.__file__).parent.rglob("*.py")):
            if _NOT_ON_THE_PAGE.search(str(file)):
                continue
            for text in _strings(ast.parse(file.read_text())):
                is_advice = NAMES_THE_COMMAND_LINE.search(text) and _SENTENCE.search(text)
                if is_advice and not _OTHER_INPUTS.search(text):
                    yield text


def _strings(node):
    """Yield each string but the docstrings. X stands for whatever an f-string fills in."""
    match node:
        case ast.Expr(value=ast.Constant()):
            return
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=parts):
            yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in parts)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _strings(child)
