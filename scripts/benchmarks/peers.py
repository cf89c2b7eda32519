"""Moot beside star-chamber and LiteLLM, which have an environment of their own."""

from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.calls import load
from benchmarks.harness import CONTEXT, ROOT, Project, Table, Timed, http_providers, project, timed
from benchmarks.provider import MODELS, question, serving
from benchmarks.startup import COUNCIL

PEERS = ("star-chamber", "litellm")
COUNCILS = 128
REPEATS = 3

_PYTHON = ROOT / ".cache/peers/bin/python"
_NO_CALLS_HOME = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY": "False", "DO_NOT_TRACK": "1"}


def _run(peer: str, url: str, councils: int, within: Project) -> Timed:
    script = Path(__file__).with_name("peer_load.py")
    command = [_PYTHON, "-P", script, peer, url, councils, f"# {question(0)}\n{CONTEXT}", *MODELS]
    return timed(command, replace(within, environ={**within.environ, **_NO_CALLS_HOME}))


def measure() -> Table:
    with serving("instant") as provider, project(http_providers(provider.url)) as within:
        url = provider.url
        # The loads come first, and so compile the bytecode.
        cpu_ms = {"Moot": load("councils", url, 1_000)["cpu_ms"]}
        cpu_ms |= {peer: float(_run(peer, url, COUNCILS, within).output) for peer in PEERS}
        rounds = [
            {"Moot": timed(COUNCIL, within), **{peer: _run(peer, url, 0, within) for peer in PEERS}}
            for _ in range(REPEATS)
        ]
        seconds = {name: median(round[name].cpu for round in rounds) for name in cpu_ms}
        version = "import importlib.metadata as m, sys; print(m.version(sys.argv[1]))"
        versions = {peer: timed([_PYTHON, "-c", version, peer], within).output.strip() for peer in PEERS}
    rows = [
        [
            f"{name} {versions.get(name, '')}".strip(),
            f"{seconds[name]:.2f} s ({seconds[name] / seconds['Moot']:.1f}×)",
            f"{cpu_ms[name]:.1f} ms ({cpu_ms[name] / cpu_ms['Moot']:.1f}×)",
        ]
        for name in cpu_ms
    ]
    return Table(["", "CPU of a process that asks three members", "CPU a call, under load"], rows)
