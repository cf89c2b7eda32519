"""C and C++ projects that are built with CMake and tested with CTest, or built and tested with Meson."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from moot_sandbox.check_records import CheckRun, CheckSpec, Obstacle, SingleTests, numbered
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.project import Dependency, Files, read_text
from moot_sandbox.ecosystems.tables import VENDORED, Layout, OutputPatterns, Toolchain

_Item = TypeVar("_Item")

_STRING = r'"(?:\\[\s\S]|[^"\\])*+"'
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|#\[(=*)\[[\s\S]*?(?:\]\2\]|\Z)|#.*")
_ARGUMENTS = rf'(?:{_STRING}|[^()"]|\((?:[^()]|\([^()]*\))*+\))*+'
_CMAKE_COMMAND = re.compile(rf"^[ \t]*(\w+)[ \t]*\(({_ARGUMENTS})\)", re.M)
_MESON_TEST = re.compile(rf"^[ \t]*test[ \t]*\({_ARGUMENTS}\)", re.M)
_MESON_TEST_OR_PROGRAM = re.compile(rf"^[ \t]*(?:test|\w+ *= *executable)[ \t]*\({_ARGUMENTS}\)|\S+", re.M)
_MESON_OPTION = re.compile(rf"^[ \t]*option\s*\(\s*'([\w-]+)'({_ARGUMENTS})\)", re.M)
_ADDS_TESTS = re.compile(r"(\w+_)?(add|discover)_(\w+_)?tests?")
_REGISTERS_A_TEST = re.compile(r"(?!set_)(\w+_)?tests?(_\w+)?")
_TEST_SWITCH = re.compile(r"(\w+_)?(BUILD|ENABLE|WITH)_(UNIT_?)?TEST(S|ING)?")
_NEEDS_MORE_SOFTWARE = re.compile(
    r"find_\w+|fetchcontent_\w+|externalproject_add|pkg_\w+|enable_language|cpm\w+"
)
# Tests that need special tools, hardware, the network or a long time stay as the project set them.
_SPECIAL_OPTION = re.compile(
    r"valgrind|memcheck|san(itiz|$)|fuzz|cov(erage|$)|bench|perf|cuda|gpu|mpi(\b|_)|network|online|download"
    r"|integration|long|slow|stress|install|system|external|disable|skip|without|(^|[_-])no[_-]",
    re.I,
)
_MAY_BE_A_TEST = re.compile(
    r"(^|/)(test[^/]*|[^/]*(?<!la)(?<!con)(?<!at)tests?|[^/]*(?-i:Tests?))\.(c|cc|cpp|cxx)$", re.I
)
_STARTS_TESTS = re.compile(r"^(int\s+)?main\s*\(|^[ \t]*(\w+_)?(TEST(_[FP]|_CASE\w*)?|SCENARIO)\s*\(", re.M)
# The reason for a failure may quote regular expressions over several lines, with the time after them.
_CTEST_RESULT = re.compile(
    r"^ *\d+/\d+ Test +#\d+: (.+?) \.*(?: +(?=Passed +[\d.]+ sec$)|\*\*\*)([A-Z].*?)(?: +[\d.]+ sec)?$", re.M
)
# FetchContent cannot download in a check, so it gets the sources that the user's own build has downloaded.
_LINK_DOWNLOADS = (
    'mkdir -p "$TMPDIR/cmake/_deps" && '
    """find "$PWD" -maxdepth 4 -path '*/_deps/*-src' -prune -exec ln -sfn {} "$TMPDIR/cmake/_deps/" ';' && """
)


class CMake(Ecosystem):
    layout = Layout(
        manifests=["CMakeLists.txt"],
        tests=[r"(^|/)(test_[^/]*|[^/]*[_-](unit)?tests?)\.(c|cc|cpp|cxx)$"],
        silencers=[r"//\s*NOLINT.*"],
        check_config=["CTestCustom.cmake*", "CTestConfig.cmake", ".clang-format", ".clang-tidy"],
    )
    messages = OutputPatterns(
        cannot_start=[
            r" +(Could NOT find|No CMAKE_\w+_COMPILER could be found).*",
            r"-- Configuring incomplete, errors occurred!",
            r"CMake Generate step failed.*",
        ]
    )
    toolchain = Toolchain(programs=["cmake", "ctest", "ninja"], variables=["CC", "CXX", "CMAKE_PREFIX_PATH"])

    def detect_checks(self, files: Files) -> Iterator[CheckSpec]:
        commands = list(_reachable_commands(files, "CMakeLists.txt", frozenset(), set()))
        if any(_ADDS_TESTS.fullmatch(each.name) for each in commands):
            options = "".join(f" -D{name}=ON" for name in _options_for_tests(commands))
            prepare = ""
            if any(each.name.startswith("fetchcontent_") for each in commands):
                prepare, options = _LINK_DOWNLOADS, f"{options} -DFETCHCONTENT_FULLY_DISCONNECTED=ON"
            # The build is outside the source tree, so that it never ends up in a patch or in a checkout.
            command = (
                f'{prepare}cmake -S . -B "$TMPDIR/cmake"{options} && cmake --build "$TMPDIR/cmake" '
                '-j 2 && (cd "$TMPDIR/cmake" && ctest --output-on-failure)'
            )
            yield CheckSpec(name="ctest", kind="test", command=command)

    def is_test_program(self, path: str, files: Files) -> bool:
        """`xmltest.cpp` is a test and `hittest.cpp` may not be, so the text has to tell."""
        return bool(_MAY_BE_A_TEST.search(path) and _STARTS_TESTS.search(read_text(files, path)))

    def changes_test_setup(self, path: str, base: Files, patched: Files) -> bool:
        """Adding a source file or a test is ordinary work. Changing how an existing test runs is not."""
        if not path.endswith(("CMakeLists.txt", ".cmake")):
            return False
        before, after = (_test_commands(read_text(files, path)) for files in (base, patched))
        return bool(before - after) or any(name.startswith("set_") for name, _ in after - before)

    def only_registers_tests(self, path: str, base: Files, patched: Files) -> bool:
        if not path.endswith("CMakeLists.txt"):
            return False
        added = _inserted(*(list(_parse(read_text(files, path))) for files in (base, patched)))
        programs = {words[0] for name, words in added if name == "add_executable" and words}
        others = [(name, words) for name, words in added if not _REGISTERS_A_TEST.fullmatch(name)]
        # The first argument of such a command is the target that it is about.
        return len(others) < len(added) and all(
            name.startswith(("add_executable", "target_")) and programs.intersection(words[:1])
            for name, words in others
        )

    def read_tests(self, output: str, command: str) -> Iterator[SingleTests]:
        results = _CTEST_RESULT.findall(output)
        if not results and not re.search(r"^No tests were found!!!$", output, re.M):
            return
        passed, failed, skipped = [], [], []
        for name, (_, outcome) in zip(numbered(name for name, _ in results), results, strict=True):
            if outcome == "Passed":
                passed.append(name)
            elif outcome in ("Skipped", "Not Run (Disabled)"):
                skipped.append(name)
            else:
                failed.append(name)
        yield SingleTests(passed=passed, failed=failed, skipped=skipped)

    def missing_download(self, run: CheckRun) -> Obstacle | None:
        if run.status != "unavailable" or not run.spec.command.startswith(_LINK_DOWNLOADS):
            return None
        options = "".join(re.findall(r" -D(?!FETCHCONTENT)\w+=ON", run.spec.command))
        return Obstacle(
            kind="network",
            cause="The project uses FetchContent, which cannot download in a check.",
            remedy=f"Run `cmake -B build{options}` once, and the checks will use what it downloads.",
            certain=False,
        )

    def outside_dependencies(
        self, root: Path, found: Sequence[Dependency], environ: Mapping[str, str]
    ) -> Iterator[Dependency]:
        """Yield the sources that FetchContent has downloaded, without the build folder around them."""
        for pattern in ("*/_deps/*-src", "*/*/_deps/*-src") if (root / "CMakeLists.txt").exists() else ():
            for source in sorted(root.glob(pattern)):
                path = source.relative_to(root)
                if source.resolve() == source and not any(path.is_relative_to(each.path) for each in found):
                    yield Dependency(str(path), source)

    def installed_with(self, program: Path) -> Sequence[Path]:
        prefix = program.parent.parent
        modules = list(prefix.glob("share/cmake*")) if program.name in ("cmake", "ctest") else []
        return [program.parent, prefix / "lib", *modules] if modules else []


class Meson(Ecosystem):
    """Its results are read from the JUnit report that `meson test` writes into the build folder."""

    layout = Layout(manifests=["meson.build"], installed=["subprojects/*"])
    messages = OutputPatterns(cannot_start=[r"\S*meson\.build:\d+:\d+: ERROR: .*"])
    toolchain = Toolchain(programs=["meson"])

    def detect_checks(self, files: Files) -> Iterator[CheckSpec]:
        # A project that has both build systems describes the same tests twice.
        if "meson.build" not in files or any(CMake().detect_checks(files)):
            return
        builds = (path for path in files if path.endswith("meson.build") and not VENDORED.search(path))
        if any(_MESON_TEST.search(read_text(files, path)) for path in builds):
            command = (
                f'meson setup "$TMPDIR/meson" --wrap-mode=nodownload{"".join(_meson_test_options(files))} '
                '&& meson test -C "$TMPDIR/meson" --print-errorlogs'
            )
            yield CheckSpec(name="meson test", kind="test", command=command)

    def changes_test_setup(self, path: str, base: Files, patched: Files) -> bool:
        if not path.endswith("meson.build"):
            return False
        before, after = (
            Counter("".join(call.split()) for call in _MESON_TEST.findall(read_text(files, path)))
            for files in (base, patched)
        )
        return bool(before - after)

    def only_registers_tests(self, path: str, base: Files, patched: Files) -> bool:
        if not path.endswith("meson.build"):
            return False
        versions = (_MESON_TEST_OR_PROGRAM.findall(read_text(files, path)) for files in (base, patched))
        added = _inserted(*(["".join(part.split()) for part in parts] for parts in versions))
        return any(part.startswith("test(") for part in added) and all(
            re.fullmatch(r"(test|\w+=executable)\(.*\)", part) for part in added
        )


@dataclass(frozen=True)
class _Command:
    name: str
    words: list[str]
    guards: frozenset[str]
    """The variables that the conditions around it want to be true."""


def _parse(text: str) -> Iterator[tuple[str, list[str]]]:
    code = _STRING_OR_COMMENT.sub(lambda found: found[1] or "", text)
    for name, arguments in _CMAKE_COMMAND.findall(code):
        yield name.lower(), [word.strip('"') for word in re.findall(rf"{_STRING}|[^\s()]+", arguments)]


def _inserted(before: Sequence[_Item], after: Sequence[_Item]) -> list[_Item]:
    """Return what `after` adds, or nothing if it also removes or reorders any of `before`."""
    added, kept = [], 0
    for item in after:
        if kept < len(before) and item == before[kept]:
            kept += 1
        else:
            added.append(item)
    return added if kept == len(before) else []


def _test_commands(text: str) -> Counter[tuple[str, str]]:
    return Counter(
        (name, " ".join(words))
        for name, words in _parse(text)
        if "test" in name
        or name == "fetchcontent_declare"
        or (name == "set_property" and words[:1] == ["TEST"])
    )


def _reachable_commands(
    files: Files, path: str, guards: frozenset[str], seen: set[str]
) -> Iterator[_Command]:
    """Yield the commands of a file, and of the project's own files that it brings in."""
    if path in seen or path not in files or VENDORED.search(path):
        return
    seen.add(path)
    conditions: list[list[str]] = []
    for name, words in _parse(read_text(files, path)):
        if name in ("elseif", "else", "endif") and conditions:
            conditions.pop()
        if name in ("if", "elseif", "else"):
            conditions.append([] if name == "else" else words)
        if name == "return" and conditions:  # `if(NOT X) return() endif()` guards the rest of the file.
            guards |= _variables(conditions[-1], negated=True)
        wanted = guards.union(*(_variables(each, negated=False) for each in conditions))
        yield _Command(name, words, wanted)
        if name in ("add_subdirectory", "include") and words:
            for inner in _files_brought_in(files, path, name, words[0]):
                yield from _reachable_commands(files, inner, wanted, seen)


def _files_brought_in(files: Files, path: str, command: str, target: str) -> list[str]:
    if command == "include" and re.fullmatch(r"[\w-]+", target):  # A module, found by CMAKE_MODULE_PATH.
        return [each for each in files if f"/{each}".endswith(f"/{target}.cmake")]
    target = re.sub(r"^\$\{\w+_DIR\}/", "", target)
    target += "/CMakeLists.txt" if command == "add_subdirectory" else ""
    return [posixpath.normpath(posixpath.join(posixpath.dirname(path), target))]


def _commands_for_tests(commands: Sequence[_Command]) -> Iterator[_Command]:
    """Yield those that enable or add tests, directly or through a function of the project's own."""
    helpers, defining = {"enable_testing"}, None
    for each in commands:
        if each.name in ("function", "macro", "endfunction", "endmacro"):
            defining = each.words[0].lower() if each.words and not each.name.startswith("end") else None
        elif _ADDS_TESTS.fullmatch(each.name) or each.name in helpers:
            helpers |= {defining} if defining else set()
            yield each


def _variables(condition: list[str], *, negated: bool) -> set[str]:
    """Return the variables that a condition tests for true, or for false. Of alternatives, one is enough."""
    pairs = zip(["", *condition], condition, strict=False)
    names = [word.strip("${}") for before, word in pairs if (before == "NOT") == negated]
    if "OR" in condition and "AND" not in condition and not negated:
        return {next((name for name in names if "TEST" in name.upper()), names[0])}
    return set(names)


def _options_for_tests(commands: Sequence[_Command]) -> list[str]:
    """Return the options that must be turned on for the project's tests to be built.

    An option that is not named for tests, such as one for an optional module, is turned on only if it needs
    no other software.
    """
    is_on = {
        each.words[0]: len(each.words) > 2 and each.words[2].upper() in ("ON", "TRUE", "YES", "1")
        for each in commands
        if each.name in ("option", "cmake_dependent_option") and each.words
    }
    if any(each.name == "include" and each.words == ["CTest"] for each in commands):
        is_on.setdefault("BUILD_TESTING", True)
    for name in filter(_TEST_SWITCH.fullmatch, {name for each in commands for name in each.guards}):
        is_on.setdefault(name, False)  # It need not be declared as an option.
    off = {name for name in is_on if not is_on[name] and re.fullmatch(r"\w+", name)}
    demanding = {
        name for each in commands if _NEEDS_MORE_SOFTWARE.fullmatch(each.name) for name in each.guards
    }
    allowed = {
        name
        for name in off
        if not _SPECIAL_OPTION.search(name) and ("TEST" in name.upper() or name not in demanding)
    }
    needed = [each.guards & off for each in _commands_for_tests(commands)]
    return sorted({name for options in needed if options <= allowed for name in options})


def _meson_test_options(files: Files) -> Iterator[str]:
    declared = read_text(files, "meson.options") + read_text(files, "meson_options.txt")
    for name, arguments in _MESON_OPTION.findall(declared):
        off = re.search(r"\bvalue\s*:\s*'?(false|disabled)\b", arguments)
        if off and "test" in name.lower() and not _SPECIAL_OPTION.search(name):
            yield f" -D{name}={'true' if off[1] == 'false' else 'enabled'}"
