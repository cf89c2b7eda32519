"""Adaptive arenas and campaigns, with real git and sandboxes."""

import pytest

import moot
from support.arenas import FIX, by_name, calc_repo, run_arena
from support.campaigns import CHECK, adding, statuses


async def test_a_campaign_needs_only_one_model(scene):
    result = await scene.run(adding("a"), adding("b"), members=["mock/a"], adaptive=True)

    assert statuses(result) == ["landed", "landed"]
    assert list(scene.crew.started.values()) == [1, 1]


async def test_one_who_joins_cannot_find_the_first_patch_in_git(tmp_path):
    first = "echo '# first'_mark >> calc.py"
    second = f"cat >/dev/null; {FIX}; git cat-file --batch-all-objects --batch | grep -ac first'_'mark; true"
    config = {"patchJudge": False, "repairRounds": 0}

    result = await run_arena(calc_repo(tmp_path), {"a": first, "b": second}, config=config, adaptive=True)

    assert (result.winner, by_name(result)["b"].summary.strip()) == ("b/x", "0")


async def test_the_ledger_counts_patches_and_gives_the_next_campaign_its_order_and_likely_cost(scene):
    tasks = [adding("a"), adding("b")]
    assert (await scene.run(*tasks, adaptive=True, dry_run=True)).plan.likely_usd is None
    rulings = iter(["wrong", "right"])
    scene.crew.examine = lambda request: {"ruling": next(rulings)}

    await scene.run(adding("a", "echo $RANDOM$RANDOM > a.txt"), adaptive=True)

    async with scene.runtime() as runtime:
        ledger = await runtime.ledger()
    dry = await scene.run(*tasks, adaptive=True, dry_run=True)
    # Each member also examined once, which is no part of the cost of its patch.
    assert [(p.member, p.entered, p.accepted, p.won, p.usd_per_accepted) for p in ledger.patches] == [
        ("mock/b", 1, 1, 1, 0.02),
        ("mock/a", 1, 0, 0, None),
    ]
    assert dry.plan.members == ["mock/b", "mock/a"]
    assert dry.plan.likely_usd == pytest.approx(2 * (0.02 + 0.02 / 3 + 0.02))
    assert "Likely cost of the arenas" in moot.render(dry)
    named = await scene.run(*tasks, adaptive=True, dry_run=True, members=["mock/a", "mock/b"])
    assert named.plan.members == ["mock/a", "mock/b"]


async def test_clean_frees_the_pool_that_a_campaign_leaves(scene, home):
    await scene.run(adding("a"), adaptive=True)
    pool = home / ".local/state/moot/pool"

    async with scene.runtime() as runtime:
        assert (await runtime.clean(dry_run=True)).freed_bytes
        assert list(pool.glob("*/*/tree/shared.py"))
        await runtime.clean()

    assert list(pool.glob("*/*")) == []


@pytest.mark.parametrize(
    ("settings", "options", "started"),
    [
        ({}, {}, 1),
        ({}, {"adaptive": False}, 2),
        ({"adaptive": False}, {}, 2),
        ({"patchJudge": False}, {}, 2),
        ({}, {"members": ["mock/a"], "attempts": 2}, 2),
    ],
)
async def test_a_campaign_with_an_examiner_starts_one_contestant_by_default(
    scene, settings, options, started
):
    scene.configure(arena={"enabled": True, "verify": [CHECK], **settings})

    result = await scene.run(adding("a"), **options)

    assert statuses(result) == ["landed"]
    assert list(scene.crew.started.values()) == [started]


async def test_the_default_is_not_written_into_the_command_that_continues_it(scene, tmp_path):
    scene.configure(arena={"enabled": True, "verify": [CHECK]})
    (tmp_path / "tasks.md").write_text("- [ ] Ask\n  SAY: QUESTION: Which?\n")

    async with scene.runtime() as runtime:
        result = await runtime.campaign(tmp_path / "tasks.md")

    assert "tasks.md" in moot.render(result)
    assert "adaptive" not in moot.render(result)


@pytest.mark.parametrize("judges", [[], ["mock/a"]])
async def test_a_model_that_would_examine_its_own_patches_is_pointed_out(scene, judges):
    result = await scene.run(adding("a"), members=["mock/a"], judges=judges, adaptive=True, dry_run=True)

    assert ("mock/a examines its own patches" in moot.render(result)) == bool(judges)
