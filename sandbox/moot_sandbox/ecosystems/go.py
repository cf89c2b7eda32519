"""Go: `go test`, `go vet`, and the module and build caches."""

# ruff: noqa: PTH112 (unlike pathlib, os.path does not raise on an unreadable folder)

import json
import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Self

from moot_sandbox.check_records import CheckRun, CheckSpec, Obstacle, SingleTests
from moot_sandbox.confinement.host import home_folder, read_only
from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.project import Files, ImportGuard, Project, read_text
from moot_sandbox.ecosystems.tables import VENDORED, Layout, ManagedFolder, OutputPatterns, Toolchain
from moot_sandbox.syntax.parsing import parse

_GO_TEST_VERBOSE = re.compile(r"\bgo test( [^ |>;&]+)* -v( [^|>;&]*)?$")
_GO_TEST = re.compile(r"\bgo test(?= [^'\"]*$)")
_TEST_FUNCTION = re.compile(r"\.((?:Test|Example|Fuzz)\w*)(?:/|$)")
_IGNORED_BY_GO = re.compile(r"(^|/)(testdata|[._][^/]*)/")
_SAMPLES = re.compile(r"(^|/)(examples?|samples?|docs?|fixtures?|templates?|tests?)/")
_LOCAL_PATH = re.compile(
    r"(?P<before>=>[ \t]*|^[ \t]*(?:use\b[ \t(]*)?)"
    r"""(?:"(?P<quoted>[./][^"]*)"|(?P<bare>\.[^\s)]*|/[^/\s][^\s)]*))""",
    re.M,
)


class Go(Ecosystem):
    layout = Layout(
        manifests=["go.mod", "go.work"],
        tests=[r"(^|/)testdata/", r"[._-](test|spec)\.go$"],
        silencers=[r"//\s*(?:nolint|lint:(?:file-)?ignore|#nosec).*"],
        check_config=[".golangci.*"],
        dependency_files=["go.sum", "go.mod", "go.work", "go.work.sum"],
        build_folders=["~/.cache/go-build"],
        installed=["vendor"],
    )
    messages = OutputPatterns(
        cannot_start=[
            r"(go|\S+\.go:\d+:\d+): .*(dial tcp|GOPROXY=off|replacement directory .* does not exist).*"
        ],
        diagnostic_prefixes=["vet: "],
    )
    toolchain = Toolchain(
        programs=["go"], folders=[ManagedFolder("GOMODCACHE", "go/pkg/mod")], variables=["GOTOOLCHAIN"]
    )

    def detect_checks(self, files: Files) -> Iterator[CheckSpec]:
        modules = _modules(files)
        has_nested_code_only = bool(modules) and "." not in modules
        if "go.mod" in files and not has_nested_code_only:
            yield CheckSpec(
                name="go test", kind="test", command=f"{_workspace_switch(files, '.')}go test -v ./..."
            )
            yield CheckSpec(
                name="go vet", kind="lint", command=f"{_workspace_switch(files, '.')}go vet ./..."
            )

    def nested_checks(self, files: Files) -> Iterator[CheckSpec]:
        """`./...` stops at the edge of a module, even in a workspace, so each module needs its own checks."""
        is_go_project = "go.mod" in files or "go.work" in files
        for folder, sources in _modules(files).items():
            if folder == "." or (not is_go_project and _SAMPLES.search(f"{folder}/")):
                continue
            go = f"cd {shlex.quote(f'./{folder}')} && {_workspace_switch(files, folder)}go"
            if any(path.endswith("_test.go") for path in sources):
                yield CheckSpec(name=f"go test in {folder}", kind="test", command=f"{go} test -v ./...")
            yield CheckSpec(name=f"go vet in {folder}", kind="lint", command=f"{go} vet ./...")

    def subverts_checks(self, new_path: str, base: Files, scripts: frozenset[str]) -> bool:
        """`go test ./...` skips a folder with its own go.mod, and a go.work can replace any module."""
        if posixpath.basename(new_path) == "go.work":
            return True
        folder = new_path.removesuffix("go.mod")
        return new_path.endswith("/go.mod") and any(p.startswith(folder) and p.endswith(".go") for p in base)

    def declared_tests(self, path: str, source: bytes) -> Iterator[str]:
        root = parse(path, source) if path.endswith("_test.go") else None
        for node in root.children if root else ():
            if test := re.match(rb"func (Test\w*)\(\w+ \*testing\.T\)", node.text or b""):
                yield test[1].decode()

    def select_named_tests(self, spec: CheckSpec, tests: Sequence[str]) -> str | None:
        functions = [_TEST_FUNCTION.search(name) for name in tests]
        if not _GO_TEST.search(spec.command) or not all(functions):
            return None
        pattern = "|".join(dict.fromkeys(found[1] for found in functions if found))
        return _GO_TEST.sub(f"go test -run '^({pattern})$'", spec.command)

    def uncached_command(self, command: str) -> str:
        """The variable reaches Go behind a script or Make, and does nothing elsewhere."""
        return f'export GOFLAGS="$GOFLAGS -count=1"; {command}'

    def read_tests(self, output: str, command: str) -> Iterator[SingleTests | None]:
        yield _go(output, verbose=bool(_GO_TEST_VERBOSE.search(command)))

    def missing_download(self, run: CheckRun) -> Obstacle | None:
        before, found, _ = run.spec.command.partition("go test ")
        if not found or not any(re.search(r'\.(zip|mod|info)": dial tcp', line) for line in run.clues):
            return None
        cause = f"`{run.spec.name}` needs Go modules that have not been downloaded."
        return Obstacle(kind="network", cause=cause, remedy=f"Run `{before}go mod download` once.")

    def installed_with(self, program: Path) -> Sequence[Path]:
        """Go compiles its library from the sources beside it."""
        prefix = program.parent.parent
        return [prefix] if program.parent.name == "bin" and os.path.isdir(prefix / "pkg/tool") else []

    def grant(self, project: Project, shown: Sequence[Mount]) -> Grant:
        """Show the modules beside the checkout, and the build cache, which holds the standard library."""
        modules = [folder for named in _outside_modules(project).values() for folder in named]
        outside = read_only(path for module in modules for path in _visible(module))
        caches = Path(project.environ.get("XDG_CACHE_HOME") or home_folder(project.environ) / ".cache")
        cache = Path(project.environ.get("GOCACHE") or caches / "go-build").absolute()
        if _manifests(project) and project.overlays and os.path.isdir(cache):
            return Grant((*outside, Mount(cache, "overlay")), {"GOCACHE": str(cache)})
        return Grant(outside)

    async def import_guard(self, project: Project, search_path: str) -> ImportGuard:
        return _GoImports(project.root, _outside_modules(project))


@dataclass(frozen=True)
class _GoImports(ImportGuard):
    """Keeps a path such as `../library` working in a worktree that is not at the checkout's path."""

    root: Path
    outside: Mapping[str, Sequence[Path]]

    async def steer(self, sandbox: Sandbox) -> tuple[Self, Sandbox]:
        """Copy those modules into the scratch folder, and give Go manifests that name the copies."""
        if sandbox.cwd == self.root or not self.outside:
            return self, sandbox

        async def write(name: str, text: str) -> str:
            path = str(sandbox.scratch_inside / name)
            await sandbox.run(["sh", "-c", 'cat >"$0"', path], stdin=text.encode())
            return path

        # Go lists a module's folder, which Landlock cannot allow without exposing its hidden files.
        for module in {folder for named in self.outside.values() for folder in named}:
            script = 'mkdir -p "$0" && cp -R "$@" "$0"'
            await sandbox.run(
                ["sh", "-c", script, str(_copy_of(module, sandbox)), *map(str, _visible(module))]
            )
        env, copies = dict(sandbox.env), {}
        for number, manifest in enumerate(self.outside):
            text = (await sandbox.run(["cat", f"./{manifest}"])).stdout.decode(errors="replace")
            text = _LOCAL_PATH.sub(partial(self._absolute, sandbox, manifest), text)
            if manifest == "go.work":  # Older versions of Go do not look for this file in an overlay.
                env["GOWORK"] = await write("go.work", text)
            else:
                copies[str(sandbox.cwd / manifest)] = await write(f"go-manifest-{number}", text)
        overlay = await write("go-overlay.json", json.dumps({"Replace": copies}))
        env["GOFLAGS"] = f"{env.get('GOFLAGS', '')} {shlex.quote(f'-overlay={overlay}')}"
        return self, replace(sandbox, env=env)

    async def doubt(self, sandbox: Sandbox, *, set_up: bool) -> str | None:
        return None

    def _absolute(self, sandbox: Sandbox, manifest: str, found: re.Match[str]) -> str:
        relative = Path(manifest).parent / (found["quoted"] or found["bare"])
        module = Path(os.path.normpath(self.root / relative))
        folder = _copy_of(module, sandbox) if module in self.outside[manifest] else sandbox.cwd / relative
        return found["before"] + json.dumps(os.path.normpath(folder), ensure_ascii=False)


def _visible(module: Path) -> list[Path]:
    """Hidden files, such as `.git` and `.env`, are no part of a module."""
    return list(module.glob("[!.]*"))


def _copy_of(module: Path, sandbox: Sandbox) -> Path:
    return sandbox.scratch_inside / "go-modules" / module.relative_to("/")


def _modules(files: Files) -> dict[str, list[str]]:
    """Return the Go files of each of the project's own modules, by the module's folder."""
    folders = {posixpath.dirname(path) or "." for path in files if posixpath.basename(path) == "go.mod"}
    modules: dict[str, list[str]] = {}
    for path in sorted(path for path in files if path.endswith(".go")) if folders else ():
        folder = next((str(each) for each in PurePosixPath(path).parents if str(each) in folders), None)
        if folder == "." or (
            folder and not _IGNORED_BY_GO.search(path) and not VENDORED.search(f"{folder}/")
        ):
            modules.setdefault(folder, []).append(path)
    return modules


def _local_paths(manifest: str) -> list[str]:
    """Return the folders that the `use` and `replace` directives of a go.mod or go.work name."""
    return [posixpath.normpath(quoted or bare) for _, quoted, bare in _LOCAL_PATH.findall(manifest)]


def _workspace_switch(files: Files, module: str) -> str:
    """Go refuses to run in a module that the nearest go.work does not list, unless that is turned off."""
    for folder in (PurePosixPath(module) / "_").parents:
        if (workspace := str(folder / "go.work")) in files:
            uses = re.sub(r"=>.*", "", read_text(files, workspace))
            return "" if posixpath.relpath(module, folder) in _local_paths(uses) else "GOWORK=off "
    return ""


def _manifests(project: Project) -> list[str]:
    return [path for path in project.manifests if path.endswith(("go.mod", "go.work"))]


def _outside_modules(project: Project) -> dict[str, list[Path]]:
    """Return the modules outside the checkout, by the manifest that names them.

    A manifest may be a stranger's, so it can expose only a Go module, and never the user's home folder.
    """
    private = (project.root, home_folder(project.environ))
    modules: dict[str, list[Path]] = {}
    for manifest in _manifests(project):
        with suppress(OSError):
            for written in _local_paths((project.root / manifest).read_text(errors="replace")):
                folder = Path(os.path.normpath((project.root / manifest).parent / written))
                is_module = not folder.is_relative_to(project.root) and (folder / "go.mod").is_file()
                if is_module and not any(path.is_relative_to(folder.resolve()) for path in private):
                    modules.setdefault(manifest, []).append(folder)
    return modules


def _go(output: str, *, verbose: bool) -> SingleTests | None:
    verbose = verbose and bool(re.search(r"^ok {2}\t|^FAIL\t\S+ \[(build|setup) failed\]", output, re.M))
    if not verbose and not re.search(r"^=== RUN ", output, re.M):
        # Without -v, the output shows only that no package has a test.
        untested = re.search(r"\t\[no test files\]$|^no packages to test$", output, re.M)
        return SingleTests() if untested and not re.search(r"^(ok|FAIL)\s", output, re.M) else None
    verdicts: list[tuple[str, bool]] = []
    in_package: list[tuple[str, bool]] = []
    unbuilt, silent = [], []
    for line in output.splitlines():
        if test := re.match(r" *--- (PASS|FAIL): (\S+)", line):
            in_package.append((test[2], test[1] == "PASS"))
        elif package := re.match(r"(?:ok {2}|FAIL)\t(\S+)", line):
            verdicts += [(f"{package[1]}.{name}", ok) for name, ok in in_package]
            if line.endswith(("[build failed]", "[setup failed]")):
                unbuilt.append(package[1])
            elif line.startswith("ok") and not in_package and not line.endswith("[no tests to run]"):
                silent.append(package[1])
            in_package = []
    report = SingleTests.of(verdicts)
    return SingleTests(passed=report.passed, failed=report.failed + unbuilt, unloaded=unbuilt, skipped=silent)
