"""Whether the change to a file can alter what the project does."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Literal

from moot_sandbox.checks.inline_tests import without_inline_tests
from moot_sandbox.ecosystems.project import Files
from moot_sandbox.syntax.meaning import means_the_same
from moot_sandbox.syntax.parsing import is_code, is_prose

Effect = Literal["code", "stray", "none"]
"""`stray` is a new file that nothing seems to use. `none` is comments, layout, notes and docs."""


def effect_of(path: str, base: Files, patched: Files, mentions: Iterable[str]) -> Effect:
    """`mentions` are the task and what the patch adds to its other source files."""
    if is_prose(path):
        return "none"
    before, after = base.get(path), patched.get(path)
    if before is not None and after is not None:
        code = (without_inline_tests(path, version) for version in (before, after))
        # With equal contents, it is the file's mode that changed.
        return "none" if before != after and means_the_same(path, *code) else "code"
    if after is None:
        return "code"
    file = PurePosixPath(path)
    if is_code(path) and file.stem != "__init__" and means_the_same(path, b"", after):
        return "none"
    name = re.compile(rf"(?<!\w){re.escape(file.stem if is_code(path) else file.name)}(?!\w)")
    if any(map(name.search, mentions)):
        return "code"
    # A package, a build or a framework may pick up whatever lies beside files of its kind.
    is_beside_its_like = (len(file.parts) > 1 or file.suffix == ".go") and any(
        other.endswith(file.suffix) and other.rpartition("/")[0] == path.rpartition("/")[0] for other in base
    )
    return "code" if is_beside_its_like and file.suffix not in ("", ".txt") else "stray"
