"""Adaptive arenas and campaigns, with real git and sandboxes."""

from support.arenas import FIX, by_name, calc_repo, run_arena
from support.campaigns import adding, statuses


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
