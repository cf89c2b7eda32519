"""A project with a scripted local server and a scripted cloud."""

import json
import re
import socket
from contextlib import asynccontextmanager

import pytest

from moot.runs.approval import approve_all
from moot.runtime import open_runtime
from moot.scripted.script import Answer, Call
from moot.scripted.server import ScriptedProvider
from support.models import review
from support.product import provider_config, write_config
from support.repos import make_repo

PRICED = {"cost": {"input": 1, "output": 1}, "limit": {"output": 1000}}
MARKS = dict.fromkeys(("requirementCoverage", "feasibility", "verificationPlan", "riskEvidence"), 5)


class Scene:
    """Whichever agent is asked takes the next of `steps`: a `Call`, or any action of a script."""

    def __init__(self, folder):
        self.project = make_repo(folder / "project", {"app.py": "VALUE = 1\n"})
        self.config = folder / "config.json"
        self.steps = []
        self.rating = "low"

    def script(self, request):
        match request.schema_name:
            case "complexity":
                return {"complexity": self.rating}
            case "review":
                return review(f"Model {request.model} found a flaw.")
            case "grouping":
                return {"groups": [["F1", "F2"]]}
            case "chairman":
                return {"verdict": "Fix it.", "recommendedActions": [], "dissent": []}
            case "proposal":
                return {"approach": f"Way {request.model}", "steps": ["Do it"], "risks": [], "riskScore": 1}
            case "judgement":
                return {"scores": [{"id": id, **MARKS} for id in set(re.findall(r"\bP\d\b", request.text))]}
        if "selection" in request.tools:
            return {"choice": "P1", "reason": "It does the task."}
        if "bash" not in request.tools:
            return f"Answer to {request.messages[0].text}"
        step = self.steps.pop(0) if self.steps else "Done."
        return Answer(tool_calls=[step]) if isinstance(step, Call) else step

    def configure(self, *, local_url=None, local_models=("a", "b"), **settings):
        local = provider_config(self.local, local_models, local=True)
        if local_url:
            local["options"]["baseURL"] = local_url
        cloud = provider_config(self.cloud, dict.fromkeys(("big", "small"), PRICED))
        write_config(self.config, provider={"cloud": cloud, "box": local}, **settings)

    @asynccontextmanager
    async def runtime(self, approve=approve_all):
        async with open_runtime(self.config, project=self.project, approve=approve) as runtime:
            yield runtime

    async def run(self, text="Do the task.", *steps, approve=approve_all, **options):
        self.steps = list(steps)
        async with self.runtime(approve) as runtime:
            return await runtime.run(text, **options)

    @property
    def settings(self):
        return json.loads(self.config.read_text())


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path)
    with ScriptedProvider(scene.script) as scene.local, ScriptedProvider(scene.script) as scene.cloud:
        scene.configure()
        yield scene


@pytest.fixture
def dead_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
