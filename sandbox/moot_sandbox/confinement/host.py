"""What a confined process is shown of this machine: system folders, proxies and interpreters."""

# ruff: noqa: PTH110 (unlike pathlib, os.path does not raise on an unreadable folder)

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.secrets.names import is_secret_file

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

PROGRAM_FOLDERS = tuple(
    map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"))
)

# The rest of /etc holds password hashes, host keys and registry tokens, which root could read.
_SETTINGS = (
    *(
        "alternatives",
        "ld.so.cache",
        "ld.so.conf",
        "ld.so.conf.d",
        "ld-musl-*",
        "os-release",
        "debian_version",
    ),
    *("passwd", "group", "localtime", "timezone", "locale.alias", "terminfo", "fonts", "mime.types"),
    *("nsswitch.conf", "hosts", "host.conf", "resolv.conf", "gai.conf", "services", "protocols"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("python3*", "java*", "maven/m2.conf", "maven/logging", "perl", "php", "bash.bashrc"),
)
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)


@cache
def system_paths() -> tuple[Path, ...]:
    settings = [path for pattern in _SETTINGS for path in Path("/etc").glob(pattern)]
    # Runtimes size their thread pools from the last one.
    return tuple(
        path for path in (*PROGRAM_FOLDERS, *settings, Path("/sys/devices/system/cpu")) if path.exists()
    )


def is_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in PROGRAM_FOLDERS)


def network_settings(environ: Mapping[str, str]) -> Grant:
    """Grant the user's proxies and extra certificates. A proxy's address may hold a password."""
    proxies = [spelling for name in _PROXY_VARIABLES for spelling in (name, name.lower())]
    env = {name: environ[name] for name in proxies if name in environ}
    certificates = {
        name: Path(environ[name]).absolute() for name in _CERTIFICATE_VARIABLES if environ.get(name)
    }
    env |= {name: str(path) for name, path in certificates.items()}
    return Grant(read_only(certificates.values()), env)


def secrets_on_path(search_path: str) -> list[Path]:
    """Return the secret files and git folders that lie directly in the user's own folders on PATH."""
    found = []
    for folder in map(Path, search_path.split(":")):
        if not folder.is_absolute() or is_system(folder):
            continue
        with suppress(OSError):
            for entry in folder.iterdir():
                if entry.name == ".git" or (is_secret_file(entry.name) and _is_data_file(entry)):
                    found.append(entry)
    return found


def _is_data_file(path: Path) -> bool:
    """A program may well be called `credentials`. A dot file is no program, whatever its mode."""
    return path.is_file() and (path.name.startswith(".") or not os.access(path, os.X_OK))


def home_folder(environ: Mapping[str, str]) -> Path:
    """Return the user's home folder, as `environ` gives it."""
    return Path(environ["HOME"]) if environ.get("HOME") else Path.home()


def interpreter(script: Path, search_path: str) -> Path | None:
    """Return the program that a script's first line names, or None if it has none or that is not found."""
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
    """Return one read-only mount for each path that exists and is not within another."""
    outermost: list[Path] = []
    for path in sorted(set(paths)):
        covered = any(map(path.is_relative_to, system_paths())) or (
            outermost and path.is_relative_to(outermost[-1])
        )
        if not covered and os.path.exists(path):
            outermost.append(path)
    return tuple(map(Mount, outermost))
