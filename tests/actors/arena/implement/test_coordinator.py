"""The implement arena's coordinator, under the virtual clock."""

import math
from itertools import chain, repeat

import pytest
import trio

from moot_actors.calls.budget import Headroom, Pricing
from moot_actors.calls.model import ModelError
from moot_actors.kernel.journal import MemoryJournal
from support.fake_executor import BASE, FakeAgent, exited, make_patch, ran, report
from support.stages import Stage, every_patch_fixes, prompt


async def test_a_hung_crashing_or_failing_contestant_never_affects_another(autojump_clock):
    agents = {
        "hung": FakeAgent(math.inf),
        "buggy": FakeAgent(error=KeyError("oops")),
        "refused": FakeAgent(error=ModelError("auth", "bad key")),
        "lost": FakeAgent(),
        "slow": FakeAgent(59),
    }
    stage = await Stage(agents, patches={"lost": OSError("the executor broke")}).play()

    assert stage.result.winner == "slow/x"
    assert {name: place.status for name, place in stage.places.items()} == {
        "slow": "ok", "hung": "timeout", "buggy": "error", "refused": "error", "lost": "error"
    }  # fmt: skip
    assert (stage.places["slow"].duration_ms, stage.places["hung"].duration_ms) == (59_000, 60_000)
    assert "raise modes.council.timeoutMs" in stage.places["hung"].error
    assert "KeyError" in stage.places["buggy"].error
    assert "the executor broke" in stage.places["lost"].error
    # Partial work is kept, and never verified.
    assert (stage.places["hung"].branch, stage.places["hung"].verification) == ("moot/hung", "fail")
    assert {job.commit for job in stage.executor.checked} == {BASE, "slow"}
    assert all(place.reasons for place in stage.places.values())


async def test_one_that_changed_nothing_ranks_below_one_that_failed(autojump_clock):
    def nothing_passes(job):
        return report(ran("", "old") if job.commit == "wrong" else ran("old"))

    stage = await Stage(prompt("idle", "wrong"), nothing_passes, {"idle": make_patch("idle", 0)}).play()

    assert list(stage.places) == ["wrong", "idle"]
    assert stage.places["idle"].reasons == ["changed nothing"]
    assert (stage.result.status, stage.result.winner) == ("no_winner", None)


async def test_a_patch_is_verified_while_others_still_work_and_a_cancel_keeps_all_that_there_is(
    autojump_clock,
):
    stage = await Stage({"quick": FakeAgent(1), "slow": FakeAgent(50)}, keep_worktrees="none").play(10)

    assert (stage.result.status, stage.result.winner) == ("cancelled", None)
    assert stage.places["quick"].verification == "pass"
    assert (stage.places["slow"].status, stage.places["slow"].commit_range) == ("cancelled", "base..slow")
    assert stage.places["slow"].duration_ms == 10_000
    assert stage.executor.discarded == []


async def test_a_verdict_that_arrives_with_the_cancel_is_kept(autojump_clock):
    def cancel_as_the_patch_is_checked(job):
        if job.commit != BASE and job.rerun:  # The rerun of the fixed test is its last job.
            scope.cancel()
        return every_patch_fixes(job)

    stage = Stage({"quick": FakeAgent(2), "slow": FakeAgent(50)}, cancel_as_the_patch_is_checked)
    with trio.CancelScope() as scope:
        await stage.arena.run()

    assert stage.arena.result().contestants[0].verification == "pass"


async def test_a_patch_whose_checks_were_cancelled_is_unknown(autojump_clock):
    stage = await Stage(prompt("a", "b")).play(1.5)

    assert [(place.status, place.verification) for place in stage.result.contestants] == [
        ("ok", "unknown")
    ] * 2


@pytest.mark.parametrize(
    ("baseline", "said"),
    [
        (report(exited("unavailable"), withheld=["local.py"]), "local.py. List in .worktreeinclude"),
        (report(setup_failure="`npm ci` exited with status 1"), "Setup failed on the base commit: `npm ci`"),
    ],
)
async def test_checks_that_cannot_start_stop_the_contestants_at_once(autojump_clock, baseline, said):
    stage = await Stage({"a": FakeAgent(50), "b": FakeAgent(0)}, lambda job: baseline).play()

    assert (stage.result.status, stage.result.winner) == ("checks_unavailable", None)
    assert said in stage.result.message
    assert stage.run.now_ms == 1_000
    assert (stage.places["a"].status, stage.places["a"].branch) == ("cancelled", "moot/a")


@pytest.mark.parametrize(("broken", "status"), [("a", "ok"), (BASE, "checks_unavailable")])
async def test_a_check_job_that_breaks_down_blames_no_patch(autojump_clock, broken, status):
    def checking(job):
        if job.commit == broken:
            raise OSError("no space left")
        return every_patch_fixes(job)

    stage = await Stage(prompt("a", "b"), checking).play()

    assert stage.result.status == status
    assert "no space left" in stage.result.message + stage.places["a"].reasons[0]
    assert stage.places["a"].verification == "unknown" or stage.places["a"].status == "cancelled"


async def test_a_resumed_run_repeats_only_what_was_cancelled(autojump_clock):
    journal, agents = MemoryJournal(), {"quick": FakeAgent(1), "slow": FakeAgent(50)}
    await Stage(agents, journal=journal).play(10)
    resumed = await Stage(agents, journal=journal).play()
    again = await Stage(agents, journal=journal).play()

    assert resumed.executor.implemented == ["slow/x"]
    assert [job.commit for job in resumed.executor.checked] == ["slow"]
    assert (again.executor.implemented, again.executor.checked) == ([], [])
    assert again.result == resumed.result


async def test_a_test_that_passes_when_run_again_is_flaky_on_a_patch_and_on_the_base(autojump_clock):
    answers = {
        BASE: chain([ran("old", "moody")], repeat(ran("old moody"))),
        "lucky": chain([ran("moody", "old")], repeat(ran("old moody"))),
        "wrong": repeat(ran("moody", "old")),
    }
    stage = await Stage(prompt("lucky", "wrong"), lambda job: report(next(answers[job.commit]))).play()

    lucky, wrong = stage.places["lucky"], stage.places["wrong"]
    assert (lucky.verification, lucky.evidence, lucky.checks[0].flaky) == ("pass", "no_regression", ["old"])
    assert (wrong.verification, wrong.checks[0].broke) == ("fail", ["old"])
    assert stage.result.baseline[0].flaky == ["moody"]


def with_new_tests(passes):
    """A green base. `passes` gives, for each commit, the authors whose new test passes on it."""

    def checking(job):
        author = job.overlays[-1].source if job.overlays else job.commit
        if author not in passes or author == BASE:
            return report(ran("old"))
        holds = author in passes.get(job.commit, ())
        return report(ran(f"old new_{author}") if holds else ran("old", f"new_{author}"))

    return checking


async def test_a_tiny_patch_that_does_nothing_loses_to_a_big_one_with_a_telling_test(autojump_clock):
    patches = {"big": make_patch("big", 500, adds=["test_big.py"]), "tiny": make_patch("tiny", 1)}
    checking = with_new_tests({"big": ["big"]})

    stage = await Stage(prompt("tiny", "big"), checking, patches).play()
    without = await Stage(prompt("tiny", "big"), checking, patches, cross_tests=False).play()

    assert (stage.result.winner, without.result.winner) == ("big/x", "big/x")
    assert (stage.places["big"].evidence, without.places["tiny"].cross_tests) == ("tested", [])
    assert [(test.author, test.passed) for test in stage.places["tiny"].cross_tests] == [("big/x", False)]


async def test_a_new_test_that_passes_on_the_base_earns_nothing(autojump_clock):
    patches = {"padded": make_patch("padded", 50, adds=["test_true.py"])}
    checking = with_new_tests({"padded": ["padded"], BASE: ["padded"]})

    stage = await Stage(prompt("padded", "small"), checking, patches).play()

    assert stage.places["padded"].evidence == "no_regression"
    assert stage.places["small"].cross_tests == []


async def test_near_duplicates_count_as_one_author(autojump_clock):
    patches = {name: make_patch(name, 1, adds=["test_it.py"], like="copy") for name in ("a", "b", "c")}
    patches |= {name: make_patch(name, 50, adds=["test_it.py"]) for name in ("d", "e")}
    passes = dict.fromkeys("abc", "abc") | dict.fromkeys("de", "de")

    stage = await Stage(prompt(*"abcde"), with_new_tests(passes), patches).play()

    assert list(stage.places)[:2] == ["d", "e"]
    assert any("2 of 3 distinct authors" in reason for reason in stage.places["d"].reasons)


async def test_only_a_fix_wins_under_require_fix(autojump_clock):
    stage = await Stage(prompt("a", "b"), lambda job: report(ran("old")), require_fix=True).play()

    assert (stage.result.status, stage.places["a"].verification) == ("no_winner", "pass")
    assert "requireFix" in stage.result.message


async def test_no_winner_says_when_it_is_due_only_to_known_failures(autojump_clock):
    stage = await Stage(prompt("a", "b"), lambda job: report(ran("old", "known"))).play()

    assert "already fail on the base" in stage.result.message
    assert "--allow-known-failures" in stage.result.message


async def test_reaching_the_spend_cap_ends_the_run_with_what_it_has(autojump_clock):
    broke = FakeAgent(error=ModelError("spend_exhausted", "the cap was reached"))
    stage = await Stage({"a": FakeAgent(), "b": FakeAgent(), "c": broke}, patch_judge=True).play()

    assert (stage.result.status, stage.result.winner) == ("spend_exhausted", "a/x")
    assert (stage.result.judge.status, stage.asked("selection")) == ("skipped", [])


@pytest.mark.parametrize(("keep", "left"), [("all", ["a", "b"]), ("winner", ["a"]), ("none", [])])
async def test_worktrees_are_kept_as_asked_and_branches_always(autojump_clock, keep, left):
    stage = await Stage(prompt("a", "b"), keep_worktrees=keep).play()

    assert [name for name, place in stage.places.items() if place.worktree] == left
    assert len(stage.executor.discarded) == 2 - len(left)
    assert all(place.branch for place in stage.places.values())


async def test_progress_ends_every_phase_that_it_begins(autojump_clock):
    stage = await Stage({"a": FakeAgent(), "b": FakeAgent(math.inf)}).play()

    last = {(event.member, event.phase): event.state for event in stage.events}
    assert last == {
        ("base commit", "verify"): "ok",
        ("a/x", "implement"): "ok",
        ("a/x", "verify"): "ok",
        ("b/x", "implement"): "timeout",
    }
    assert len(stage.run.timeline) == 4


async def test_identical_patches_are_verified_once(autojump_clock):
    stage = await Stage(prompt("a", "b", "c"), patches={n: make_patch(n, tree="same") for n in "ab"}).play()

    assert len([job for job in stage.executor.checked if job.commit != BASE]) == 2
    assert {place.verification for place in stage.places.values()} == {"pass"}


async def test_a_members_past_outcomes_order_level_patches(autojump_clock):
    stage = await Stage(prompt("a", "b"), records={"b/x": 0.2}).play()

    assert stage.result.winner == "b/x"
    assert any("past outcomes" in reason for reason in stage.places["b"].reasons)


def passes_once_repaired(job):
    return report(ran("old bug") if job.commit.endswith("corrected") else ran("old", "bug"))


async def test_each_goes_on_from_its_own_patch_when_none_can_win(autojump_clock):
    agents = {"a": FakeAgent(), "b": FakeAgent(), "idle": FakeAgent()}
    journal = MemoryJournal()

    def stage_of():
        stage = Stage(
            agents, passes_once_repaired, {"idle": make_patch("idle", 0)}, repair_rounds=3, journal=journal
        )
        stage.executor.patches["b/x repair 1"] = make_patch("b corrected")
        return stage

    stage, resumed = await stage_of().play(), await stage_of().play()

    repairs = {job.seat: job for job in stage.executor.jobs if job.round}
    assert {seat: (job.round, job.start) for seat, job in repairs.items()} == {
        "a/x": (1, "a"),
        "b/x": (1, "b"),
    }
    assert "1 failed: bug" in repairs["a/x"].guidance
    assert stage.result.winner == "b/x"
    assert [(each.round, each.verification) for each in stage.places["b"].rounds] == [
        (0, "fail"),
        (1, "pass"),
    ]
    assert (resumed.executor.jobs, resumed.result) == ([], stage.result)


async def test_a_repair_that_does_not_finish_takes_nothing_away(autojump_clock):
    stage = Stage(prompt("a", "b"), passes_once_repaired, repair_rounds=1)
    stage.executor.patches["a/x repair 1"] = OSError("the executor broke")
    await stage.play()

    assert (stage.places["a"].status, stage.places["a"].commit) == ("ok", "a")
    assert [each.status for each in stage.places["a"].rounds] == ["ok", "error"]


async def test_repair_keeps_within_the_budget(autojump_clock):
    headroom = Headroom(Pricing(per_call=1), usd=20)
    stage = await Stage(prompt("a", "b"), passes_once_repaired, headroom=headroom, repair_rounds=2).play()

    assert stage.executor.implemented.count("a/x") + stage.executor.implemented.count("b/x") == 3
    assert any("b/x had no round of repair" in note for note in stage.run.notes)
