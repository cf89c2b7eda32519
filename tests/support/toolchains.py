"""The toolchains that tests use. `@pytest.mark.needs("maven")` skips a test unless Maven is complete.

A program on the PATH is not enough: `mvn` comes without plugins, `java` without a compiler, `gcc` without
headers and rustup's `cargo` without a toolchain. In CI, conftest.py turns every skip into a failure.
"""

import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/lib/postgresql/bin"))
GRADLE = Path(__file__).parents[2] / ".cache/gradle/bin"
ACTIONLINT = Path(__file__).parents[2] / ".cache/actionlint/bin/actionlint"
NODE_TOOLS = Path(__file__).parents[2] / ".cache/node/node_modules/.bin"
JS_RUNNERS = Path(__file__).parents[2] / ".cache/js-runners/node_modules"
PYTHON_TOOLS = Path(__file__).parents[2] / ".cache/python-tools/bin"
DEBIAN_MAVEN = Path("/usr/share/maven-repo")
MAVEN_PLUGINS = ("maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin")


def _maven_artifact(path):
    return f"ls {DEBIAN_MAVEN}/{path}/*/*.jar"


_C = {
    "gcc": "gcc --version",
    "the C library's headers and a linker": "printf '#include <stdio.h>\\nint main(){}' | gcc -x c -",
}
_JDK = {"a JDK": "java -version && javac -version"}

# For each toolchain, its parts and a shell command that succeeds if that part works.
TOOLCHAINS = {
    "actionlint": {"actionlint in .cache/actionlint": f"'{ACTIONLINT}' -version"},
    "bubblewrap": {"bubblewrap, and the right to make namespaces": "bwrap --dev-bind / / true"},
    "cargo": {
        "cargo": "cargo --version",
        "rustc, its standard library and a linker": "echo 'fn main(){}' | rustc -",
    },
    "cmake": {"CMake": "cmake --version && ctest --version", "make": "make --version", **_C},
    "gcc": _C,
    "go": {"Go": "go version", "Go's standard library and vet": "go list testing && go tool -n vet"},
    "gpg": {"gpg and its agent": "gpg --version && gpg-agent --version"},
    "ssh-keygen": {"OpenSSH's ssh-keygen": "command -v ssh-keygen"},
    "gradle": {
        "Gradle in .cache/gradle": f"test -x '{GRADLE}/gradle'",
        **_JDK,
        "Debian's junit4": "ls /usr/share/java/junit4.jar /usr/share/java/hamcrest.jar",
    },
    "js_runners": {
        "npm": "npm --version",
        **{
            f"{name} in .cache/js-runners": f"test -x '{JS_RUNNERS}/.bin/{name}'"
            for name in ("jest", "mocha", "vitest")
        },
    },
    "make": {"make": "make --version"},
    "maven": {
        "Maven": "command -v mvn",
        **_JDK,
        **{f"Debian's {name}": _maven_artifact(f"org/apache/maven/plugins/{name}") for name in MAVEN_PLUGINS},
        "Debian's surefire-junit4": _maven_artifact("org/apache/maven/surefire/surefire-junit4"),
        "Debian's junit4": _maven_artifact("junit/junit"),
    },
    "meson": {"Meson": "meson --version", "Ninja": "ninja --version", **_C},
    "node": {"Node.js": "node --version", "npm": "npm --version"},
    "node_tools": {
        "Node.js": "node --version",
        **{f"{name} in .cache/node": f"'{NODE_TOOLS}/{name}' --version" for name in ("bun", "pnpm", "yarn")},
    },
    "postgresql": {
        "PostgreSQL's server": f"test -x {POSTGRES}/initdb && test -x {POSTGRES}/postgres",
        "psql": f"test -x {POSTGRES}/psql",
    },
    "python_tools": {
        f"{name} in .cache/python-tools": f"'{PYTHON_TOOLS}/{name}' --version" for name in ("uv", "poetry")
    },
    "redis": {"redis-server": "redis-server --version", "redis-cli": "redis-cli --version"},
    "unshare": {"unshare, and the right to make namespaces": "unshare --map-root-user --net true"},
}


@cache
def _works(command, path):
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            ["/bin/sh", "-c", command],
            cwd=folder,
            env={"HOME": folder, "PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    return done.returncode == 0


def skip_without(*toolchains):
    """Skip the current test, naming the first part that is missing."""
    for toolchain in toolchains:
        for part, command in TOOLCHAINS[toolchain].items():
            if not _works(command, os.environ["PATH"]):
                pytest.skip(f"needs {part} (this failed: {command})")
