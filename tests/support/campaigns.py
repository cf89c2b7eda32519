"""A project for campaigns, and scripted models that do what a task's second line says."""

import json
import re
from collections import Counter

import moot
from moot.scripted.script import Answer, Call
from moot_actors.calls.model import Usage
from support.models import review
from support.repos import make_repo, run_git

CHECK = "python -B -S -m unittest -q"
PASSING = "import unittest\n\n\nclass Case(unittest.TestCase):\n    def test_it(self):\n        {}\n"
USAGE = Usage(input_tokens=10, output_tokens=1_000)


def campaign_repo(folder):
    files = {"shared.py": "NAMES = []\n", "test_base.py": PASSING.format("import shared")}
    return make_repo(folder / "project", files)


def adding(name, more="true"):
    """A task that adds a module with its test."""
    test = PASSING.format(f"import {name}").replace("\n", "\\n")
    return f"Add {name}\nDO: echo 'X = 1' > {name}.py; printf '{test}' > test_{name}.py; {more}"


class Crew:
    """Contestants run the command after `DO:`, or after `REPAIR:` once a review has found something.

    Their last message is what follows `SAY:`.
    """

    def __init__(self):
        self.fact_status = "confirmed"
        self.choice = "P1"
        self.examine = lambda request: {"ruling": "wrong" if "NOTES.txt" in request.text else "right"}
        self.findings = []
        self.started = Counter()
        self.finished = 0

    def __call__(self, request):
        asked = {request.schema_name, *request.tools}
        if "selection" in asked:
            return Answer(json.dumps({"choice": self.choice, "reason": "So it seems."}), usage=USAGE)
        if "examination" in asked:
            return Answer(json.dumps(self.examine(request)), usage=USAGE)
        if "fact_check" in asked:
            proof = {"status": self.fact_status, "reason": "It is there.", "path": "a.py", "quote": "X = 1"}
            return {"findings": [{"id": id, **proof} for id in re.findall(r"^(I\d+):", request.text, re.M)]}
        if "review" in asked:
            return review(*self.findings if "X = 2" not in request.text.partition("CONTEXT")[2] else ())
        if "grouping" in asked:
            return {"groups": [["F1", "F2"]]}
        if request.messages[-1].role == "tool":
            self.finished += 1
            said = re.search(r"^SAY: (.*)", request.messages[0].text, re.M)
            return Answer(said[1] if said else "Done.", usage=USAGE)
        word = "REPAIR" if "a review found" in request.text else "DO"
        command = re.search(rf"^{word}: (.*)", request.text, re.M)
        self.started[request.messages[0].text.split("\n")[1]] += 1
        return Answer(tool_calls=[Call("bash", {"command": command[1] if command else "true"})], usage=USAGE)


def campaign_config(server, **modes):
    """Each call costs a cent."""
    models = {name: {"cost": {"input": 0, "output": 10}, "limit": {"output": 1_000}} for name in "ab"}
    return {
        "discover": False,
        "provider": {"mock": {"options": {"baseURL": server.base_url()}, "models": models}},
        "modes": {"arena": {"enabled": True, "verify": [CHECK], "repairRounds": 0}, **modes},
    }


def subjects(repo, branch):
    return run_git(repo, "log", "--reverse", "--format=%s", f"main..{branch}").splitlines()


class Scene:
    def __init__(self, folder, server):
        self.repo, self.server, self.crew = campaign_repo(folder), server, server.script
        self.file = folder / "moot.json"
        self.configure()

    def configure(self, **modes):
        self.file.write_text(json.dumps(campaign_config(self.server, **modes)))

    def runtime(self, approve=moot.approve_all):
        return moot.open_runtime(self.file, project=self.repo, approve=approve)

    async def run(self, *tasks, **options):
        async with self.runtime() as runtime:
            return await runtime.campaign(tasks, **options)

    async def resume(self):
        async with self.runtime() as runtime:
            return await (await runtime.resume("last")).result()

    def branches(self):
        return set(run_git(self.repo, "branch", "--format=%(refname:short)").split()) - {"main"}


def statuses(result):
    return [task.status for task in result.tasks]
