"""Parse a source file with tree-sitter, in the language that its suffix names."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_SOURCE_BYTES = 1 << 20

# The suffixes of each grammar, which is named by its package and, if that has several, by its function.
_GRAMMARS = {
    "c": ".c",
    "c_sharp": ".cs",
    "cpp": ".cc .cpp .cxx .h .hh .hpp",
    "go": ".go",
    "java": ".java",
    "javascript": ".js .jsx .mjs .cjs",
    "python": ".py .pyi",
    "ruby": ".rb",
    "rust": ".rs",
    "typescript:language_tsx": ".tsx",
    "typescript:language_typescript": ".ts .mts .cts",
}
_GRAMMAR_OF = {suffix: grammar for grammar, suffixes in _GRAMMARS.items() for suffix in suffixes.split()}
_UNPARSED = ".sh .bash .php .kt .scala .swift .dart .lua .pl .r .ex .exs .hs .pyx .sql .vue .svelte .m .zig"
CODE_SUFFIXES = (*_GRAMMAR_OF, *_UNPARSED.split())
_PROSE = re.compile(
    r"\.(md|markdown|rst|adoc|log|orig|rej|bak|tmp|patch|diff)$|^docs?/|(^|/)\.gitignore$"
    r"|(^|/)(readme|notes?|todo|changelog|changes|news|history|licen[cs]e|authors|contributing)(\.txt)?$",
    re.I,
)
# A program or its build reads these, whatever they are called.
_READ_BY_CODE = re.compile(r"(^|/)(patches|prompts?|templates?|resources|bin)/(?!(.*/)?readme)", re.I)


def is_code(path: str) -> bool:
    """Tell whether a file is written in a programming language, by its suffix."""
    return path.lower().endswith(CODE_SUFFIXES)


def parse(path: str, source: bytes) -> Node | None:
    """Return the root of the file's syntax tree, or None if it is too large or of an unknown language."""
    grammar = _GRAMMAR_OF.get(PurePosixPath(path).suffix.lower())
    if grammar is None or len(source) > MAX_SOURCE_BYTES:
        return None
    from tree_sitter import Parser

    return Parser(_language(grammar)).parse(source).root_node


def descendants(root: Node, enter: Callable[[Node], bool] = lambda _: True) -> Iterator[Node]:
    """Yield the nodes in the order of the source, without those inside one for which `enter` is false."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        if enter(node):
            waiting += reversed(node.children)


def rows_of(node: Node) -> range:
    """Return the numbers of the lines that a node spans, counted from 0."""
    (first, _), (last, column) = node.start_point, node.end_point
    return range(first, last + bool(column or first == last))


@cache
def _language(grammar: str) -> Language:
    from tree_sitter import Language

    package, _, function = grammar.partition(":")
    return Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function or "language")())


def is_prose(path: str) -> bool:
    """Tell whether a file is documentation or a note, by its path."""
    return bool(_PROSE.search(path)) and not is_code(path) and not _READ_BY_CODE.search(path)
