"""Ignored files that were compiled or generated from the checkout's source."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import translate
from pathlib import Path

from moot_sandbox.ecosystems.registry import any_pattern
from moot_sandbox.secrets.names import is_secret_file
from moot_sandbox.syntax.parsing import is_code

_BUILT = re.compile(any_pattern(lambda each: map(translate, each.layout.built)))
_BUILT_FROM = re.compile(any_pattern(lambda each: map(translate, each.layout.built_from)))
_HOLDS_A_VERSION = re.compile(r"_*(scm_)?version_*\.\w+")
_SAYS_GENERATED = re.compile(rb"(?i)(auto-?|@)generated|generated (by|from|code)|do not edit")


def made_from_source(root: Path, ignored: Iterable[str], included: Iterable[str]) -> dict[str, bool]:
    """Return such paths, each with whether a patch to its source would leave it out of date."""
    made = {}
    for path in ignored:
        name = path.rpartition("/")[2]
        if (root / path).is_symlink() or not (_BUILT.match(name) or is_code(path)) or is_secret_file(path):
            continue
        if _HOLDS_A_VERSION.fullmatch(name):
            made[path] = False
        elif (root / path).is_file() and (_BUILT.match(name) or _says_generated(root / path)):
            made[path] = True
    for path in included:
        names = (name for _, _, names in os.walk(root / path) for name in names)
        if _BUILT.match(path.rpartition("/")[2]) or any(map(_BUILT.match, names)):
            made[path] = True
    return made


def is_outdated_by(built: str, changed: Sequence[str]) -> bool:
    """Tell whether a built path may have been made from one of the changed files."""
    names = [path.rpartition("/")[2] for path in changed if path != built]
    stem = built.rpartition("/")[2].partition(".")[0]
    # Generated source starts with the name of its schema or template, and so does a compiled module.
    is_module = bool(re.search(r"\.cpython-[\w-]+\.so$", built))
    sources = (name for name in names if is_module or (is_code(built) and not is_code(name)))
    is_named_for = any(
        re.match(rf"{re.escape(name.partition('.')[0])}([_.]|$)", stem) for name in sources if name[0] != "."
    )
    return is_named_for or any(map(is_compiled_source, names))


def is_compiled_source(name: str) -> bool:
    return bool(_BUILT_FROM.match(name))


def _says_generated(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        return bool(_SAYS_GENERATED.search(opened.read(600)))
    return False
