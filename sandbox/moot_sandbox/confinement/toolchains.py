"""Let a confined process use the programs that the user installed, without the credentials beside them."""

# ruff: noqa: PTH110, PTH112, PTH114 (unlike pathlib, os.path does not raise on an unreadable folder)

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.confinement.system import SYSTEM_PATH, is_system

# The variable that names a manager's folder, the folder's usual place, and its parts that hold no login.
_MANAGERS: tuple[tuple[str, str, tuple[str, ...]], ...] = (
    ("PYENV_ROOT", ".pyenv", ("bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions")),
    ("PYTHONUSERBASE", ".local", ("lib",)),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", (".",)),
    ("COREPACK_HOME", ".cache/node/corepack", (".",)),
    ("RUSTUP_HOME", ".rustup", ("settings.toml", "toolchains", "update-hashes")),
    ("CARGO_HOME", ".cargo", ("bin", "registry", "git/checkouts")),
    ("GOMODCACHE", "go/pkg/mod", (".",)),
)
_VERSION_VARIABLES = ("PYENV_VERSION", "RUSTUP_TOOLCHAIN", "GOTOOLCHAIN")

# Programs that need more than their folder on PATH: nvm's Node, a tool from uv or pipx, a conda's Python.
TOOLS = (
    *("python", "python3", "uv", "poetry", "pytest", "mypy", "ruff"),
    *("node", "npm", "pnpm", "yarn", "cargo", "go", "git", "git-lfs", "make"),
)
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_CONDA_PARTS = ("ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf")
_MAX_LINKS = 40

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)


def toolchains(environ: Mapping[str, str], *, project: Path | None = None) -> Grant:
    """The user's PATH with what its tools need, read-only. Folders on it within `project` are left out."""
    home = home_folder(environ)
    env = {name: environ[name] for name in _VERSION_VARIABLES if name in environ}
    paths: list[Path] = []
    for variable, usual, parts in _MANAGERS:
        root = Path(environ.get(variable) or home / usual).absolute()
        if present := [root / part for part in parts if os.path.exists(root / part)]:
            env[variable] = str(root)
            paths += present

    listed = dict.fromkeys(map(Path, f"{environ.get('PATH', '')}:{SYSTEM_PATH}".split(":")))
    folders = [
        folder
        for folder in listed
        if folder.is_absolute()
        and os.path.isdir(folder)
        and not home.is_relative_to(folder)
        and not (project and folder.resolve().is_relative_to(project.resolve()))
    ]
    env["PATH"] = ":".join(map(str, folders))
    paths += folders
    for tool in TOOLS:
        if found := shutil.which(tool, path=env["PATH"]):
            paths += _needed_by(Path(found), env["PATH"])
    return Grant(read_only(paths), env)


def installation(program: Path, environ: Mapping[str, str]) -> Grant:
    """What one program needs in order to start: itself, what it links to, its libraries and interpreter."""
    return Grant(read_only(_needed_by(program, environ.get("PATH", SYSTEM_PATH))))


def network_settings(environ: Mapping[str, str]) -> Grant:
    """The user's proxies and extra certificates. A proxy's address may hold a password."""
    proxies = [spelling for name in _PROXY_VARIABLES for spelling in (name, name.lower())]
    env = {name: environ[name] for name in proxies if name in environ}
    certificates = {
        name: Path(environ[name]).absolute() for name in _CERTIFICATE_VARIABLES if environ.get(name)
    }
    env |= {name: str(path) for name, path in certificates.items()}
    return Grant(read_only(certificates.values()), env)


def home_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ["HOME"]) if environ.get("HOME") else Path.home()


def _needed_by(program: Path, search_path: str) -> Iterator[Path]:
    yield from _along_links(program)
    if runner := interpreter(program, search_path):
        yield from _along_links(runner)


def _along_links(program: Path) -> Iterator[Path]:
    for _ in range(_MAX_LINKS):
        yield from _installed_with(program)
        if not os.path.islink(program):
            return
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))


def _installed_with(program: Path) -> list[Path]:
    if packages := [folder for folder in program.parents if folder.name == "node_modules"]:
        return [packages[-1]]
    if program.parent.name != "bin":
        return [program]
    prefix = program.parent.parent
    if os.path.isdir(prefix / "pkg/tool"):  # Go compiles its library from the sources beside it.
        return [prefix]
    # Never the whole prefix, which may be the user's home or ~/.cargo.
    return [prefix / part for part in (*_PREFIX_PARTS, *_CONDA_PARTS)]


def interpreter(script: Path, search_path: str) -> Path | None:
    try:
        with script.open("rb") as file:
            first_line = file.readline(512)
    except OSError:
        return None
    if not first_line.startswith(b"#!"):
        return None
    words = [word for word in os.fsdecode(first_line[2:]).split() if not word.startswith("-")]
    named = next((word for word in words if Path(word).name != "env"), None)
    found = named and shutil.which(named, path=search_path)
    return Path(found).absolute() if found else None


def read_only(paths: Iterable[Path]) -> tuple[Mount, ...]:
    """One mount for each path that exists and is not already within another."""
    outermost: list[Path] = []
    for path in sorted(set(paths)):
        covered = is_system(path) or (outermost and path.is_relative_to(outermost[-1]))
        if not covered and os.path.exists(path):
            outermost.append(path)
    return tuple(map(Mount, outermost))
