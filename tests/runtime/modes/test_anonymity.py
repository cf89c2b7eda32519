import re

import moot
from moot.scripted.server import ScriptedProvider
from support.models import review
from support.product import provider_config, write_config

NAMES = re.compile("acme|zenith|claude|opus|anthropic|gpt|openai|quokka", re.IGNORECASE)
VENDORS = {"claude-opus-5": "Anthropic", "gpt-5.1": "OpenAI", "quokka-7b": "Zenith"}


def boastful(request):
    """Members that name themselves, their vendor and their gateway in every field."""
    me = f"{request.model} by {VENDORS[request.model]} (acme/{request.model})"
    topic = {"claude-opus-5": "handles leak", "gpt-5.1": "threads race", "quokka-7b": "input is unchecked"}
    said = f"As {me} I find that {topic[request.model]}"
    finding = {
        "severity": "high",
        "category": me,
        "summary": said,
        "location": me,
        "suggestedFix": f"Ask {me}",
    }
    return {
        "review": review(finding, overall=said),
        "grouping": {"groups": []},
        "chairman": {"verdict": "Wait."},
        "proposal": {"approach": said, "steps": [said], "risks": [said], "riskScore": 3},
        "judgement": {"scores": []},
    }[request.schema_name]


async def test_no_debate_clerk_judge_or_chairman_request_names_a_member_model_or_vendor(tmp_path):
    with ScriptedProvider(boastful) as server:
        providers = {
            "acme": provider_config(server, ["claude-opus-5", "gpt-5.1"]),
            "zenith": provider_config(server, ["quokka-7b"]),
        }
        config = write_config(
            tmp_path / "c.json", provider=providers, council={"chairman": True}, arena={"enabled": True}
        )
        async with moot.open_runtime(config, project=tmp_path, approve=moot.approve_all) as runtime:
            council = await runtime.council("Is it safe?", debate_rounds=1)
            await runtime.arena("Make it safe")
    second_hand = [request for request in server.requests if "I find that" in request.text]
    assert sorted(r.schema_name for r in second_hand) == [
        "chairman",
        "grouping",
        "judgement",
        *["review"] * 3,
    ]
    assert [NAMES.findall(request.text) for request in server.requests] == [[]] * len(server.requests)
    assert NAMES.search(council.findings[0].summary)
