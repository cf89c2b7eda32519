"""Make, whose targets stand in for checks that a project configures in no other way."""

import re
from collections.abc import Iterator

from moot_sandbox.check_records import CheckSpec
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.project import Files, read_text
from moot_sandbox.ecosystems.tables import TASK_NAMES, Layout, OutputPatterns, Toolchain

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


class Make(Ecosystem):
    layout = Layout(
        manifests=["Makefile"],
        check_config=[*_MAKEFILES, "*.mk", "justfile"],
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
        makefile = next((read_text(files, path) for path in _MAKEFILES if path in files), "")
        targets = " ".join(re.findall(r"^([\w][\w .-]*)::?(?![:=])", makefile, re.M)).split()
        for kind, names in TASK_NAMES.items():
            if name := next((name for name in names if name in targets), None):
                yield CheckSpec(name=f"make {name}", kind=kind, command=f"make {name}")

    def recipe_commands(self, files: Files) -> Iterator[str]:
        yield read_text(files, "Makefile")
