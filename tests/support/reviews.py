"""A small repository with a change, and scripted members and a fact checker to review it."""

import re

import moot
from moot.scripted.script import Answer, Call, Status
from moot_actors.council.exploring import PASSES
from moot_actors.verdict.gate import FailOn, apply_gate
from support.models import issue, review
from support.product import write_config
from support.repos import make_repo, write

STEPS = "".join(f"    step_{number}(order)\n" for number in range(20))
CORE = f"def settle(order):\n    first = 1\n{STEPS}    return round_up(order.total)\n"
FILES = {
    "src/core.py": CORE,
    "src/money.py": "def round_up(amount):\n    return -(-amount // 1)\n",
    "src/shop.py": "from core import settle\n\n\ndef close_day(orders):\n"
    "    return [settle(o) for o in orders]\n",
    "AGENTS.md": "Money is never a float.\n",
}
CHANGED = CORE.replace("first = 1", "first = 2").replace("order.total", "order.total * 1.1")
FLOAT = issue("The total becomes a float.", "high", "core.py:23")
UNUSED = issue("Nobody closes the connection pool.", "high", "src/core.py:2")


def confirmed(**more):
    return {
        "status": "confirmed",
        "reason": "It multiplies.",
        "path": "core.py",
        "quote": "order.total * 1.1",
        **more,
    }


def refuted(**more):
    return {
        "status": "refuted",
        "reason": "It is rounded.",
        "path": "src/money.py",
        "quote": "-(-amount // 1)",
        **more,
    }


class Scene:
    """Three members with the given findings, and a checker with a verdict for each word of a summary."""

    def __init__(self, folder):
        self.repo = make_repo(folder / "project", FILES)
        write(self.repo, {"src/core.py": CHANGED})
        self.issues, self.verdicts, self.modes = {}, {}, {}
        self.looks = []
        """Tool calls that the checker makes before it answers."""

    def __call__(self, request):
        if "fact_check" in (request.schema_name, *request.tools):
            if isinstance(self.verdicts, Status):
                return self.verdicts
            if self.looks and len(request.messages) == 1:
                return Answer(tool_calls=self.looks)
            lines = re.findall(r"^(I[\d.]+): (.*)", request.messages[0].text, re.M)
            found = [
                {"id": id, **v} for id, said in lines for word, v in self.verdicts.items() if word in said
            ]
            return (
                Answer(tool_calls=[Call("fact_check", {"findings": found})])
                if request.tools
                else {"findings": found}
            )
        if request.schema_name == "grouping":
            return {"groups": []}
        # A pass of --thorough goes by its name, and a member by its model's.
        name = next(
            (name for name, role in PASSES.items() if role.instructions in request.system), request.model
        )
        issues = self.issues.get(name, [])
        return issues if isinstance(issues, Status) else review(*issues)

    async def council(self, approve=moot.approve_all, **options):
        self.server.requests.clear()
        config = write_config(self.repo.parent / "moot.json", self.server, modes=self.modes)
        async with moot.open_runtime(config, project=self.repo, approve=approve) as runtime:
            return await runtime.council("Safe?", **{"diff": True} | options)

    @property
    def checks(self):
        return [each for each in self.server.requests if "fact_check" in (each.schema_name, *each.tools)]

    @property
    def prompts(self):
        return [
            each.text for each in self.server.requests if each.schema_name == "review" and each.model == "a"
        ]


def gate(result, bar="majority:high"):
    return apply_gate(result, FailOn.parse(bar)).outcome
