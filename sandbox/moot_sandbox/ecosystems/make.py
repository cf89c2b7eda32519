"""Make, whose targets are used where no other check is detected, and native code that is built in place."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from moot_sandbox.check_records import CheckSpec
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.project import Files, read_text
from moot_sandbox.ecosystems.tables import TASK_NAMES, Layout, OutputPatterns, Toolchain

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


class Make(Ecosystem):
    layout = Layout(
        manifests=["Makefile"],
        check_config=[*_MAKEFILES, "*.mk", "justfile"],
        built=["*.so", "*.so.[0-9]*", "*.dylib"],
        built_from=[
            *(
                f"*.{suffix}"
                for suffix in ("c", "cc", "cpp", "cxx", "h", "hpp", "f", "f90", "cu", "s", "zig")
            ),
            *("*.proto", "*.in", "*.y", "*.l", "CMakeLists.txt", "meson.build", *_MAKEFILES),
        ],
        recipes=["*[Mm]akefile", "*.mk"],
    )
    messages = OutputPatterns(
        cannot_start=[
            r"make(\[\d+\])?: .*: (No such file or directory|Command not found)",
            r"make: \*\*\* (No rule to make target '[^']*'\.|No targets).*",
        ]
    )
    toolchain = Toolchain(programs=["make"])

    def guess_checks(self, files: Files) -> Iterator[CheckSpec]:
        makefile = _makefile(files)
        targets = " ".join(re.findall(r"^([\w][\w .-]*)::?(?![:=])", makefile, re.M)).split()
        for kind, names in TASK_NAMES.items():
            if name := next((name for name in names if name in targets), None):
                yield CheckSpec(name=f"make {name}", kind=kind, command=f"make {name}")

    def rebuild_command(self, files: Files, built: Sequence[str]) -> str | None:
        makefile = _makefile(files)
        has_rules = all(re.search(rf"^{re.escape(path)}\s*:", makefile, re.M) for path in built)
        return shlex.join(["make", "--", *built]) if has_rules else None

    def recipe_commands(self, files: Files) -> Iterator[str]:
        yield _makefile(files)


def recipe_of(files: Files, folder: str, target: str) -> str:
    """Return a target's shell commands, after a call of `make` for each of its prerequisites."""
    rule = rf"^(?:[\w .-]* )?{re.escape(target)}(?: [\w .-]*)?::?(?!=)([^#\n]*).*((?:\n\t.*)*)"
    found = re.search(rule, _makefile(files, folder), re.M)
    if not found:
        return ""
    commands = re.sub(r"\n\t[@+-]*", "\n", found[2]).replace("$(MAKE)", "make")
    return "\n".join([*(f"make {name}" for name in found[1].split()), commands])


def _makefile(files: Files, folder: str = ".") -> str:
    paths = (posixpath.normpath(f"{folder}/{name}") for name in _MAKEFILES)
    return next((read_text(files, path) for path in paths if path in files), "")
