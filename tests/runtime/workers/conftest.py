import json
import secrets
from dataclasses import dataclass

import pytest

from moot.scripted.script import Answer, Call, Hang
from moot.scripted.server import ScriptedProvider
from moot_actors.calls.model import Usage
from support.arenas import FIX, IDLE
from support.repos import make_repo
from support.workers import scripts, temporal_server, worker


@dataclass
class Pool:
    settings: dict
    workers: list
    provider: ScriptedProvider
    contestants: dict
    api_key: str
    program_key: str
    sleeper: str
    """An argument that only the processes of the contestant `slow` have."""


def play_agent(request):
    """Fixes the bug, at $1 a call. As a judge it prefers the patch with a comment."""
    usage = Usage(input_tokens=1, output_tokens=1000)
    if "selection" in (request.schema_name, *request.tools):
        first = request.text.index("# why") < request.text.rindex("diff --git")
        return Answer(json.dumps({"choice": "P1" if first else "P2", "reason": "It says why."}), usage=usage)
    if "examination" in request.tools:
        if len(request.messages) == 1:
            return Answer(tool_calls=[Call("run", {"command": "cat calc.py"})], usage=usage)
        return Answer(json.dumps({"ruling": "right", "reason": request.messages[-1].text}), usage=usage)
    if request.model == "hanging":
        return Hang()
    if request.messages[-1].role == "tool":
        return Answer("Fixed.", usage=usage, delay=0.7)
    return Answer(tool_calls=[Call("bash", {"command": FIX})], usage=usage)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with temporal_server(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture(scope="session")
def pool(server, tmp_path_factory):
    """The workers `north` and `south`. Only `north` has the provider `rare`."""
    folder = tmp_path_factory.mktemp("pool")
    api_key, program_key, sleeper = (f"dummy-{secrets.token_hex(8)}" for _ in range(3))
    contestants = {
        "fix": FIX,
        "wordy": "sed -i 's/a - b/a + b  # why/' calc.py",
        "wrong": "sed -i 's/a - b/a * b/' calc.py",
        "idle": IDLE,
        "big": f"{FIX}; head -c 2500000 /dev/urandom > noise.bin",
        "litterer": f"{FIX}; touch .coverage; head -c 5000000 /dev/zero > core; git add --all",
        "meddler": f"{FIX}; echo '{{}}' > moot.json",
        "slow": f"echo begun > partial.txt; sh -c 'sleep 600; :' {sleeper}",
    }
    leakers = {"talker": f"{FIX}; echo $AGENT_KEY", "writer": f"{FIX}; echo $AGENT_KEY > notes.txt"}
    priced = {"cost": {"input": 0, "output": 1000}, "limit": {"output": 1000}}
    with ScriptedProvider(play_agent, models=["a", "b", "hanging"]) as provider:
        providers = {
            **scripts(contestants),
            **scripts(leakers, env=["AGENT_KEY"]),
            **scripts({"home": FIX}, local=True),
            "argued": {"kind": "command", "command": ["sh", "-c", FIX, "${AGENT_KEY}"], "models": {"x": {}}},
            "mock": {
                "options": {"baseURL": provider.base_url(), "apiKey": api_key},
                "models": {"a": priced, "b": priced, "hanging": priced},
            },
        }
        more = {"provider": providers | scripts({"rare": FIX})}
        with (
            worker(server.address, "pool", folder / "north", more, AGENT_KEY=program_key) as north,
            worker(
                server.address, "pool", folder / "south", {"provider": providers}, AGENT_KEY=program_key
            ) as south,
        ):
            settings = {"address": server.address, "taskQueue": "pool"}
            workers = [north.ready(), south.ready()]
            yield Pool(settings, workers, provider, contestants, api_key, program_key, sleeper)


@pytest.fixture
def repo(tmp_path):
    """A project that no worker has seen, with a check that is quicker than pytest."""
    files = {
        "calc.py": "def add(a, b):\n    return a - b\n",
        "check.sh": "#!/bin/sh\ngrep -q 'a + b' calc.py\n",
        "id": secrets.token_hex(8),
        ".gitignore": "node_modules/\n",
    }
    return make_repo(tmp_path / "project", files)
