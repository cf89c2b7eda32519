"""Tell whether two versions of a file differ in more than comments and layout."""

import ast
import re
import warnings
from collections.abc import Hashable

from moot_sandbox.syntax.parsing import LARGEST_SOURCE, descendants, parse

# By suffix, or by name where there is none. In any other file, every line counts.
_COMMENTS = {
    r"(?:^|\s)#(?!!).*": "py pyi pyx rb pl r ex exs sh bash zsh toml yaml yml cfg ini mk makefile dockerfile",
    r"(?:^|\s)//.*|/\*[\s\S]*?(?:\*/|\Z)": (
        "c h cc cpp cxx hpp cs go rs java kt scala swift dart php js jsx mjs cjs ts tsx mts cts css scss"
    ),
    r"(?:^|\s)--.*": "sql lua hs",
    r"<!--[\s\S]*?(?:-->|\Z)": "html xml",
}
_STRING = r"""(?:"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n]){0,200}')"""
_STRING_OR_COMMENT = {
    kind: re.compile(f"({_STRING})|{comment}", re.M)
    for comment, kinds in _COMMENTS.items()
    for kind in kinds.split()
}


def without_comments(path: str, text: str) -> str:
    """Return the text with its comments blanked. It need not parse, and keeps its number of lines."""
    pattern = _STRING_OR_COMMENT.get(re.split(r"[./]", path.lower())[-1])
    return pattern.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text) if pattern else text


def means_the_same(path: str, before: bytes, after: bytes) -> bool:
    """Tell whether an edit left the code as it was. In doubt, it did not."""
    for reading in (_python_tree, _tokens):
        old, new = reading(path, before), reading(path, after)
        if old is not None or new is not None:
            return old == new
    return _bare_lines(path, before) == _bare_lines(path, after)


def _python_tree(path: str, source: bytes) -> Hashable | None:
    """Python's own parser sees through quotes and brackets, and knows what indentation means."""
    if not path.endswith((".py", ".pyi")) or len(source) > LARGEST_SOURCE:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = [statement for statement in body if not _is_inert(statement)]
        return ast.dump(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _is_inert(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.Pass)


def _tokens(path: str, source: bytes) -> Hashable | None:
    root = parse(path, source)
    if root is None or root.has_error:
        return None
    nodes = descendants(root, lambda node: "comment" not in node.type and "string" not in node.type)
    return tuple(
        node.text if "string" in node.type or not node.child_count else node.type
        for node in nodes
        if "comment" not in node.type and node.type != ","
    )


def _bare_lines(path: str, source: bytes) -> list[str]:
    text = without_comments(path, source.decode(errors="surrogateescape"))
    return [line.rstrip() for line in text.split("\n") if line.strip()]
