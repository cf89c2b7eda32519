"""Find the functions and types that a source file defines."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from moot_sandbox.syntax.parsing import descendants, parse, rows_of

if TYPE_CHECKING:
    from tree_sitter import Node

# These patterns match the names that the grammars give to nodes.
_FUNCTION = re.compile(
    r"(function|method|(compact_)?constructor|destructor|generator_function|macro)_(definition|declaration|item)"
    r"|(property|indexer|(conversion_)?operator)_declaration|local_function_statement"
    r"|(singleton_)?method|preproc_function_def"
)
_TYPE = re.compile(
    r"((abstract_)?class|struct|enum|union|trait|interface|(type_)?alias|record|delegate|(annotation_)?type)"
    r"_(definition|declaration|item)|type_spec|type_alias|class"
)
_C_TYPE = re.compile(r"(class|struct|enum|union)_specifier")
_ANONYMOUS_FUNCTIONS = ("arrow_function", "function_expression", "generator_function")
# A value with no name of its own is named by the variable, field or property that it is assigned to.
_NAMING_FIELD = {
    "variable_declarator": "name",
    "public_field_definition": "name",
    "field_definition": "property",
    "assignment_expression": "left",
    "pair": "key",
}
_WRAPPERS = (
    *_NAMING_FIELD,
    "decorated_definition",
    "export_statement",
    "lexical_declaration",
    "template_declaration",
)


@dataclass(frozen=True)
class Definition:
    name: str
    """Empty for an anonymous function."""
    lines: range
    """Counted from 1."""
    is_function: bool


def definitions(path: str, source: bytes) -> list[Definition]:
    """Return a file's definitions, each before those inside it. A file of an unknown language has none."""
    root, found = parse(path, source), []
    for node in descendants(root) if root else ():
        is_function = bool(_FUNCTION.fullmatch(node.type)) or node.type in _ANONYMOUS_FUNCTIONS
        if not node.is_named or not (is_function or _defines_type(node)):
            continue
        whole = node
        while whole.parent and whole.parent.type in _WRAPPERS:
            whole = whole.parent
        rows = rows_of(whole)
        found.append(Definition(_name(node), range(rows.start + 1, rows.stop + 1), is_function))
    return found


def enclosing(found: list[Definition], line: int, max_lines: int) -> Definition | None:
    """Return the outermost function around a line that is not too long, or else the innermost one."""
    around = [each for each in found if each.is_function and line in each.lines]
    return next((each for each in around if len(each.lines) <= max_lines), around[-1] if around else None)


def _defines_type(node: Node) -> bool:
    if _C_TYPE.fullmatch(node.type):  # Without a body, `struct point` only refers to the type.
        return all(node.child_by_field_name(field) for field in ("name", "body"))
    return bool(_TYPE.fullmatch(node.type)) and node.type != "type_declaration"  # Go's group of type specs


def _name(node: Node) -> str:
    if node.type == "operator_declaration":
        return f"operator{_text(node.child_by_field_name('operator'))}"
    if node.type in (*_ANONYMOUS_FUNCTIONS, "class") and node.parent and node.parent.type in _NAMING_FIELD:
        target = node.parent.child_by_field_name(_NAMING_FIELD[node.parent.type])
        if _text(target) != "module.exports":
            return _text(target).rpartition(".")[2].strip("'\"")
    named = node
    while inner := _inner_name(named):
        named = inner
    if named.type in ("operator_cast", "conversion_operator_declaration"):
        return f"operator {_text(named.child_by_field_name('type'))}"
    return "" if named == node else _text(named)


def _inner_name(node: Node) -> Node | None:
    """Go one step towards the name, which C and C++ nest inside declarators, scopes and templates."""
    if node.type == "operator_cast":
        return None
    if node.type in ("reference_declarator", "parenthesized_declarator"):
        return node.named_children[-1] if node.named_children else None
    return node.child_by_field_name("declarator") or node.child_by_field_name("name")


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""
