"""What a confined process needs to know of the user's machine: its home, proxies and interpreters."""

# ruff: noqa: PTH110 (unlike pathlib, os.path does not raise on an unreadable folder)

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.confinement.system import system_paths

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)


def network_settings(environ: Mapping[str, str]) -> Grant:
    """Grant the user's proxies and extra certificates. A proxy's address may hold a password."""
    proxies = [spelling for name in _PROXY_VARIABLES for spelling in (name, name.lower())]
    env = {name: environ[name] for name in proxies if name in environ}
    certificates = {
        name: Path(environ[name]).absolute() for name in _CERTIFICATE_VARIABLES if environ.get(name)
    }
    env |= {name: str(path) for name, path in certificates.items()}
    return Grant(read_only(certificates.values()), env)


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
