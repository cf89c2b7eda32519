"""Find the functions and types that a source file defines."""

import re
from dataclasses import dataclass

from moot_sandbox.syntax.parsing import descendants, parse, rows_of

_FUNCTION = re.compile(
    r"(function|method|constructor|generator_function)_(definition|declaration|item)$|(singleton_)?method$"
)
_TYPE = re.compile(
    r"(class|struct|enum|trait|interface|type_alias|record)_(definition|declaration|item)$|type_spec$|class$"
)
_ANONYMOUS = ("arrow_function", "function_expression")
_WRAPPERS = ("decorated_definition", "export_statement", "variable_declarator", "lexical_declaration")


@dataclass(frozen=True)
class Definition:
    name: str
    """Empty for a function that has none."""
    lines: range
    """Counted from 1."""
    is_function: bool


def definitions(path: str, source: bytes) -> list[Definition]:
    """Return them with each before those inside it. A file of an unknown language has none."""
    root, found = parse(path, source), []
    for node in descendants(root) if root else ():
        is_function = bool(_FUNCTION.match(node.type)) or node.type in _ANONYMOUS
        if not (node.is_named and (is_function or _TYPE.match(node.type))):
            continue
        named = node.parent if node.type in _ANONYMOUS and node.parent else node
        while inner := named.child_by_field_name("declarator"):  # C names a function deep inside.
            named = inner
        name = named.child_by_field_name("name") or (named if "identifier" in named.type else None)
        whole = node
        while whole.parent and whole.parent.type in _WRAPPERS:
            whole = whole.parent
        rows, text = rows_of(whole), (name.text or b"").decode(errors="replace") if name else ""
        found.append(Definition(text.rpartition("::")[2], range(rows.start + 1, rows.stop + 1), is_function))
    return found


def enclosing(found: list[Definition], line: int, most_lines: int) -> Definition | None:
    """Return the outermost function around a line that is not too long, or else the innermost one."""
    around = [each for each in found if each.is_function and line in each.lines]
    return next((each for each in around if len(each.lines) <= most_lines), around[-1] if around else None)
