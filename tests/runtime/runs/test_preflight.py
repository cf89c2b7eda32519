import hashlib
import json

import pytest

import moot
from moot.scripted.server import ScriptedProvider
from support.models import review
from support.product import provider_config, write_config

PLAN = {"approach": "Do it", "steps": [], "risks": [], "riskScore": 1}


@pytest.fixture
def server():
    with ScriptedProvider(lambda request: PLAN if request.schema_name == "proposal" else review()) as server:
        yield server


@pytest.fixture
def ask(tmp_path, server):
    """Write the config, and hold one council or arena with it."""

    async def ask(tool="council", config=None, approve=moot.approve_all, **arguments):
        path = write_config(tmp_path / "named.json", server, **(config or {}))
        async with moot.open_runtime(path, project=tmp_path, approve=approve) as runtime:
            return await getattr(runtime, tool)("Is it safe?", **arguments)

    return ask


def never_asked(request):
    pytest.fail(f"the user was asked: {request.question}")


async def test_the_gates_refuse_in_order_before_any_call_question_or_write(ask, server, home):
    council = {"enabled": False}
    modes = {
        "maxContextChars": 5,
        "budget": {"maxEstimatedUsd": 1, "estimatedUsdPerMember": 9},
        "maxPromptBytes": 9,
    }
    members = ["mock/a"]

    async def status():
        config = {"council": council, "modes": modes}
        return (await ask(config=config, approve=never_asked, context="too long", members=members)).status

    assert await status() == "disabled"
    del council["enabled"]
    assert await status() == "context_rejected"
    del modes["maxContextChars"]
    assert await status() == "budget_rejected"
    del modes["budget"]
    assert await status() == "insufficient_members"
    members.append("mock/b")
    assert await status() == "context_rejected"
    assert server.requests == []
    assert not (home / ".local").exists()


async def test_context_is_counted_in_utf16_units_and_never_shortened(ask, server):
    context = "😀" * 12_000
    accepted, rejected = await ask(context=context), await ask(context=context + "x")
    assert (accepted.status, accepted.context_admission.supplied_characters) == ("ok", 24_000)
    assert accepted.context_admission.sha256 == hashlib.sha256(context.encode()).hexdigest()
    assert [context in request.text for request in server.requests] == [True] * 3
    assert (rejected.status, rejected.context_admission.status) == ("context_rejected", "rejected")
    assert (await ask(context=context + "x", max_context=24_001)).status == "ok"


async def test_a_prompt_that_does_not_fit_one_member_refuses_the_run(ask):
    models = {"a": {}, "b": {"limit": {"context": 8_000, "output": 1_000}}}
    result = await ask(config={"models": models}, context="x" * 6_000)
    assert (result.status, result.context_admission.status) == ("context_rejected", "accepted")
    assert (result.prompt_budget.ok, result.prompt_budget.unknown_limit_members) == (False, ["mock/a"])
    assert all(
        part in result.message
        for part in ("mock/b has room for 7,000", "Send less", "raise modes.bytesPerToken")
    )


async def test_sending_less_is_not_suggested_where_there_is_no_context(ask):
    result = await ask(config={"models": {"a": {}, "b": {"limit": {"context": 4_096}}}})
    assert (result.status, "Send less" in result.message) == ("context_rejected", False)
    assert "larger window" in result.message


async def test_named_members_keep_their_order_and_are_cut_to_the_cap(ask):
    result = await ask(members=["mock/c", "mock/c", "mock/org/x", "mock/a", "mock/b"])
    assert [member.id for member in result.members] == ["mock/c", "mock/org/x", "mock/a"]
    assert any("cap of 3" in note and "mock/b" in note for note in result.notes)


async def test_automatic_selection_takes_families_first(ask):
    result = await ask(config={"models": ["gpt-5", "gpt-5-mini", "claude-x", "gemini-y"]})
    assert (result.plan.members, result.families) == (["mock/gpt-5", "mock/claude-x", "mock/gemini-y"], 3)


async def test_a_cap_of_one_is_named(ask):
    assert "maxMembers is 1" in (await ask(config={"council": {"maxMembers": 1}})).message


async def test_members_are_dropped_to_fit_the_budget(ask):
    result = await ask(config={"modes": {"budget": {"maxEstimatedUsd": 0.5, "estimatedUsdPerMember": 0.1}}})
    assert (result.status, result.attempted_members, result.plan.estimated_usd) == ("ok", 2, 0.4)
    assert "mock/c was dropped" in result.notes[0]


async def test_a_spend_cap_leaves_out_a_member_whose_cost_is_unbounded(ask):
    priced = {"cost": {"input": 1, "output": 1}}
    config = {"models": {"a": priced, "b": {}, "c": priced}, "modes": {"budget": {"maxSpendUsd": 1}}}
    result = await ask(config=config)
    assert result.plan.members == ["mock/a", "mock/c"]
    assert "mock/b was left out" in result.notes[0]
    assert 0 < result.cost.usd < 0.01


async def test_a_dry_run_gives_the_plan_and_does_nothing(ask, server, home):
    config = {"modes": {"budget": {"estimatedUsdPerMember": 0.1}}}
    result = await ask(config=config, approve=never_asked, dry_run=True, debate_rounds=1)
    assert (result.status, result.dry_run, result.plan.max_calls, result.plan.estimated_usd) == (
        "ok",
        True,
        12,
        1.2,
    )
    assert server.requests == []
    assert not (home / ".local").exists()


async def test_approval_is_remembered_until_the_hosts_or_the_tool_change(ask, server):
    asked = []

    async def approve(request):
        asked.append(request)
        return True

    assert (await ask(approve=None)).status == "approval_required"
    assert (await ask(approve=lambda request: False)).status == "approval_required"
    assert server.requests == []
    await ask(approve=approve)
    assert asked[0].plan.hosts == [server.url.removeprefix("http://")]
    assert (await ask(approve=never_asked, members=["mock/c", "mock/b"])).status == "ok"
    assert (await ask("arena", {"arena": {"enabled": True}}, approve=None)).status == "approval_required"
    with ScriptedProvider(lambda request: review()) as other:
        assert (
            await ask(config={"provider": {"m": provider_config(other)}}, approve=None)
        ).status == "approval_required"


async def test_a_projects_own_providers_are_not_contacted_until_trusted(tmp_path, server):
    async def council(**options):
        async with moot.open_runtime(project=tmp_path, approve=moot.approve_all, **options) as runtime:
            return await runtime.council("Is it safe?")

    write_config(tmp_path / "moot.json", server, models=[])
    refused = await council()
    assert (refused.status, server.connections) == ("approval_required", 0)
    assert "--trust-project" in refused.message
    write_config(tmp_path / "moot.json", server)
    assert (await council(trust_project=True)).status == "ok"
    assert (await council()).status == "ok"
    write_config(tmp_path / "moot.json", server, isolation={"mode": "full-access"})
    assert (await council()).status == "approval_required"


async def test_enable_if_disabled_writes_its_one_key_only_once_approved(tmp_path, server):
    path = tmp_path / "named.json"
    before = f'// mine\n{{"discover": false, "provider": {json.dumps({"mock": provider_config(server)})}}}'
    path.write_text(before)

    async def arena(approve, **options):
        async with moot.open_runtime(path, project=tmp_path, approve=approve) as runtime:
            return (await runtime.arena("Plan it", **options)).status

    assert await arena(never_asked) == "disabled"
    assert await arena(None, enable_if_disabled=True) == "approval_required"
    assert await arena(never_asked, enable_if_disabled=True, dry_run=True) == "ok"
    assert path.read_text() == before
    assert await arena(moot.approve_all, enable_if_disabled=True) == "ok"
    assert path.read_text().startswith("// mine\n")
    assert await arena(never_asked) == "ok"


async def test_one_model_can_compete_with_itself(ask):
    config = {"models": ["a"], "arena": {"enabled": True, "judge": False}}
    assert "--attempts 2" in (await ask("arena", config)).message
    assert (await ask("arena", config, attempts=2)).plan.members == ["mock/a", "mock/a#2"]
    assert "cut to the cap of 3" in (await ask("arena", config, attempts=5)).notes[0]


async def test_standby_members_are_part_of_what_is_approved(ask):
    result = await ask(config={"council": {"standby": True}}, members=["mock/b", "mock/c"])
    assert (result.plan.standby, result.attempted_members) == (["mock/a"], 2)


@pytest.mark.parametrize(("mode", "disclosed"), [("workspace-write", False), ("full-access", True)])
async def test_a_program_that_no_sandbox_confines_is_disclosed(ask, mode, disclosed):
    program = {"kind": "command", "command": ["true"], "models": {"a": {}, "b": {}}}
    result = await ask(config={"provider": {"mine": program}, "isolation": {"mode": mode}}, dry_run=True)
    assert ("No sandbox confines the programs of mine/a, mine/b." in result.notes) == disclosed


async def test_a_refusal_under_a_spend_cap_says_that_prices_are_needed(ask):
    result = await ask(config={"modes": {"budget": {"maxSpendUsd": 1}}})
    assert result.status == "insufficient_members"
    assert "only models with a known cost count" in result.message


async def test_a_configured_provider_that_is_not_connected_is_not_passed_over_in_silence(ask, server):
    keyless = provider_config(server, options={"baseURL": server.base_url(), "apiKey": "${UNSET_KEY}"})
    result = await ask(config={"provider": {"keyless": keyless, "mock": provider_config(server)}})
    assert result.status == "ok"
    assert all(part in result.notes[0] for part in ("keyless was left out", "UNSET_KEY"))
