"""What the fact checker is shown, what its answers count for, and how later reviews keep them."""

import pytest

import moot
from moot.scripted.script import Call, Status
from moot.scripted.server import ScriptedProvider
from support.models import issue
from support.repos import write
from support.reviews import CHANGED, FLOAT, Scene, confirmed, gate, refuted


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path)
    with ScriptedProvider(scene) as scene.server:
        yield scene


OLD_LINE = {"path": "src/core.py", "quote": "step_3(order)"}
VENV = {".venv/pyvenv.cfg": "", ".gitignore": ".venv\nnode_modules\n"}
LIBRARY = ".venv/lib/python3.11/site-packages/cash/api.py"


@pytest.mark.parametrize("max_prompt_bytes", [128_000, 30_000])
async def test_the_checker_gets_the_hunks_of_each_finding_however_large_the_diff(scene, max_prompt_bytes):
    write(scene.repo, {"big.py": "".join(f"value_{n} = compute({n})\n" for n in range(1, 3_001))})
    scene.modes = {"maxPromptBytes": max_prompt_bytes}
    rows = range(200, 3_000, 200)
    scene.issues = {"a": [FLOAT, *(issue(f"Wrong {row}.", "high", f"big.py:{row}") for row in rows)]}
    scene.issues["b"] = [issue("Nothing checks value_1111 for None.", "high")]

    await scene.council()

    wanted = {f"at big.py:{row}\n": f"{row}|+value_{row} =" for row in rows}
    wanted |= {"becomes a float": "|-    return round_up(order.total)", "for None": "1111|+value_1111 ="}
    for finding, line in wanted.items():
        asked = [each.text for each in scene.checks if finding in each.text]
        assert asked
        assert all(line in text for text in asked)


async def test_a_later_reviews_checker_gets_hunks_that_the_members_do_not_read_again(scene):
    scene.issues, scene.verdicts = {"a": [FLOAT]}, {"float": confirmed()}
    await scene.council()
    write(scene.repo, {"new.py": "x = 1\n"})
    scene.issues = {}

    await scene.council(since="last")

    removed = "|-    return round_up(order.total)"
    assert (removed in scene.prompts[0], removed in scene.checks[0].text) == (False, True)


@pytest.mark.parametrize(
    ("members", "verdict", "status", "outcome"),
    [
        ("ab", confirmed(status="preexisting", **OLD_LINE), "preexisting", "passed"),
        ("abc", confirmed(status="preexisting", **OLD_LINE), "preexisting", "cannot_tell"),
        ("ab", confirmed(status="preexisting"), "unclear", "reached"),
        ("a", confirmed(status="preexisting"), "unclear", "cannot_tell"),
        ("ab", refuted(status="harmless"), "harmless", "passed"),
        ("ab", refuted(status="harmless", quote="made up"), "unclear", "reached"),
        ("a", confirmed(quote="made up"), "unclear", "cannot_tell"),
        ("a", confirmed(quote="first = 1"), "confirmed", "reached"),
        ("ab", refuted(path="src/core.py", quote="first = 1"), "unclear", "reached"),
    ],
)
async def test_an_answer_counts_only_with_the_proof_that_it_needs(scene, members, verdict, status, outcome):
    scene.issues, scene.verdicts = {name: [FLOAT] for name in members}, {"float": verdict}

    result = await scene.council()

    assert (result.findings[0].fact_check.status, gate(result)) == (status, outcome)
    assert "becomes a float" in moot.render(result)


async def test_the_checker_reads_the_base_and_the_dependencies_and_may_quote_them(scene):
    write(scene.repo, VENV | {LIBRARY: "def pay(x):\n    return Decimal(x)\n"})
    scene.looks = [
        Call("read", {"path": "src/core.py", "tree": "base", "limit": 2}),
        Call("search", {"pattern": "Decimal", "tree": "site-packages"}),
    ]
    scene.issues = {name: [FLOAT] for name in "ab"}
    scene.verdicts = {"float": refuted(path="cash/api.py", quote="return Decimal(x)")}

    result = await scene.council()

    for wanted in ("2\t    first = 1", "cash/api.py:2:    return Decimal(x)"):
        assert wanted in scene.checks[-1].text
    assert (gate(result), "dependencies" in result.plan.reads) == ("passed", True)


@pytest.mark.parametrize(
    ("members", "first", "outcome"), [("a", confirmed(), "reached"), ("abc", refuted(), "cannot_tell")]
)
async def test_asking_again_clears_a_finding_only_once_the_code_has_changed(scene, members, first, outcome):
    scene.issues, scene.verdicts = {name: [FLOAT] for name in members}, {"float": first}
    await scene.council()
    scene.issues, scene.verdicts = {}, {"float": refuted()}
    write(scene.repo, {"unrelated.py": "x = 1\n"})

    again = await scene.council(since="last")
    write(scene.repo, {"src/money.py": "def round_up(amount):\n    return int(-(-amount // 1))\n"})
    fixed = await scene.council(since="last")

    assert (gate(again), gate(fixed)) == (outcome, "passed")
    assert [each.status for each in (*again.earlier, *fixed.earlier)] == ["open", "fixed"]


async def test_changed_lines_are_no_fix_while_the_checker_is_down(scene):
    scene.issues, scene.verdicts = {"a": [FLOAT]}, {"float": confirmed()}
    await scene.council()
    write(scene.repo, {"src/core.py": CHANGED.replace("1.1", "1.2")})
    scene.issues, scene.verdicts = {}, Status(401)

    assert gate(await scene.council(since="last")) == "cannot_tell"


async def test_a_finding_that_is_raised_again_more_weakly_keeps_its_weight(scene):
    scene.issues, scene.verdicts = {name: [FLOAT] for name in "ab"}, {"float": {"status": "unclear"}}
    await scene.council()
    write(scene.repo, {"new.py": "x = 1\n"})
    scene.issues = {"c": [FLOAT | {"severity": "low"}]}

    later = await scene.council(since="last")

    assert ([(each.tier, each.severity) for each in later.findings], gate(later)) == (
        [("majority", "high")],
        "reached",
    )


async def test_what_a_failed_member_did_not_read_is_reviewed_again(scene):
    scene.issues = {"a": [FLOAT], "b": Status(400)}
    scene.verdicts = {"float": {"status": "unclear"}}
    first = await scene.council()
    scene.issues["b"] = [FLOAT]

    assert (gate(first), gate(await scene.council(since="last"))) == ("cannot_tell", "reached")


async def test_a_saved_result_serves_as_the_earlier_review_but_not_for_a_remote_caller(scene, tmp_path):
    scene.issues, scene.verdicts = {"a": [FLOAT]}, {"float": confirmed()}
    first = await scene.council()
    saved, other = tmp_path / "review.json", tmp_path / "moot.json"
    saved.write_text(moot.render(first, "json").replace(first.run_id, "elsewhere"), "utf-16")

    later = await scene.council(since=str(saved))

    assert (later.since, scene.prompts, gate(later)) == ("elsewhere", [], "reached")
    with pytest.raises(moot.UsageError, match="not the output of"):
        await scene.council(since=str(other))
    with pytest.raises(moot.UsageError):
        await scene.council(since=str(saved), remote=True)
