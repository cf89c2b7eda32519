import json

import trio

from moot_actors.calls.model import ModelError
from moot_actors.calls.prompt_budget import PromptGate, PromptLimits
from moot_actors.kernel.journal import MemoryJournal
from support.councils import clerk_joining, hold, make_council, models, tiers
from support.models import hang, issue, make_run, review, text_of

LEAK, RACE, TYPO = "The file handle leaks", "Two threads race on the counter", "A typo in the banner"


def stop(result):
    return result.debate.rounds_run, result.debate.stop_reason


async def test_there_is_no_debate_without_dissent(autojump_clock):
    assert stop(await hold(models(review(LEAK), review(LEAK)), debate_rounds=3)) == (0, "converged")


async def test_members_take_up_and_withdraw_findings_until_they_converge(autojump_clock):
    members = models([review(LEAK)], [review(RACE), review(LEAK)], [review(), review(LEAK)])
    result = await hold(members, debate_rounds=3)
    [finding] = result.findings
    assert stop(result) == (1, "converged")
    assert (finding.tier, finding.support, finding.first_round_support) == ("consensus", 3, 1)
    synthesis = text_of(members[2].requests[1])
    assert all(part in synthesis for part in (LEAK, RACE, '"support": "1/3"'))


async def test_a_round_that_changed_nothing_ends_the_debate(autojump_clock):
    assert stop(await hold(models(review(LEAK), review(RACE)), debate_rounds=3)) == (1, "unchanged")


async def test_the_debate_ends_after_its_last_round(autojump_clock):
    fickle = [review(RACE), review(TYPO), review(RACE)]
    assert stop(await hold(models(review(LEAK), fickle), debate_rounds=2)) == (2, "max_rounds")


async def test_a_member_that_fails_later_keeps_its_last_answer(autojump_clock):
    result = await hold(models([review(LEAK), hang], [review(RACE), review(LEAK)]), debate_rounds=1)
    assert (result.status, result.successful_members, tiers(result)) == ("ok", 2, [("consensus", 2)])
    assert "p/m1 failed in debate round 1 and keeps its last answer" in result.notes[0]


async def test_each_round_has_a_deadline_of_its_own(autojump_clock):
    members = models([review(LEAK)], [review(RACE), review(LEAK)])
    members[1].delay = 50
    assert tiers(await hold(members, debate_rounds=1)) == [("consensus", 2)]
    assert trio.current_time() == 100


async def test_a_member_that_failed_at_first_does_not_debate(autojump_clock):
    members = models(review(LEAK), review(RACE), [ModelError("auth", "no"), review(LEAK)])
    await hold(members, debate_rounds=1)
    assert [len(model.requests) for model in members] == [2, 2, 1]


async def test_a_reworded_issue_keeps_its_id_and_first_round_support(autojump_clock):
    first = [review(RACE, LEAK), review(TYPO)]
    clerk = clerk_joining("leaks|never closed|descriptor")
    before = await hold(models(*first, grouping=clerk), clerk=True)
    members = models(
        [first[0], review("It is never closed")], [first[1], review("A lost descriptor")], grouping=clerk
    )
    [finding] = (await hold(members, clerk=True, debate_rounds=2)).findings
    assert finding.id == next(f.id for f in before.findings if f.summary == LEAK)
    assert (finding.support, finding.first_round_support) == (2, 1)
    assert len(members[0].asked("grouping")) == 2


async def test_the_clerk_is_not_asked_again_without_new_wordings(autojump_clock):
    members = models(review(LEAK), [review(RACE), review(RACE, LEAK)], grouping={"groups": []})
    result = await hold(members, clerk=True, debate_rounds=2)
    assert (len(members[0].asked("grouping")), result.clerk.status) == (1, "ok")


async def test_a_round_that_does_not_fit_is_incomplete_and_the_last_one_stands(autojump_clock):
    run = make_run()
    run.prompts = PromptGate(PromptLimits(max_bytes=3_000))
    result = await hold(models(review(LEAK * 90), review(RACE)), run, debate_rounds=1)
    assert (result.status, stop(result), len(result.findings)) == ("incomplete", (0, "prompt_too_large"), 2)
    assert (result.successful_members, run.prompts.record.ok) == (2, False)


async def test_running_again_redoes_only_what_had_not_finished(autojump_clock):
    journal = MemoryJournal()
    members = models(review(LEAK), [review(RACE), hang, review(LEAK)], grouping={"groups": []})
    interrupted = make_council(members, make_run(journal=journal), clerk=True, debate_rounds=1)
    with trio.move_on_after(5):
        await interrupted.run()
    assert stop(interrupted.result()) == (0, "cancelled")
    result = await hold(members, make_run(journal=journal), clerk=True, debate_rounds=1)
    assert tiers(result) == [("consensus", 2)]
    assert [len(model.requests) for model in members] == [3, 3]


async def test_a_finding_about_a_vendors_code_comes_out_of_a_debate_with_its_names(autojump_clock):
    async def takes_up_everything(request, on_output):
        lines = [json.loads(line) for line in text_of(request).splitlines() if line.startswith('{"id"')]
        return review(*(issue(line["summary"], location=line["location"]) for line in lines))

    said = issue("The OpenAI client has no timeout", location="providers/openai.py:10")
    members = models([review(said), takes_up_everything], [review(), takes_up_everything])
    [finding] = (await hold(members, debate_rounds=1)).findings
    assert "openai" not in text_of(members[1].requests[1]).lower()
    assert (finding.id, finding.support, finding.first_round_support) == ("I1", 2, 1)
    assert {(s.summary, s.location) for s in finding.sources} == {(said["summary"], said["location"])}


async def test_what_the_clerk_joined_stays_joined_when_it_fails_later(autojump_clock):
    clerk = iter([clerk_joining("leaks|descriptor"), hang])
    members = models(
        review(LEAK),
        review("A lost descriptor"),
        [review(RACE), review(f"{RACE} again")],
        grouping=lambda request, on_output: next(clerk)(request, on_output),
    )
    result = await hold(members, clerk=True, debate_rounds=1)
    assert result.clerk.status == "failed"
    assert [(f.id, f.support, f.first_round_support) for f in result.findings] == [("I1", 2, 2), ("I2", 1, 1)]


async def test_a_severe_finding_that_one_member_lacks_is_debated_and_its_reason_is_shown(autojump_clock):
    severe = review(issue("The lock is never released.", "high"))
    rejecting = {**review(), "rejections": [{"id": "I1", "reason": "The block releases it."}]}
    members = models(severe, severe, [review(), rejecting])

    result = await hold(members, debate_rounds=2)

    assert result.debate.rounds_run >= 1
    assert [(each.member, each.reason) for each in result.findings[0].rejections] == [
        ("p/m3", "The block releases it.")
    ]
