"""The examiner in a real arena, with real git, sandboxes and commands."""

import json
import shlex

import moot
from moot.scripted import Answer, Call, ScriptedProvider
from support.arenas import CALC, FIX, by_name, calc_repo, open_arena_runtime, run_arena, write_config
from support.product import provider_config
from support.repos import read_blob

ABSOLUTE = "sed -i 's/a - b/abs(a) + b/' calc.py"
NEGATIVE = "python3 -c 'import calc; assert calc.add(-1, 1) == 0'"


async def examined_by(examiner, repo, contestants, *, then=None, **options):
    """Hold an arena whose judge prefers the first patch, and return it with the examiner's requests."""

    def script(request):
        return examiner(request) if "examination" in request.tools else {"choice": "P1"}

    with ScriptedProvider(script) as server:
        path = write_config(repo.parent, contestants, repairRounds=0)
        config = json.loads(path.read_text())
        config["provider"]["mock"] = provider_config(server, ["wise"])
        path.write_text(json.dumps(config))
        async with open_arena_runtime(repo, path) as runtime:
            members = [f"{name}/x" for name in contestants]
            result = await runtime.arena("Fix add.", mode="implement", members=members, **options)
            after = await then(runtime, result) if then else None
    return result, [each for each in server.requests if "examination" in each.tools], after


async def test_a_counterexample_is_replayed_and_the_next_patch_wins(tmp_path):
    def examiner(request):
        if "abs(a)" in request.text:
            return {"ruling": "wrong", "reason": "It drops the sign.", "counterexample": NEGATIVE}
        return {"ruling": "right", "faults": ["It has no docstring."], "openChoices": ["Floats are allowed."]}

    repo = calc_repo(tmp_path)
    own_test = (
        "printf 'import calc\\ndef test_own():\\n    assert calc.add(1, 1) == 2\\n' > tests/test_own.py"
    )
    result, _, _ = await examined_by(examiner, repo, {"a": f"{ABSOLUTE}; {own_test}", "fix": FIX})

    assert (result.winner, result.decision, by_name(result)["a"].decision) == (
        "fix/x",
        "accepted",
        "rejected",
    )
    report = moot.render(result)
    assert all(said in report for said in ("It has no docstring.", "Floats are allowed.", NEGATIVE))


async def test_its_commands_see_either_tree_but_no_author_no_hidden_test_and_nothing_of_each_other(tmp_path):
    look = "tail -n+2 calc.py | head -1; ls; git log --format='%s %an'; echo CI=$CI; touch left"
    every_object = "git cat-file --batch-all-objects --batch | grep -ac 'hidden_[c]ase'"

    def examiner(request):
        if len(request.messages) > 1:
            return {"ruling": "right"}
        runs = [(look, "patch"), (look, "base"), (look + "; exit 3", "patch"), (every_object, "patch")]
        return Answer(tool_calls=[Call("run", {"command": command, "tree": tree}) for command, tree in runs])

    repo = calc_repo(tmp_path)
    hidden = [
        {
            "path": "tests/test_hidden.py",
            "content": "import calc\ndef test_hidden_case():\n    assert calc.add(4, 3) == 7\n",
        }
    ]
    result, requests, _ = await examined_by(
        examiner, repo, {"alice": FIX, "bob": FIX}, acceptance_files=hidden
    )

    on_patch, on_base, again, objects = (each.text for each in requests[-1].messages if each.role == "tool")
    assert ("a + b" in on_patch, "a - b" in on_base, "CI=true" in on_patch) == (True, True, True)
    assert (again.endswith("[Exit code 3.]"), "left" in again, objects[0]) == (True, False, "0")
    assert not any(
        word in requests[-1].text for word in ("alice", "bob", "[name]", "hidden_case", "test_hidden")
    )
    assert result.contestants[0].changed_files == ["calc.py"]


async def test_a_counterexample_that_cannot_start_leaves_the_winner_for_review_and_apply_says_so(tmp_path):
    def examiner(request):
        return {"ruling": "wrong", "counterexample": "no-such-program"}

    async def apply(runtime, result):
        return await runtime.apply(result.run_id)

    result, _, applied = await examined_by(examiner, calc_repo(tmp_path), {"a": FIX, "b": FIX}, then=apply)

    assert (result.decision, applied.status, applied.decision) == ("needs_review", "ok", "needs_review")
    assert applied.message.startswith("Needs review: the examiner called it wrong")


async def test_a_module_that_does_not_import_on_the_base_does_not_block_the_fix(tmp_path):
    repo = calc_repo(tmp_path, **{"tests/test_other.py": "import not_installed\n"})

    async def apply(runtime, result):
        return await runtime.apply(result.run_id, verify=True)

    result, requests, applied = await examined_by(
        lambda _: {"ruling": "right"}, repo, {"a": FIX, "b": FIX}, then=apply
    )

    assert (result.decision, result.contestants[0].evidence, applied.status) == ("accepted", "fixed", "ok")
    assert "test_other" in requests[0].text.partition("STILL FAILING")[2]


async def test_an_agent_program_examines_in_a_worktree_that_is_thrown_away(tmp_path):
    answer = json.dumps({"ruling": "right", "faults": ["x" * 900] * 6, "reason": "SEEN"})
    examine = (
        f"seen=$(grep -c 'a + b' calc.py)$(git log -1 --format=%s); rm calc.py; echo {shlex.quote(answer)}"
    )
    script = f'if grep -q "You examine"; then {examine} | sed "s/SEEN/$seen/"; else {FIX}; fi'
    repo = calc_repo(tmp_path)

    result = await run_arena(repo, {"a": script, "b": script}, config={"repairRounds": 0})

    winner = result.contestants[0]
    assert (result.decision, winner.examiner, winner.examination.reason) == ("accepted", "b/x", "1The patch")
    assert read_blob(repo, winner.commit, "calc.py") == CALC["calc.py"].replace("a - b", "a + b").encode()


async def test_an_agent_program_confirms_on_the_base_that_the_task_is_done(tmp_path):
    confirm = """echo '{"ruling": "right", "reason": "SEEN"}' | sed "s/SEEN/$(grep -c 'a - b' calc.py)/\""""
    script = f'if grep -q "changed nothing, and claims"; then {confirm}; else echo "ALREADY DONE: see"; fi'

    result = await run_arena(calc_repo(tmp_path), {"a": script, "b": script})

    assert (result.declined, result.base_examination.reason) == ("already_done", "1")


async def test_the_user_and_the_examiner_are_told_of_a_check_that_shows_no_test(tmp_path):
    repo, contestants = calc_repo(tmp_path), {"a": FIX, "b": FIX}

    result, requests, _ = await examined_by(lambda _: {"ruling": "right"}, repo, contestants, verify=["true"])

    assert "`true` is weak evidence" in requests[0].text
    assert any("`true` is weak evidence" in note for note in result.notes)
