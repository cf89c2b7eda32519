"""`--thorough`: narrow passes beside the members, whose findings count only once confirmed."""

import pytest

import moot
from moot.scripted.script import Status
from moot.scripted.server import ScriptedProvider
from moot_actors.council.exploring import PASSES
from support.repos import write
from support.reviews import FLOAT, UNUSED, Scene, confirmed, gate, refuted


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path)
    with ScriptedProvider(scene) as scene.server:
        yield scene


def passes_asked(scene):
    return [each for each in scene.server.requests if "review" in each.tools]


@pytest.mark.parametrize(
    ("verdicts", "outcome"),
    [
        ({"float": confirmed()}, "reached"),
        ({"float": {"status": "unclear"}}, "passed"),
        ({"float": refuted()}, "passed"),
        (Status(401), "cannot_tell"),
    ],
)
async def test_a_finding_of_a_pass_counts_only_once_confirmed(scene, verdicts, outcome):
    scene.issues, scene.verdicts = {"callers": [FLOAT], "concurrency": [FLOAT]}, verdicts

    result = await scene.council(thorough=True)

    (finding,) = result.findings
    assert (finding.found_by, finding.support, finding.location) == ("callers", 0, "src/core.py:23")
    assert gate(result, "singleton:high") == outcome
    assert ("callers pass" in moot.render(result)) == (outcome == "reached")
    assert [each.raised for each in result.passes] == [1, 1]


async def test_the_members_stay_sealed_and_a_pass_adds_no_support(scene):
    scene.issues = {"a": [FLOAT], "concurrency": [FLOAT, UNUSED]}
    scene.verdicts = {"float": {"status": "unclear"}, "pool": {"status": "unclear"}}

    result = await scene.council(thorough=True)

    assert [(each.id, each.support, each.found_by) for each in result.findings] == [
        ("I1", 1, None),
        ("I2", 0, "concurrency"),
    ]
    assert sorted(each.model for each in passes_asked(scene)) == ["a", "b"]
    assert not any("becomes a float" in each.text for each in passes_asked(scene))
    assert (len(scene.prompts), gate(result), "--thorough" in result.plan.reads) == (1, "passed", True)


async def test_a_pass_is_heard_if_it_rates_a_members_finding_as_more_severe(scene):
    scene.issues = {"a": [FLOAT | {"severity": "low"}], "concurrency": [FLOAT]}
    scene.verdicts = {"float": confirmed()}

    assert gate(await scene.council(thorough=True)) == "reached"


async def test_a_failed_pass_keeps_the_gate_from_passing(scene):
    scene.issues = {"concurrency": Status(400)}

    result = await scene.council(thorough=True)

    assert (gate(result), "The concurrency pass failed" in moot.render(result)) == ("cannot_tell", True)
    assert result.reviewed.hunks == []


async def test_passes_stay_within_the_budget(scene):
    scene.modes = {"budget": {"maxEstimatedUsd": 7, "estimatedUsdPerMember": 1}}

    result = await scene.council(thorough=True)

    assert ({each.status for each in result.passes}, passes_asked(scene)) == ({"skipped"}, [])
    assert gate(result) == "cannot_tell"


async def test_a_diff_that_fills_the_prompt_is_divided_for_the_passes(scene):
    write(scene.repo, {"big.py": "".join(f"value_{n} = compute({n})\n" for n in range(3_500))})

    result = await scene.council(thorough=True)

    assert (result.parts, {each.status for each in result.passes}) == ([], {"ok"})
    assert sum("|+value_3499 " in each.text for each in passes_asked(scene)) == len(PASSES)


async def test_it_cannot_go_without_the_fact_check(scene):
    with pytest.raises(moot.UsageError, match="needs the fact check"):
        await scene.council(thorough=True, fact_check=False)


async def test_a_later_review_skips_only_what_the_passes_have_read_too(scene):
    await scene.council()
    asked = []
    for _ in range(2):
        await scene.council(thorough=True, since="last")
        asked.append(len(passes_asked(scene)))

    assert asked == [len(PASSES), 0]
