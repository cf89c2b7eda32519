"""JavaScript and TypeScript: npm, pnpm, Yarn and Bun, and the runners that their scripts start."""

# ruff: noqa: SIM905 (a list of words reads better than a word a line)

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from moot_sandbox.check_records import CheckSpec, SingleTests
from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.node_runners import read_runners
from moot_sandbox.ecosystems.project import (
    INCLUDE_FILE,
    Files,
    ImportGuard,
    Package,
    Project,
    TestSelection,
    has_folder,
    read_table,
    read_text,
)
from moot_sandbox.ecosystems.tables import TASK_NAMES, Layout, ManagedFolder, OutputPatterns, Toolchain
from moot_sandbox.git.program import readable
from moot_sandbox.syntax.parsing import descendants, parse

# Each pair of braces multiplies the patterns that a workspace glob stands for.
MAX_GLOB_CHOICES = 100

_BUILD_FOLDERS = ("dist", "build", "lib", "out")
_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_BUN_TEST_FILE = re.compile(r"[._](test|spec)\.[cm]?[jt]sx?$")
# Only a title that runners print as it is written.
_TEST_CALL = re.compile(
    rb"""x?(?:it|test)(?:\.(?:skip|todo|only|concurrent|serial))?\(\s*(['"`])"""
    rb"""(?P<title>(?:(?!\1)[^\\$#\n])+)\1\s*[,)]"""
)
_TEST_FILE = re.compile(r"[._-](test|spec)\.[cm]?[jt]sx?$")
_RUNS_THE_TEST_SCRIPT = re.compile(r"(npm|pnpm|yarn|bun) run test|(npm|pnpm|yarn) test")
_RUNS_EVERY_PACKAGE = re.compile(
    r"npm (run )?test( --if-present)? (--workspaces|-ws)( --if-present)?"
    r"|npm (--workspaces|-ws)( --if-present)? (run )?test( --if-present)?"
    r"|pnpm (-r|--recursive)( --no-bail)?( --if-present)? (run )?test"
)
_RUNS_ONE_PACKAGE = re.compile(r"cd \./([\w@./-]+) && (yarn|bun) run test")
# Package managers may read other globs differently, and then run a package that Moot does not know of.
_SIMPLE_GLOB = re.compile(r"[\w@./-]*?((^|/)\*\*?)?/?")
_RUNNER_THAT_TAKES_FILES = re.compile(r"(node --test|jest|vitest( run)?)( --[\w-]+=\S+)*")
_ONLY_RUNS_TESTS = re.compile(r"(node|jest|vitest|mocha|ava|tap|tape|uvu|bun test)( [^;&|]*)?")
_PNPM_RUNS_PACKAGES = re.compile(r"pnpm(?=.* (-r|--recursive|-F|--filter)\b)(?!.* (exec|dlx) )[^;&|$`\n]*")


class Node(Ecosystem):
    layout = Layout(
        manifests=["package.json"],
        tests=[
            r"(^|/)(__tests__|__snapshots__|__mocks__)/",
            r"(^|/)(tests?|test-[^/]*)\.[cm]?[jt]s$",
            r"[._-](test|spec)\.[cm]?[jt]sx?$",
        ],
        silencers=[
            r"//\s*(?:@ts-(?:ignore|nocheck|expect-error)|(?:es|ox)lint-disable|biome-ignore).*",
            r"/\*\s*(?:@ts-(?:ignore|nocheck|expect-error)|(?:es|ox)lint[- ]|biome-ignore).*?\*/",
        ],
        check_config="""
            jest.config.* jest.setup.* vitest.config.* vitest.setup.* vitest.workspace.* ava.config.*
            .mocharc* mocha.opts .taprc .nycrc* .c8rc*
            .eslintrc* .eslintignore eslint.config.* biome.json* tsconfig*.json .npmrc .yarnrc* bunfig.toml
        """.split(),
        check_sections={"package.json": "scripts jest mocha ava tap c8 nyc xo eslintConfig".split()},
        runner_overrides=[r"(^|/)node_modules/"],
        recipes=["*package.json"],
        dependency_files="""
            package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb package.json
        """.split(),
        installed="node_modules .pnp.* .yarn .yarn/cache .yarn/unplugged .yarn/install-state.gz".split(),
        relocated=[r"^\.bin/"],
        built=["*.node"],
        built_from=["binding.gyp"],
        tool_folders=["node_modules/.bin"],
        unsearched=["node_modules"],
    )
    messages = OutputPatterns(
        cannot_start=[r"npm (ERR!|error) Missing script.*"],
        missing=[r"Cannot find (module|package) .*", r"ENOENT: .*"],
        noise=[r'npm warn Unknown env config "(workspace-concurrency|manage-package-manager-versions)".*'],
        whole_suites=[
            r'^"(before|after) (all|each)" hook',
            r"^Test suite failed to run$",
            r"^Suite error: ",
            r" \[ \S+ \]$",
            r"^\S+\.[cm]?[jt]sx?$",
        ],
    )
    toolchain = Toolchain(
        programs=["node", "npm", "pnpm", "yarn", "bun"],
        interpreters=["node"],
        script_suffixes=[".js", ".mjs", ".cjs"],
        folders=[
            ManagedFolder("COREPACK_HOME", ".cache/node/corepack"),
            ManagedFolder("YARN_GLOBAL_FOLDER", ".yarn/berry", ["cache"]),
        ],
    )

    def detect_checks(self, files: Files) -> Iterator[CheckSpec]:
        for kind, scripts in TASK_NAMES.items():
            for script in scripts:
                if commands := _script_commands(files, script):
                    own = str(read_table(files, "package.json", "scripts").get(script))
                    takes_files = script == "test" and bool(_RUNNER_THAT_TAKES_FILES.fullmatch(own))
                    for name, command in commands.items():
                        yield CheckSpec(name=name, kind=kind, command=command, takes_files=takes_files)
                    break

    def guess_checks(self, files: Files) -> Iterator[CheckSpec]:
        """Bun has a test runner of its own, which needs no script."""
        if package_manager(files) == "bun" and any(map(_BUN_TEST_FILE.search, files)):
            yield CheckSpec(name="bun test", kind="test", command="bun test")

    def detect_build(self, files: Files, ignored: Sequence[str]) -> Iterator[CheckSpec]:
        """A fresh worktree lacks built code, so the build script runs wherever the tests may need that."""
        is_built = any(path.rstrip("/").rpartition("/")[2] in _BUILD_FOLDERS for path in ignored)
        if is_built or _imports_a_built_package(files):
            for name, command in _script_commands(files, "build").items():
                yield CheckSpec(name=name, kind="typecheck", command=command, builds=True)

    def recipe_commands(self, files: Files) -> Iterable[str]:
        return map(str, read_table(files, "package.json", "scripts").values())

    def check_variables(self, report: Path) -> Mapping[str, str]:
        """By default, pnpm mixes the lines of its packages and prefixes each."""
        return {"npm_config_workspace_concurrency": "1", "pnpm_config_workspace_concurrency": "1"}

    def grant(self, project: Project, shown: Sequence[Mount]) -> Grant:
        """Keep pnpm from downloading the version that a project pins, and from installing before a script."""
        return Grant(
            env={
                "NPM_CONFIG_MANAGE_PACKAGE_MANAGER_VERSIONS": "false",  # Scripts inherit it only in capitals.
                "pnpm_config_pm_on_fail": "ignore",  # pnpm 11 and later read only these two.
                "pnpm_config_verify_deps_before_run": "false",
            }
        )

    def declared_tests(self, path: str, source: bytes) -> Iterator[str]:
        """Node reports a test that has subtests as a suite, so a file with those is not read."""
        is_script = re.search(r"\.[cm]?[jt]sx?$", path) and not re.search(rb"\bt\.test\(", source)
        root = parse(path, source) if is_script else None
        for node in descendants(root) if root else ():
            if node.type == "call_expression" and (test := _TEST_CALL.match(node.text or b"")):
                yield test["title"].decode(errors="replace").strip()

    def select_tests(self, spec: CheckSpec, test_files: Sequence[str]) -> TestSelection | None:
        code = [path for path in test_files if re.search(r"\.[cm]?[jt]sx?$", path)]
        # Runners read a file's name as a pattern.
        are_plain = all(_TEST_FILE.search(path) and re.fullmatch(r"\w[\w./-]*", path) for path in code)
        if not (spec.takes_files and _RUNS_THE_TEST_SCRIPT.fullmatch(spec.command) and code and are_plain):
            return None
        separator = " --" if spec.command.startswith("npm") else ""
        return TestSelection(f"{spec.command}{separator} {shlex.join(code)}")

    def packages_of(self, spec: CheckSpec, files: Files) -> Iterable[Package]:
        command, scripts = spec.command, read_table(files, "package.json", "scripts")
        if _RUNS_THE_TEST_SCRIPT.fullmatch(command) and not {"pretest", "posttest"} & scripts.keys():
            command = str(scripts.get("test"))
        only = _RUNS_ONE_PACKAGE.fullmatch(command)
        if not (only or _RUNS_EVERY_PACKAGE.fullmatch(command)) or not _has_plain_workspaces(files):
            return ()
        manifests = {
            folder: read_table(files, f"{folder}/package.json") for folder in workspace_folders(files)
        }
        tested = [
            each for each in manifests if "test" in read_table(files, f"{each}/package.json", "scripts")
        ]
        if only:
            commands = {only[1]: command} if only[1] in tested else {}
        elif command.startswith("npm") and "--if-present" not in command and len(tested) < len(manifests):
            commands = {}  # The command then fails for the lack of a script.
        else:
            commands = {
                each: f"cd {shlex.quote(f'./{each}')} && {command.split()[0]} run test" for each in tested
            }
        return [_package(folder, manifests, commands.get(folder)) for folder in manifests] if commands else ()

    def read_tests(self, output: str, command: str) -> Iterable[SingleTests | None]:
        return read_runners(output)

    def installed_with(self, program: Path) -> Sequence[Path]:
        return [folder for folder in program.parents if folder.name == "node_modules"][-1:]

    async def import_guard(self, project: Project, search_path: str) -> ImportGuard:
        return _NodeImports(project)


@dataclass(frozen=True)
class _NodeImports(ImportGuard):
    """Node finds workspace packages by links, which are safe. Copies and builds of the checkout are not."""

    project: Project

    async def doubt(self, sandbox: Sandbox, *, set_up: bool) -> str | None:
        for each in self.project.dependencies:
            path = PurePosixPath(each.path)
            if path.name in _BUILD_FOLDERS and (self.project.root / path.parent / "package.json").is_file():
                return (
                    f"{readable(each.path)} was built from the checkout, so checks may run that "
                    f"code. Take it out of {INCLUDE_FILE}, and build it in modes.arena.setup."
                )
            copies = each.source.glob(".pnpm/*file+*") if path.name == "node_modules" and not set_up else ()
            for package in copies:
                if ".tgz" not in package.name:
                    return (
                        f"pnpm holds a copy of the checkout's code ({readable(package.name)}). "
                        "Put `pnpm install` in modes.arena.setup to refresh it."
                    )
        return None


def package_manager(files: Files) -> str:
    declared = str(read_table(files, "package.json").get("packageManager", "")).partition("@")[0]
    if declared in ("npm", "pnpm", "yarn", "bun"):
        return declared
    return next((manager for lock_file, manager in _LOCK_FILES.items() if lock_file in files), "npm")


def _without_bail(files: Files, script: str) -> str | None:
    """Return a root script that only has pnpm run the packages' own, changed to run all of them.

    pnpm stops at the first package that fails, so a failure on the base would hide what a patch breaks in a
    later one. The `bail` setting is no substitute: with it, pnpm 9 exits with 0 from a failed root script.
    """
    scripts = read_table(files, "package.json", "scripts")
    command = str(scripts[script])
    if not _PNPM_RUNS_PACKAGES.fullmatch(command) or "bail" in command:
        return None
    steps = [
        f"pnpm run pre{script}" if f"pre{script}" in scripts else None,
        re.sub(r"^pnpm( -r| --recursive)?", r"\g<0> --no-bail", command),
        f"pnpm run post{script}" if f"post{script}" in scripts else None,
    ]
    return " && ".join(filter(None, steps))


def _script_commands(files: Files, script: str) -> dict[str, str]:
    """Return the commands, by name, that run a script of the root package or else of its workspaces."""

    def has_it(manifest: str) -> bool:
        scripts = read_table(files, manifest, "scripts")
        # `npm init` writes a test script that only fails.
        return script in scripts and "no test specified" not in str(scripts[script])

    manager = package_manager(files)
    name = f"{manager} {script}"
    if has_it("package.json"):
        return {name: _without_bail(files, script) or f"{manager} run {script}"}
    folders = [folder for folder in workspace_folders(files) if has_it(f"{folder}/package.json")]
    if not folders:
        return {}
    if manager == "pnpm":
        return {name: f"pnpm -r --no-bail run {script}"}
    if manager == "npm":
        return {name: f"npm run {script} --workspaces --if-present"}
    # No one command suits every version of Yarn, and Bun would prefix each line.
    return {
        f"{name} in {each}": f"cd {shlex.quote(f'./{each}')} && {manager} run {script}" for each in folders
    }


def _imports_a_built_package(files: Files) -> bool:
    """Tell whether a package of the workspace depends on another whose entry point is not in git."""
    manifests = {folder: read_table(files, f"{folder}/package.json") for folder in workspace_folders(files)}
    needed = {name for folder in manifests for name in _dependencies(files, folder)}
    for folder, manifest in manifests.items():
        if str(manifest.get("name")) not in needed:
            continue
        entry_points = str([manifest.get("main"), manifest.get("exports")])
        built = (name for name in _BUILD_FOLDERS if re.search(rf"'(\./)?{name}/", entry_points))
        if not all(has_folder(files, f"{folder}/{name}") for name in built):
            return True
    return False


def _dependencies(files: Files, folder: str) -> Iterator[str]:
    for section in ("dependencies", "devDependencies"):
        yield from read_table(files, f"{folder}/package.json", section)


def _has_plain_workspaces(files: Files) -> bool:
    """Tell whether the globs alone say which packages there are."""
    settings = read_text(files, ".npmrc") + read_text(files, "pnpm-workspace.yaml")
    if re.search(r"include-?workspace-?root|^workspace\b|^filter", settings, re.I | re.M):
        return False
    globs = _workspace_globs(files)
    return all(_SIMPLE_GLOB.fullmatch(glob) and posixpath.normpath(glob)[0] != "." for glob in globs)


def _package(folder: str, manifests: Mapping[str, Mapping[str, Any]], command: str | None) -> Package:
    scripts = manifests[folder].get("scripts")
    scripts = scripts if isinstance(scripts, dict) else {}
    words = set(re.findall(r"[\w@./-]+", " ".join(map(str, scripts.values()))))
    uses = []
    for other, manifest in manifests.items():
        name, programs = str(manifest.get("name")), manifest.get("bin")
        if words & {name, name.rpartition("/")[2], *(programs if isinstance(programs, dict) else ())}:
            uses.append(other)
    only_tests = _ONLY_RUNS_TESTS.fullmatch(str(scripts.get("test")))
    may_build = not only_tests or "pretest" in scripts or "posttest" in scripts
    return Package(folder, str(manifests[folder].get("name", "")), command, uses, may_build)


def _workspace_globs(files: Files) -> list[str]:
    declared = read_table(files, "package.json").get("workspaces")
    globs = declared.get("packages") if isinstance(declared, dict) else declared
    if "pnpm-workspace.yaml" in files:
        globs = read_table(files, "pnpm-workspace.yaml").get("packages", ["**"])
    return [each for each in globs if isinstance(each, str)] if isinstance(globs, list) else []


def _without_braces(glob: str) -> Iterator[str]:
    """Yield `a/c` and `b/c` for `{a,b}/c`."""
    if not (braces := re.search(r"\{([^{}]*)\}", glob)):
        yield glob
        return
    for choice in braces[1].split(","):
        yield from _without_braces(glob[: braces.start()] + choice + glob[braces.end() :])


def _matches(folder: str, glob: str) -> bool:
    """Match part by part. `**` stands for any number of folders, including none."""
    names, reached = folder.split("/"), {0}
    for part in posixpath.normpath(glob).split("/"):
        if part == "**" and reached:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
    return len(names) in reached


def workspace_folders(files: Files) -> list[str]:
    """Return the folders of the workspace's packages, each after the packages that it depends on."""
    if not (globs := _workspace_globs(files)):
        return []

    def is_listed(folder: str) -> bool:
        listed = False
        for glob in globs:
            patterns = islice(_without_braces(glob.removeprefix("!")), MAX_GLOB_CHOICES)
            if any(_matches(folder, pattern) for pattern in patterns):
                listed = not glob.startswith("!")
        return listed

    found = sorted(posixpath.dirname(path) for path in files if path.endswith("/package.json"))
    folders = list(filter(is_listed, found))
    by_name = {str(read_table(files, f"{folder}/package.json").get("name")): folder for folder in folders}
    order: TopologicalSorter[str] = TopologicalSorter()
    for folder in folders:
        order.add(folder, *(by_name[name] for name in _dependencies(files, folder) if name in by_name))
    try:
        return list(order.static_order())
    except CycleError:
        return folders
