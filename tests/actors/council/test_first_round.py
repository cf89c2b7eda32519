import trio

from moot_actors.calls.budget import Headroom
from moot_actors.calls.model import ModelError
from moot_actors.council.tiers import Thresholds
from moot_actors.kernel.journal import MemoryJournal
from support.councils import hold, make_council, models, tiers
from support.models import FakeModel, hang, issue, make_run, review, text_of

LEAK = review("The file handle leaks")
BAD_KEY = ModelError("auth", "bad key")


def statuses(result):
    return [member.status for member in result.members]


async def test_a_hung_or_crashing_member_never_affects_another(autojump_clock):
    steady = FakeModel("p/steady", LEAK, delay=59)
    result = await hold(models(hang, RuntimeError("a bug"), steady, LEAK))
    assert statuses(result) == ["timeout", "error", "ok", "ok"]
    assert [member.duration_ms for member in result.members] == [60_000, 0, 59_000, 0]
    assert "RuntimeError: a bug" in result.members[1].error
    assert (result.status, result.low_coverage, tiers(result)) == ("ok", True, [("minority", 2)])
    assert result.message.startswith("Low coverage")


async def test_a_broken_journal_fails_only_the_member_that_met_it(autojump_clock):
    class Broken(MemoryJournal):
        def recall(self, step):
            return "not JSON" if "m1" in step.seat else None

    assert statuses(await hold(models(LEAK, LEAK, LEAK), make_run(journal=Broken()))) == ["error", "ok", "ok"]


async def test_one_answer_is_incomplete_and_nothing_is_consensus(autojump_clock):
    result = await hold(models(ModelError("rate_limit", "429"), hang, LEAK))
    assert (result.status, tiers(result)) == ("incomplete", [("singleton", 1)])
    assert trio.current_time() == 60


async def test_chatter_does_not_count_towards_quorum(autojump_clock):
    result = await hold(models("Review complete.", LEAK))
    assert (result.status, statuses(result)) == ("incomplete", ["invalid", "ok"])


async def test_a_cancel_keeps_what_was_heard(autojump_clock):
    council = make_council(models(LEAK, hang, LEAK))
    with trio.move_on_after(5):
        await council.run()
    result = council.result()
    assert (statuses(result), tiers(result)) == (["ok", "cancelled", "ok"], [("consensus", 2)])
    assert result.members[1].duration_ms == 5_000


async def test_the_context_reaches_members_verbatim(autojump_clock):
    context, members = "a\r\n\tb \u2028 {c} ```", models(LEAK, LEAK)
    await hold(members, context=context)
    assert all(context in text_of(model.requests[0]) for model in members)


async def test_a_member_that_repeats_itself_supports_once(autojump_clock):
    result = await hold(models(review("It leaks", "It leaks"), review(), review()))
    assert tiers(result) == [("singleton", 1)]


async def test_a_finding_takes_its_highest_severity_and_keeps_every_wording(autojump_clock):
    said = [issue("The config fetch has no timeout", "low"), issue("No timeout on the config fetch", "high")]
    [finding] = (await hold(models(*map(review, said)))).findings
    assert (finding.severity, finding.summary) == ("high", "No timeout on the config fetch")
    assert [source.summary for source in finding.sources] == [one["summary"] for one in said]


async def test_a_finding_that_quotes_absent_code_is_marked_and_kept(autojump_clock):
    members = models(review("`os.system(user_input)` runs anything"), review("`fetch(url)` may hang"))
    result = await hold(members, context="def load():\n    return fetch(url)")
    assert [finding.ungrounded for finding in result.findings] == [True, False]


async def test_stragglers_get_a_grace_once_quorum_is_in(autojump_clock):
    slow = [FakeModel(f"p/after{seconds}", LEAK, delay=seconds) for seconds in (1, 2, 3, 10, 12, 50)]
    journal = MemoryJournal()
    result = await hold(slow, make_run(journal=journal), straggler_grace_ms=3_000)
    assert statuses(result) == ["ok"] * 5 + ["cancelled"]
    assert "stragglerGraceMs" in result.members[-1].error
    assert trio.current_time() == 13
    assert (await hold(slow, make_run(journal=journal), straggler_grace_ms=3_000)).members == result.members
    assert len(slow[-1].requests) == 1


async def test_a_spare_replaces_a_failure_and_both_count_as_attempted(autojump_clock):
    spares = [FakeModel("s/first", LEAK), FakeModel("s/second", LEAK)]
    result = await hold(models(LEAK, BAD_KEY, LEAK), spares=spares)
    assert (result.attempted_members, result.successful_members, tiers(result)) == (4, 3, [("consensus", 3)])
    assert "s/first replaced p/m2" in result.notes[0]
    assert not spares[1].requests


async def test_a_spare_runs_only_if_the_budget_allows(autojump_clock):
    result = await hold(models(LEAK, BAD_KEY), spares=[FakeModel("s/one", LEAK)], headroom=Headroom(usd=0))
    assert result.attempted_members == 2
    assert "the remaining budget is too small" in result.notes[0]


async def test_an_adaptive_council_that_agrees_stops_at_two(autojump_clock):
    members = models(LEAK, LEAK, LEAK, LEAK)
    result = await hold(members, adaptive=True, debate_rounds=1)
    assert (result.attempted_members, tiers(result)) == (2, [("consensus", 2)])
    assert [len(model.requests) for model in members] == [1, 1, 0, 0]


async def test_an_adaptive_council_adds_one_at_a_time_until_quorum(autojump_clock):
    assert statuses(await hold(models(LEAK, BAD_KEY, LEAK, LEAK), adaptive=True)) == ["ok", "error", "ok"]


async def test_an_adaptive_council_grows_while_dissent_is_material(autojump_clock):
    severe = review("The file handle leaks", issue("SQL injection in search", "high"))
    assert (await hold(models(LEAK, severe, severe, LEAK), adaptive=True)).attempted_members == 3
    assert (await hold(models(LEAK, severe, LEAK, LEAK), adaptive=True)).attempted_members == 4


async def test_a_caller_can_pass_the_thresholds(autojump_clock):
    mild = review("The file handle leaks", "A typo in the banner")
    assert (await hold(models(LEAK, mild, LEAK), adaptive=True)).attempted_members == 2
    strict = Thresholds(settled=0.9)
    assert (await hold(models(LEAK, mild, LEAK), adaptive=True, thresholds=strict)).attempted_members == 3


async def test_reaching_the_spend_cap_ends_the_run_with_what_it_has(autojump_clock):
    members = models(LEAK, review("Other"), ModelError("spend_exhausted", "cap"))
    result = await hold(
        members, clerk=True, debate_rounds=1, chairman=True, spares=[FakeModel("s/one", LEAK)]
    )
    assert (result.status, result.debate.stop_reason) == ("spend_exhausted", "spend_exhausted")
    assert (len(result.findings), result.attempted_members) == (2, 3)
    assert [len(model.requests) for model in members] == [1, 1, 1]


async def test_a_spend_cap_that_stops_the_chairman_ends_the_run_but_one_that_stops_the_clerk_does_not(
    autojump_clock,
):
    no_room, reviews = ModelError("spend_exhausted", "no room"), (review("A leak"), review("A race"))
    unchaired = await hold(models(*reviews, chairman=no_room), chairman=True)
    ungrouped = await hold(models(*reviews, grouping=no_room), clerk=True)
    assert (unchaired.status, len(unchaired.findings)) == ("spend_exhausted", 2)
    assert (ungrouped.status, ungrouped.clerk.error) == ("ok", "no room")
