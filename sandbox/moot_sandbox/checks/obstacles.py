"""Find what a failed check needed that the sandbox did not provide, and the setting that provides it."""

import json
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil
import trio

from moot_sandbox.check_records import CheckRun, Obstacle
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.project import INCLUDE_FILE
from moot_sandbox.ecosystems.registry import ECOSYSTEMS
from moot_sandbox.git.program import git_head, readable

MAX_OF_A_KIND = 3
MAX_CLUES_OF_A_KIND = 40

_REFUSED = re.compile(
    r"(?i)connection refused|ECONNREFUSED|error 111"
    # With an object, as in "cannot connect two parsers", it is not about a socket.
    r"|(?:not|n't|failed to|unable to) connect(?: (?:to|with|on|at|via|after|because|host|server)\b|(?! \w))"
)
_ABOUT_A_PORT = re.compile(r"(?i)(?<!im)(?<!ex)(?<!re)(?<!sup)port|localhost|127\.0\.0\.1|0\.0\.0\.0|::1|://")
_ADDRESS = re.compile(
    r"""(?:127\.0\.0\.1|localhost|::1\]?|0\.0\.0\.0)(?::|['"], ?(?:port=)?| port )(\d{2,5})\b"""
    r"""|\bport["']?[ =:]{1,3}(\d{2,5})\b|\.s\.PGSQL\.(\d+)"""
)
_OFFLINE = re.compile(
    r"Temporary failure in name resolution|Name or service not known|Network is unreachable|ENETUNREACH"
    r"|EAI_AGAIN|ENOTFOUND|[Cc]ould not resolve host|UnknownHostException"
    r"|dial tcp: lookup|failed to lookup address"
)
_VARIABLE = re.compile(
    r"(?i)KeyError|environ|getenv|\benv\b|variable|not set|unset"
    r"|undefined|not defined|must be set|is required"
)
_ABSENT = re.compile(
    r"(?i)no such file|not ?found|cannot (?:open|find|import|load)|can't open|could not (?:find|open|load)"
    r"|no module named|ENOENT|does not exist|missing|unable to open"
)
_CLUES = (_REFUSED, _ADDRESS, _OFFLINE, _VARIABLE, _ABSENT)
_SERVERS = {
    5432: "initdb -D $TMPDIR/db -U postgres -A trust && postgres -D $TMPDIR/db -k $TMPDIR",
    6379: "redis-server --dir $TMPDIR",
    11211: "memcached",
    27017: "mongod --dbpath $TMPDIR",
}
_ALWAYS_SET = {"PATH", "HOME", "TMPDIR", "LANG", "PWD", "CI", "NO_COLOR", "_"}
_UNSET = re.compile(r"""(?:environment variable|env var(?:iable)?) ["'`]?([A-Z][A-Z0-9_]{2,})""")
_NO_PROGRAM = re.compile(
    r"""sh: (?:line )?(?:\d+: )?(?:exec: )?([^\s:]+): (?:command )?not found|spawn(?:Sync)? (\S+) ENOENT"""
    r"""|(?:env|make(?:\[\d+\])?): \W?([\w./+-]+)\W?: No such file|exec: "([^"]+)": executable file"""
    r"""|No such file or directory: '(/[^']+/bin/[^'/]+|[\w-]+)'|Cannot run program "([^"]+)\""""
)


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """The user's own environment, and the sandbox that the check ran in."""

    root: Path
    environ: Mapping[str, str]
    sandbox: Sandbox
    withheld: Sequence[str]
    """The checkout's ignored paths that the worktree lacks."""


def find_clues(output: str) -> list[str]:
    """Return the lines of a failed check's output that may say what it lacks."""
    lines = dict.fromkeys(line.strip()[:300] for line in output.split("\n"))
    clues = []
    for pattern in _CLUES:
        clues += list(filter(pattern.search, lines))[-MAX_CLUES_OF_A_KIND:]
    return list(dict.fromkeys(clues))


async def find_obstacles(runs: Sequence[CheckRun], around: Surroundings) -> list[Obstacle]:
    """Return what kept these checks from passing, as far as their output shows."""
    failed = [run for run in runs if run.status != "pass" and (run.spec.essential or run.spec.builds)]
    lines = [line for run in failed for line in run.clues]
    downloads = list(filter(None, (each.missing_download(run) for run in failed for each in ECOSYSTEMS)))
    if not lines:
        return downloads
    kinds = (
        await _ports(lines, around),
        _variables(lines, around),
        _files(lines, around),
        _programs(lines, around),
    )
    found = [each for kind in kinds for each in list(dict.fromkeys(kind))[:MAX_OF_A_KIND]]
    found += downloads
    if not downloads and around.sandbox.mechanism.confines and any(map(_OFFLINE.search, lines)):
        remedy = "Download what they need in modes.arena.setup, or leave those tests out with --verify."
        found.append(
            Obstacle(
                kind="network", cause="The checks use the network, which the sandbox blocks.", remedy=remedy
            )
        )
    return found


async def _ports(lines: Sequence[str], around: Surroundings) -> list[Obstacle]:
    if not any(_REFUSED.search(line) or ".s.PGSQL." in line for line in lines):
        return []
    forwarded = {forward.port for forward in around.sandbox.forwards}
    listening = await trio.to_thread.run_sync(_listening_ports) - forwarded
    named = dict.fromkeys(int("".join(found)) for line in lines for found in _ADDRESS.findall(line))
    ports = [port for port in named if port in listening] or [port for port in named if port in _SERVERS]
    ports = ports or await _named_by_the_project(listening, around) or list(named)
    return [_port(port, port in listening, port in forwarded) for port in ports if port < 65_536]


def _port(port: int, is_open: bool, is_forwarded: bool) -> Obstacle:
    if is_forwarded:
        cause = f"The checks connect to port {port}, and nothing answers there."
        return Obstacle(kind="port", cause=cause, remedy="Start that server.", certain=False)
    service = json.dumps([{"command": _SERVERS.get(port, "…"), "port": port}])
    shared, own = f'"hostPorts": [{port}]', f'"services": {service}'
    return Obstacle(
        kind="port",
        cause=f"The checks connect to port {port} of this machine, which the sandbox blocks.",
        remedy=f"Under modes.arena, set {shared} to use your server, or {own} for private ones."
        if is_open
        else f"Under modes.arena, set {own}; or start the server, and set {shared}.",
        certain=is_open or port in _SERVERS,
    )


def _listening_ports() -> set[int]:
    with suppress(psutil.Error):
        return {
            each.laddr[1] for each in psutil.net_connections("tcp") if each.status == "LISTEN" and each.laddr
        }
    return set()


async def _named_by_the_project(listening: Collection[int], around: Surroundings) -> list[int]:
    """Python's error does not name the port, so look for an open one that the project's files mention."""
    if not listening:
        return []
    patterns = [word for port in listening for word in ("-e", str(port))]
    found, _ = await git_head(around.root, "grep", "-hwIF", *patterns, most=1_000_000, seconds=20)
    variables = (f"{name}={value}" for name, value in around.sandbox.env.items())
    # Elsewhere, the same number may be a year or a size, and the port would be opened for nothing.
    lines = filter(_ABOUT_A_PORT.search, [*found.decode(errors="replace").splitlines(), *variables])
    named = set(re.findall(r"\d+", " ".join(lines)))
    return [port for port in sorted(listening, reverse=True) if str(port) in named and port > 1_023]


def _variables(lines: Sequence[str], around: Surroundings) -> Iterator[Obstacle]:
    given = {*around.sandbox.env, *_ALWAYS_SET}
    about = [line for line in lines if _VARIABLE.search(line) and "environ({" not in line]
    words = dict.fromkeys(word for line in about for word in re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", line))
    if names := [name for name in words if name in around.environ and name not in given]:
        cause = f"The checks read {', '.join(names)}, which the sandbox does not pass on."
        yield Obstacle(
            kind="variable", cause=cause, remedy=f'Under modes.arena, set "env": {json.dumps(names)}.'
        )
        return
    for name in (name for line in about for name in _UNSET.findall(line) if name not in given):
        remedy = f'If they need it, export it, and under modes.arena set "env": {json.dumps([name])}.'
        yield Obstacle(kind="variable", cause=f"{name} is not set.", remedy=remedy, certain=False)


def _files(lines: Sequence[str], around: Surroundings) -> Iterator[Obstacle]:
    about = "\n".join(line for line in lines if _ABSENT.search(line))
    words = set(re.findall(r"[\w.+@-]+", about))
    modules = set()
    for missing_import in re.findall(r"(?:module(?: named)?|import name) '([^']+)'", about):
        modules.update(re.split(r"[./]", missing_import))
    for path in around.withheld:
        name = PurePosixPath(path).name
        is_folder = (around.root / path).is_dir()
        in_paths = re.findall(rf"(?<![\w.-]){re.escape(name)}/([\w./+@-]+)", about) if is_folder else []
        is_named = (
            any((around.root / path / rest).exists() for rest in in_paths) if in_paths else name in words
        )
        if is_named or name.partition(".")[0] in modules:
            cause = f"The checks need {readable(path)}, which git ignores, so a worktree lacks it."
            remedy = f"Add the line `/{readable(path)}` to {INCLUDE_FILE}, or create it in modes.arena.setup."
            yield Obstacle(kind="file", cause=cause, remedy=remedy)


def _programs(lines: Sequence[str], around: Surroundings) -> Iterator[Obstacle]:
    for name in ("".join(found) for line in lines for found in _NO_PROGRAM.findall(line)):
        place = shutil.which(name, path=around.environ.get("PATH", ""))
        if place and (name.startswith("/") or Path(place).is_relative_to(around.root)):
            folder = Path(place).parent
            is_inside = folder.is_relative_to(around.root)
            remedy = (
                f"Add `/{folder.relative_to(around.root)}` to {INCLUDE_FILE}, and put it on PATH in --verify."
                if is_inside
                else f"Put {folder} on your PATH."
            )
            yield Obstacle(
                kind="program", cause=f"The program {name} is not available in the sandbox.", remedy=remedy
            )
        elif not place and name not in around.withheld and "." not in name:
            remedy = "Install it in a folder on your PATH, or in modes.arena.setup."
            cause = f"The checks seem to run {name}, which is not on your PATH."
            yield Obstacle(kind="program", cause=cause, remedy=remedy, certain=False)
