"""Package managers that Moot cannot install with. It reads their manifests, to notice a change."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from moot_sandbox.ecosystems.project import Files, read_table, read_text, tables_in
from moot_sandbox.packages.manager import Declared, Manager, Requirement, as_text, entries

_Reader = Callable[[Files, str], Declared]

_GRADLE_BLOCK = re.compile(r"\b(dependencies|plugins)\s*\{")
_ASSIGNMENT = re.compile(r"""([A-Za-z][\w.-]{0,99})["'\]]* *[=:,] *["']?(\d[\w.+-]*)""")
# `junitVersion` and `versions.junit`, but not the project's own `version` or Android's `versionCode`.
_NAMES_A_VERSION = re.compile(r".version$|^versions?[._-]", re.I)


@dataclass
class Unsupported(Manager):
    name: str
    user_command: str
    readers: dict[str, _Reader]
    """By a glob for the manifest's name."""
    lock_file: str | None = None
    is_supported = False

    def reader_for(self, path: str) -> _Reader | None:
        name = posixpath.basename(path)
        return next((read for glob, read in self.readers.items() if fnmatchcase(name, glob)), None)

    def declared(self, files: Files, manifest: str) -> Declared:
        read = self.reader_for(manifest)
        return read(files, manifest) if read else Declared()


def _declared(texts: Iterable[str], versions: object = None) -> Declared:
    """`versions` are variables that the dependencies of any manifest may refer to."""
    tidy = filter(None, (" ".join(text.split()) for text in texts))
    return Declared(frozenset(Requirement(text, text) for text in tidy), may_add_packages=versions or None)


def _code(files: Files, path: str) -> str:
    """Return a file without its comments, and with one kind of quote."""
    comments = r"<!--(?s:.*?)(?:-->|\Z)|(?<!\S)(?:/\*(?s:.*?)(?:\*/|\Z)|//.*|#.*)"
    return re.sub(comments, "", read_text(files, path)).replace("'", '"')


def _matches(pattern: str) -> _Reader:
    """Return a reader for which each match's group is a dependency."""

    def read(files: Files, path: str) -> Declared:
        return _declared(re.sub('[",]', " ", each) for each in re.findall(pattern, _code(files, path), re.M))

    return read


def _tables(*keys: str) -> _Reader:
    """Return a reader for tables of names and versions."""

    def read(files: Files, path: str) -> Declared:
        table = read_table(files, path)
        return _declared(f"{name} {as_text(v)}" for key in keys for name, v in entries(table.get(key)))

    return read


def _whole_file(files: Files, path: str) -> Declared:
    return _declared((), _code(files, path).split())


def _pom(files: Files, path: str) -> Declared:
    text = _code(files, path)
    leaf = r"<([\w.-]+)>\s*([^<\s]*)\s*</\1>"
    listed = "".join(part.partition("</properties>")[0] for part in text.split("<properties>")[1:])
    properties = dict(re.findall(leaf, listed))
    found = []
    for element in re.split(r"<(?:dependency|plugin|parent|extension)>", text)[1:]:
        own = re.split(r"</(?:dependency|plugin|parent|extension)>", element)[0]
        own = re.sub(r"(?s)<(exclusions|configuration|executions)>.*?(</\1>|\Z)", "", own)
        fields = dict(re.findall(leaf, own))
        parts = (fields.get(key) for key in ("groupId", "artifactId", "version", "classifier"))
        coordinates = ":".join(filter(None, parts))
        found.append(re.sub(r"\$\{([^}]*)\}", lambda used: properties.get(used[1], used[0]), coordinates))
    return _declared(found, {name: v for name, v in properties.items() if _NAMES_A_VERSION.search(name)})


def _gradle(files: Files, path: str) -> Declared:
    text = _code(files, path)
    found = []
    for block in _gradle_blocks(text):
        for line in re.split(r"[\n;{}](?<!\$\{)", re.sub(r"\$\{([\w.]+)\}", r"$\1", block)):
            # The project's own modules, and the plugins that come with Gradle, are not downloaded.
            if re.search(r'"[^"]*[.:]|\bgroup\b|\b(libs|[dD]eps)\.|\bversion\b|kotlin\(', line):
                found += [] if "project(" in line else [_gradle_dependency(line)]
    used = set(re.findall(r"\w+", " ".join(found)))
    assigned = _ASSIGNMENT.findall(text)
    versions = {(n, v) for n, v in assigned if _NAMES_A_VERSION.search(n) or n.rpartition(".")[2] in used}
    return _declared(found, {(name, value) for name, value in versions if name != "version"})


def _gradle_dependency(line: str) -> str:
    coordinates = re.search(r'"([^":\s]+:[^"\s]+)"', line)
    return coordinates[1] if coordinates else re.sub(r'[()",]', " ", line)


def _gradle_blocks(text: str) -> Iterator[str]:
    end = 0
    while start := _GRADLE_BLOCK.search(text, end):
        depth, end = 1, len(text)
        for brace in re.compile("[{}]").finditer(text, start.end()):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                end = brace.start()
                break
        yield text[start.end() : end]


def _conda(files: Files, path: str) -> Declared:
    listed = read_table(files, path).get("dependencies")
    nested = [each for table in tables_in(listed) for each in _strings(table.get("pip"))]
    wanted = [*_strings(listed), *nested]
    return _declared(wanted, read_table(files, path).get("channels") if wanted else None)


def _strings(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _vcpkg(files: Files, path: str) -> Declared:
    table = read_table(files, path)
    listed = table.get("dependencies")
    wanted = map(as_text, listed) if isinstance(listed, list) else ()
    return _declared(wanted, [table[key] for key in ("builtin-baseline", "overrides") if key in table])


_GEM_VERSIONS = r'("[^"\n]*"(?:, *"[^"\n]*")*)'
_MANAGERS = (
    Unsupported("Maven", "mvn dependency:go-offline", {"pom.xml": _pom}),
    Unsupported(
        "Gradle",
        "gradle build",
        {
            **dict.fromkeys(("*.gradle", "*.gradle.kts", "gradle.properties"), _gradle),
            "*.versions.toml": _tables("versions", "libraries", "plugins"),
            "gradle.lockfile": _whole_file,
        },
    ),
    Unsupported(
        "conda",
        "conda env update",
        {
            **dict.fromkeys(("*environment*.y*ml", "conda*env*.y*ml", "conda.y*ml", "env.y*ml"), _conda),
            "conda-lock.yml": _whole_file,
        },
    ),
    Unsupported(
        "Bundler", "bundle install", {"Gemfile": _matches(rf"^\s*gem[ (]+{_GEM_VERSIONS}")}, "Gemfile.lock"
    ),
    Unsupported(
        "RubyGems", "bundle install", {"*.gemspec": _matches(rf"\.add_\w*dependency[ (]+{_GEM_VERSIONS}")}
    ),
    Unsupported(
        "Composer", "composer install", {"composer.json": _tables("require", "require-dev")}, "composer.lock"
    ),
    Unsupported(
        "NuGet",
        "dotnet restore",
        dict.fromkeys(
            ("*.??proj", "Directory.*.props"), _matches(r"<Package(?:Reference|Version)\s([^<>]*?)/?>")
        ),
    ),
    Unsupported("pub", "dart pub get", {"pubspec.yaml": _tables("dependencies", "dev_dependencies")}),
    Unsupported("Mix", "mix deps.get", {"mix.exs": _matches(r'\{:(\w+, *(?:"[~><=\d]|git)[^{}]*)\}')}),
    Unsupported("SwiftPM", "swift package resolve", {"Package.swift": _matches(r"\.package\(([^)]*)")}),
    Unsupported("vcpkg", "vcpkg install", {"vcpkg.json": _vcpkg}),
    Unsupported(
        "Conan",
        "conan install .",
        dict.fromkeys(("conanfile.txt", "conanfile.py"), _matches(r'(?:^|")([\w.+-]+/[\d[][^"\n]*)')),
    ),
)


def unsupported_project(path: str) -> tuple[Manager, str] | None:
    """Return the manager and the folder of the project whose manifest or lock file this is."""
    folder, name = posixpath.split(path)
    for manager in _MANAGERS:
        if name == manager.lock_file or manager.reader_for(path):
            return manager, folder
    return None
