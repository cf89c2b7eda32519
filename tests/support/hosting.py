"""Models for the tests of host programs. They await nothing, so they work under trio and asyncio alike."""

import json

import moot
from support.agents import call
from support.repos import make_repo

CONFIG = {"discover": False, "modes": {"arena": {"enabled": True, "repairRounds": 0}}}


class Player:
    """Gives its replies in order in each conversation, and approves every patch that it examines.

    A reply is text, a `Reply`, or a function of the request that returns one of those.
    """

    def __init__(self, id, *replies):
        self.id, self.replies, self.requests, self.examined = id, replies, [], 0

    async def generate(self, request, on_output):
        asked = {tool.name for tool in request.tools} | {request.schema and request.schema.name}
        if "examination" in asked:
            self.examined += 1
            return moot.Reply(json.dumps({"ruling": "right"}))
        if "selection" in asked:
            return moot.Reply(json.dumps({"choice": "P1", "reason": "So it seems."}))
        self.requests.append(request)
        said = sum(isinstance(message, moot.Reply) for message in request.messages)
        reply = self.replies[said] if said < len(self.replies) else "Done."
        reply = reply(request) if callable(reply) else reply
        return moot.Reply(reply) if isinstance(reply, str) else reply

    @property
    def results(self):
        """The texts of the tool results in its last request."""
        return [each.text for each in self.requests[-1].messages if isinstance(each, moot.ToolResult)]


def bash(command):
    return call("bash", command=command)


def small_repo(folder):
    return make_repo(folder / "project", {"app.py": "X = 1\n", "old.py": "Y = 1\n"})


def open_host(project, config=CONFIG, approve=moot.approve_all, **options):
    return moot.open_runtime(config, project=project, approve=approve, **options)
