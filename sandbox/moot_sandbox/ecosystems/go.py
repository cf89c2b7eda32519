"""Go: `go test`, `go vet`, and the module and build caches."""

# ruff: noqa: PTH112 (unlike pathlib, os.path does not raise on an unreadable folder)

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from moot_sandbox.check_records import CheckSpec, SingleTests
from moot_sandbox.confinement.host import home_folder
from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.project import Files, Project
from moot_sandbox.ecosystems.tables import Layout, ManagedFolder, OutputPatterns, Toolchain

_GO_TEST_VERBOSE = re.compile(r"\bgo test( [^ |>;&]+)* -v( [^|>;&]*)?$")


class Go(Ecosystem):
    layout = Layout(
        manifests=["go.mod"],
        tests=[r"(^|/)testdata/", r"[._-](test|spec)\.go$"],
        silencers=[r"//\s*(?:nolint|lint:(?:file-)?ignore|#nosec).*"],
        check_config=[".golangci.*"],
        dependency_files=["go.sum", "go.mod"],
        build_folders=["~/.cache/go-build"],
        installed=["vendor"],
    )
    messages = OutputPatterns(cannot_start=[r"go: .*(dial tcp|GOPROXY=off).*"], diagnostic_prefixes=["vet: "])
    toolchain = Toolchain(
        programs=["go"], folders=[ManagedFolder("GOMODCACHE", "go/pkg/mod")], variables=["GOTOOLCHAIN"]
    )

    def detect_checks(self, files: Files) -> Iterator[CheckSpec]:
        if "go.mod" in files:
            yield CheckSpec(name="go test", kind="test", command="go test -v ./...")
            yield CheckSpec(name="go vet", kind="lint", command="go vet ./...")

    def subverts_checks(self, new_path: str, base: Files, scripts: frozenset[str]) -> bool:
        """`go test ./...` passes over a folder that has a module file of its own."""
        folder = new_path.removesuffix("go.mod")
        return new_path.endswith("/go.mod") and any(p.startswith(folder) and p.endswith(".go") for p in base)

    def read_tests(self, output: str, command: str) -> Iterator[SingleTests | None]:
        yield _go(output, verbose=bool(_GO_TEST_VERBOSE.search(command)))

    def installed_with(self, program: Path) -> Sequence[Path]:
        """Go compiles its library from the sources beside it."""
        prefix = program.parent.parent
        return [prefix] if program.parent.name == "bin" and os.path.isdir(prefix / "pkg/tool") else []

    def grant(self, project: Project, shown: Sequence[Mount]) -> Grant:
        """Without the build cache, each check would compile the standard library."""
        if not (project.overlays and (project.root / "go.mod").exists()):
            return Grant()
        caches = Path(project.environ.get("XDG_CACHE_HOME") or home_folder(project.environ) / ".cache")
        cache = Path(project.environ.get("GOCACHE") or caches / "go-build").absolute()
        return Grant((Mount(cache, "overlay"),), {"GOCACHE": str(cache)}) if os.path.isdir(cache) else Grant()


def _go(output: str, *, verbose: bool) -> SingleTests | None:
    verbose = verbose and bool(re.search(r"^ok {2}\t|^FAIL\t\S+ \[build failed\]", output, re.M))
    if not verbose and not re.search(r"^=== RUN ", output, re.M):
        # Without -v, all that can be told is that no package has a test.
        untested = re.search(r"\t\[no test files\]$", output, re.M)
        return SingleTests() if untested and not re.search(r"^(ok|FAIL)\s", output, re.M) else None
    verdicts: list[tuple[str, bool]] = []
    in_package: list[tuple[str, bool]] = []
    unbuilt, silent = [], []
    for line in output.splitlines():
        if test := re.match(r" *--- (PASS|FAIL): (\S+)", line):
            in_package.append((test[2], test[1] == "PASS"))
        elif package := re.match(r"(?:ok {2}|FAIL)\t(\S+)", line):
            verdicts += [(f"{package[1]}.{name}", ok) for name, ok in in_package]
            if line.endswith("[build failed]"):
                unbuilt.append(package[1])
            elif line.startswith("ok") and not in_package and not line.endswith("[no tests to run]"):
                silent.append(package[1])
            in_package = []
    report = SingleTests.of(verdicts)
    return SingleTests(passed=report.passed, failed=report.failed + unbuilt, unloaded=unbuilt, skipped=silent)
