"""Fan one prompt out to model objects of your own, with a schema of your own. Needs no key or config."""

import trio
from pydantic import BaseModel

import moot


class Triage(BaseModel):
    urgent: bool
    reason: str


class KeywordModel:
    """Stands in for a client of your own: anything with `id` and `generate` is a model."""

    def __init__(self, keyword, seconds):
        self.id = f"keywords/{keyword}"
        self.keyword = keyword
        self.seconds = seconds

    async def generate(self, request, on_output):
        await trio.sleep(self.seconds)
        found = self.keyword in request.messages[-1].text
        triage = Triage(urgent=found, reason=f"{'mentions' if found else 'does not mention'} {self.keyword}")
        return moot.Reply(triage.model_dump_json())


async def main():
    members = [KeywordModel("outage", 0), KeywordModel("refund", 0), KeywordModel("breach", 3600)]
    async with moot.open_runtime() as runtime:
        result = await runtime.fan_out(
            "Is this ticket urgent?",
            context="There is an outage in the billing service.",
            schema=Triage,
            members=members,
            quorum=2,
            timeout_ms=1000,
        )
    print(result.message)
    for member in result.members:
        print(f"{member.id}: {member.value or member.error}")


trio.run(main)
