"""A host program's own answer, checks and judges."""

import pytest
import trio
from pydantic import BaseModel

import moot
from support.agents import call, together
from support.hosting import CONFIG, Player, bash, open_host, small_repo
from support.repos import commit, read_blob

CLEAN, SLOPPY = bash("echo 'X = 2' > app.py"), bash("echo 'X = 2  # TODO' > app.py")
ARENA = {"task": "Set X", "mode": "implement"}


class Report(BaseModel):
    files: int


def no_todo(patch):
    for path in patch.files:
        if "TODO" in patch.read(path):
            return f"{path} has a TODO"
    return None


async def test_an_agent_answers_in_the_callers_schema(tmp_path):
    too_early = together(bash("touch a"), call("final_answer", files=1))
    model = Player("my/a", too_early, call("final_answer", files="many"), call("final_answer", files=0))
    async with open_host(tmp_path) as runtime:
        result = await runtime.run("Count.", model=model, schema=Report)
        stored = await runtime.result(result.run_id)
        silent = await runtime.run("Count.", model=Player("my/b"), schema=Report)
    assert (result.status, result.value, stored.value) == ("ok", Report(files=0), {"files": 0})
    assert "only call of its reply" in model.results[0]
    assert (silent.status, silent.value) == ("failed", None)


async def test_an_agent_is_told_what_a_check_function_found_and_fixes_it(tmp_path):
    repo, patches = small_repo(tmp_path), []
    (tmp_path / "outside").write_text("private")
    first = bash("echo 'X = 2  # TODO' > app.py; rm old.py; ln -s ../outside link")
    model = Player("my/a", first, "Done.", CLEAN)
    async with open_host(repo) as runtime:
        result = await runtime.run("Set X", model=model, verify=["test -f app.py", patches.append, no_todo])
    assert (result.status, [check.status for check in result.checks]) == ("ok", ["pass"] * 3)
    assert "app.py has a TODO" in model.requests[-2].messages[-1].text
    assert (patches[0].files, patches[0].deleted) == (["app.py", "link", "old.py"], ["old.py"])
    assert "+X = 2  # TODO\n" in patches[0].diff
    assert patches[0].read("link") == ""
    with pytest.raises(FileNotFoundError):
        patches[0].read("../outside")


@pytest.mark.parametrize("commands", [["true"], []])
async def test_a_check_function_decides_an_arena_like_any_check(tmp_path, commands):
    members, judge = [Player("my/sloppy", SLOPPY), Player("my/clean", CLEAN)], Player("my/judge")
    async with open_host(small_repo(tmp_path)) as runtime:
        result = await runtime.arena(**ARENA, members=members, judges=[judge], verify=[*commands, no_todo])
    winner, loser = result.contestants
    assert (result.winner, result.decision, loser.decision) == ("my/clean", "accepted", "rejected")
    assert loser.decision_reasons == ["no_todo fails: app.py has a TODO"]
    assert (winner.checks[-1].name, winner.checks[-1].status) == ("no_todo", "pass")
    assert [each.examined for each in (judge, *members)] == [1, 0, 0]


async def test_a_passing_function_does_not_make_up_for_a_failing_command(tmp_path):
    async with open_host(small_repo(tmp_path)) as runtime:
        verify = ["grep -q 1 app.py", no_todo]
        result = await runtime.arena(**ARENA, members=[Player("my/a", CLEAN)], adaptive=True, verify=verify)
    assert (result.status, result.contestants[0].verification) == ("no_winner", "fail")


async def hangs(patch):
    await trio.sleep_forever()


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        (lambda patch: 1 / 0, "it raised ZeroDivisionError"),
        (lambda patch: False, "it returned bool, and must return None"),
        (hangs, "it did not return within"),
    ],
)
async def test_a_check_that_gives_no_result_passes_nothing_and_loses_no_patch(tmp_path, check, cause):
    repo = small_repo(tmp_path)
    config = {
        **CONFIG,
        "modes": {"arena": {"enabled": True, "verifyTimeoutMs": 2_000 if check is hangs else None}},
    }
    async with open_host(repo, config) as runtime:
        result = await runtime.arena(**ARENA, members=[Player("my/a", CLEAN)], adaptive=True, verify=[check])
    (contestant,) = result.contestants
    assert (result.status, contestant.verification) == ("no_winner", "unknown")
    assert any(cause in note for note in result.notes)
    assert read_blob(repo, contestant.commit, "app.py").strip() == b"X = 2"


async def test_a_verified_apply_needs_the_function_and_runs_it_on_the_combined_tree(tmp_path):
    repo = small_repo(tmp_path)

    def values_differ(patch):
        return "they clash" if patch.read("app.py")[-2:] == patch.read("old.py")[-2:] else None

    async with open_host(repo) as runtime:
        options = {"members": [Player("my/a", CLEAN)], "adaptive": True}
        arena = await runtime.arena(**ARENA, **options, verify=["true", values_differ])
        commit(repo, {"old.py": "Y = 2\n"})
        without = await runtime.apply(arena.run_id, verify=True)
        clashing = await runtime.apply(arena.run_id, verify=[values_differ])
        commit(repo, {"old.py": "Y = 3\n"})
        applied = await runtime.apply(arena.run_id, verify=[values_differ])
    assert (without.status, "values_differ in `verify=`" in without.message) == ("checks_unavailable", True)
    assert (clashing.status, "they clash" in clashing.message) == ("failed", True)
    assert applied.status == "ok"


async def test_a_resume_without_the_check_or_the_model_refuses_and_can_be_tried_again(tmp_path):
    model, checking = Player("my/a", SLOPPY), trio.Event()

    async def strict(patch):
        if not checking.is_set():
            checking.set()
            await trio.sleep_forever()
        return no_todo(patch)

    async with open_host(small_repo(tmp_path)) as runtime:
        request = moot.ArenaRequest(**ARENA, adaptive=True, verify=["true"])
        handle = runtime.start(request, members=[model], verify=[strict])
        await checking.wait()
        handle.cancel()
        await handle.wait()
        statuses = []
        for own in ({"members": [model]}, {"verify": [strict]}, {"members": [model], "verify": [strict]}):
            statuses.append((await (await runtime.resume(handle.run_id, **own)).result()).status)
    assert statuses == ["checks_unavailable", "insufficient_members", "no_winner"]
    assert len(model.requests) == 2


async def test_a_wrong_check_is_refused_at_once(tmp_path):
    async with open_host(tmp_path) as runtime:
        with pytest.raises(moot.UsageError, match="must take one argument"):
            await runtime.arena(**ARENA, verify=[lambda: None])
        with pytest.raises(moot.UsageError, match="would have no patch"):
            await runtime.check(verify=[no_todo])
    with pytest.raises(ValueError, match="Pass it to `start`"):
        moot.ArenaRequest(**ARENA, verify=[no_todo])
