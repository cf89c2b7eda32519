"""Tell whether two versions of a file differ in more than comments and layout."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from moot_records.python_source import parse_python
from moot_sandbox.syntax.parsing import MAX_SOURCE_BYTES, descendants, is_code, parse

if TYPE_CHECKING:
    from tree_sitter import Node

_JAVASCRIPT = "js jsx mjs cjs ts tsx mts cts"


def _by_file_type(table: dict[str, str]) -> dict[str, str]:
    return {file_type: pattern for pattern, types in table.items() for file_type in types.split()}


# A file's type is its suffix, or its name if it has none.
_COMMENTS = _by_file_type(
    {
        r"(?:^|\s)#(?!!).*": "py pyi pyx rb pl r ex exs sh bash zsh toml yaml yml mk makefile",
        r"^[ \t]*#.*": "cfg ini dockerfile",
        r"(?:^|\s)//.*|/\*[\s\S]*?(?:\*/|\Z)": (
            f"c h cc cpp cxx hpp cs go rs java kt scala swift dart php scss {_JAVASCRIPT}"
        ),
        r"/\*[\s\S]*?(?:\*/|\Z)": "css",
        r"(?:^|\s)--.*": "sql lua hs",
        r"<!--[\s\S]*?(?:-->|\Z)": "html xml",
    }
)

# The parts of a comment that a compiler, interpreter, bundler or code generator acts on.
# Comments that only silence a linter are left out: they do not change what the program does.
_DIRECTIVES = _by_file_type(
    {
        r"^//(?!nolint|lint:)(?:[a-z0-9]+:\S|line |export |extern |sys(?:nb)?\s).*|^// ?\+\w.*"
        r"|^/\*line .*": "go",
        r"(?i:frozen.string.literal|coding|warn.indent|shareable.constant.value|typed)\s*[:=]\s*\S+": "rb",
        r"^# ?(?:type:(?!\s*ignore)|cython:|distutils:).*|coding[:=]\s*[\w.-]+": "py pyi pyx",
        r"^///\s*<.*|^//[#@] *source.*|[#@]__[A-Z_]+__|\b(?:webpack|turbopack)[A-Z]\w*:.*"
        r"|@(?:jsx\w*|flow|ts-check|vite-ignore|(?:jest|vitest)-environment\S*|internal|ngInject|import)\b.*"
        r"|@(?:type|typedef|param|returns?|template|satisfies|property|extends) *\{.{0,300}\}": _JAVASCRIPT,
        r"\\u+000[aAdD].*|@deprecated\b|^//(?:DEPS|JAVA|SOURCES)\b.*": "java",
        r"<auto-?generated": "cs",
        r"^# *(?:syntax|escape|check) *=.*": "dockerfile",
        r"^#(?:SBATCH|PBS|compdef)\b.*": "sh bash zsh",
        r"^#' *@(?:export|import|useDynLib).*": "r",
        r"^#cloud-config": "yaml yml",
        r"^-- *(?:\+\w|name:|migrate:|liquibase|changeset|rollback).*": "sql",
        r"swift-tools-version.*": "swift",
        r"^//> *using.*": "scala",
        r"@dart *=.*": "dart",
        r"@[A-Z][\w\\]*.*": "php",
        r"^<!--(?:\[if|#| */?ko\b)[\s\S]*": "html",
    }
)
# In Python, these make docstrings part of the program. In Rust, these do the same for doc comments.
_READS_DOCSTRINGS = re.compile(
    rb"__doc__|\bgetdoc\(|^\s*(?:import|from) (?:click|typer|docopt|fire|ply|fastapi)\b", re.M
)
_READS_DOC_COMMENTS = re.compile(rb"\b(?:clap|structopt|argh|displaydoc|schemars|utoipa|pyo3)\b")
_IMPORTS_C = re.compile(rb'^[ \t]*(?:import[ \t(]*)?"C"', re.M)
_SCRIPT_METADATA = re.compile(r"^# /// \w+\n(?:#.*\n)+", re.M)

_ONE_LINE_STRING = r"""(?:"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n]){0,200}')"""
# Whatever may be text that spans lines, in any language. Matching too much only makes an edit count.
_ANY_STRING = "|".join(
    [
        r"""<<[-~<]? ?['"\\]?(?P<heredoc>[A-Za-z_]\w*)[\s\S]*?(?:^[ \t]*(?P=heredoc)\b|\Z)""",
        r"""(?P<quote>"{3}|'{3}|["'`])(?:\\[\s\S]|[^\\])*?(?:(?P=quote)|\\?\Z)""",
        r"(?:\[=*\[|<!\[CDATA\[)[\s\S]*?(?:\]=*\]|\Z)",
        r"<(?P<tag>pre|textarea|script)\b[\s\S]*?(?:</(?P=tag)|\Z)",
        r"^(?P<indent> *+)[^#\n]*[:-] +[|>][-+\d]*(?: +#.*)?\n(?:(?P=indent) .*\n?|\n)*",  # a YAML block
    ]
)


def without_comments(path: str, text: str) -> str:
    """Return the text with its comments blanked. It need not parse, and keeps its number of lines."""
    comment = _COMMENTS.get(_file_type(path))
    if comment is None:
        return text
    pattern = re.compile(f"({_ONE_LINE_STRING})|{comment}", re.M)
    return pattern.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)


def means_the_same(path: str, before: bytes, after: bytes) -> bool:
    """Tell whether an edit left the code as it was. When in doubt, the answer is no."""
    if _shebang(before) != _shebang(after):
        return False
    for read in (_python_tree, _syntax_tree, _code_lines):
        old, new = read(path, before), read(path, after)
        if old is not None or new is not None:
            return old == new
    return before == after


def _file_type(path: str) -> str:
    return re.split(r"[./]", path.lower())[-1]


def _shebang(source: bytes) -> bytes:
    return source.partition(b"\n")[0] if source.startswith(b"#!") else b""


def _directives(path: str, comment: str) -> tuple[str, ...]:
    pattern = _DIRECTIVES.get(_file_type(path))
    return tuple(re.findall(pattern, comment.strip())) if pattern else ()


def _python_tree(path: str, source: bytes) -> Hashable | None:
    """Use Python's own parser, which ignores the choice of quotes and redundant brackets."""
    if not path.endswith((".py", ".pyi")) or len(source) > MAX_SOURCE_BYTES:
        return None
    try:
        tree = parse_python(source)
        keeps_docstrings = bool(_READS_DOCSTRINGS.search(source))
        for node in ast.walk(tree):
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = [each for each in body if not _does_nothing(each, keeps_docstrings)]
        dumped = ast.dump(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    text = source.decode(errors="replace").replace("\r\n", "\n")
    directives = [each for comment in re.findall(r"#.*", text) for each in _directives(path, comment)]
    return dumped, *directives, *_SCRIPT_METADATA.findall(text)


def _does_nothing(statement: ast.stmt, keeps_docstrings: bool) -> bool:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return not (keeps_docstrings and isinstance(statement.value.value, str))
    return isinstance(statement, ast.Pass)


def _syntax_tree(path: str, source: bytes) -> Hashable | None:
    root = parse(path, source)
    if root is None or root.has_error:
        return None
    keeps_doc_comments = path.endswith(".rs") and bool(_READS_DOC_COMMENTS.search(source))
    code_comments = _where_comments_are_code(path, source)
    parts: list[Hashable] = []
    optional_commas: set[int] = set()
    for node in descendants(root, lambda each: not _is_comment(each) and "string" not in each.type):
        text = source[node.start_byte : node.end_byte]
        if _is_comment(node):
            if node.start_byte in code_comments or (keeps_doc_comments and node.child_by_field_name("doc")):
                parts.append(text)
            else:
                parts += _directives(path, text.decode(errors="replace"))
        elif "string" in node.type or (not node.child_count and node != root):
            if node.id not in optional_commas:
                parts.append(text)
        elif code := [child for child in node.children if not _is_comment(child)]:
            if comma := _trailing_comma(node, code):
                optional_commas.add(comma.id)
            # The number of children fixes the tree's shape, which indentation or a line break can change.
            parts.append((node.type, len(code) - bool(comma), *_text_between_children(node, source)))
    return tuple(parts)


def _is_comment(node: Node) -> bool:
    return node.type.endswith("comment")


def _where_comments_are_code(path: str, source: bytes) -> range:
    """Cgo compiles the comments above `import "C"`, and a Go example's comments hold its expected output."""
    if path.endswith("_test.go") and b"func Example" in source:
        return range(source.index(b"func Example"), len(source))
    imports = list(_IMPORTS_C.finditer(source)) if path.endswith(".go") else []
    return range(imports[-1].start() if imports else 0)


def _trailing_comma(container: Node, code: list[Node]) -> Node | None:
    """Return the comma before the closing bracket among a node's children, if it could be left out."""
    if len(code) < 3 or container.type in ("subscript", "array_pattern"):
        return None
    *others, last_item, comma, closer = code
    if comma.type != "," or closer.type not in (")", "]", "}", ">") or not last_item.is_named:
        return None  # Without an item before it, as in `[a, ,]`, a comma makes a hole.
    is_call_or_signature = re.search("argument|parameters|parameter_list", container.type)
    if closer.type == ")" and not is_call_or_signature and not any(each.type == "," for each in others):
        return None  # `(a,)` is a tuple, and `(a)` is not.
    return comma


def _text_between_children(node: Node, source: bytes) -> Iterator[Hashable]:
    """Yield the text that a grammar gives no node of its own, and the spaces that JSX renders."""
    for left, right in pairwise(node.children):
        between = source[left.end_byte : right.start_byte]
        if between.strip() or (between and node.type == "jsx_element" and b"\n" not in between):
            yield between


def _code_lines(path: str, source: bytes) -> Hashable | None:
    """Read a file that has no parser here. A data file gives None, since every byte of it may count."""
    comment = _COMMENTS.get(_file_type(path))
    if comment is None and not (is_code(path) or path.endswith(".json")):
        return None
    verbatim: list[str] = []

    def blank_comment(found: re.Match[str]) -> str:
        if found["string"]:
            verbatim.append(found[0])
            return found[0]
        verbatim.extend(_directives(path, found[0]))
        return "\n" if "\n" in found[0] else " "

    if _where_comments_are_code(path, source):
        return source
    text = source.decode(errors="surrogateescape")
    code = re.sub(f"(?P<string>{_ANY_STRING})|{comment or '(?!)'}", blank_comment, text, flags=re.M)
    # A backslash continues its line only if nothing follows it, and onto the next line even if that is blank.
    continuations = re.findall(r"\\[ \t]*\r?\n(?:\s*\n)?", code)
    return *(line.rstrip() for line in code.split("\n") if line.strip()), *verbatim, *continuations
