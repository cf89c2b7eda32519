from concurrent.futures import Future

import pytest
import trio

from moot.errors import MootError, UsageError
from moot.faces.tui.commands import ensemble_request
from moot.faces.tui.link import run_request
from moot.runtime import open_runtime
from support.arenas import calc_repo


async def carry_out(tool, arguments, project):
    async with open_runtime(project=project) as runtime:
        return await ensemble_request(tool, arguments)(runtime)


@pytest.mark.parametrize(
    ("tool", "arguments", "fields"),
    [
        ("council", 'Isn\'t "this" --split?\n  Yes', {"question": 'Isn\'t "this" --split?\n  Yes'}),
        ("council", "-m a/x -m b/y --debate=2 Why", {"members": ("a/x", "b/y"), "debate_rounds": 2}),
        ("council", r"--context 'C:\a #b' Why", {"context": r"C:\a #b", "question": "Why"}),
        ("council", "-- --force is unsafe", {"question": "--force is unsafe"}),
        ("council", "- first\n- second", {"question": "- first\n- second"}),
        ("arena", "implement a cache", {"mode": "plan", "task": "implement a cache", "verify": None}),
        (
            "arena",
            '--mode implement --verify "make test" Go',
            {"mode": "implement", "verify": ("make test",)},
        ),
        ("arena", "--local-only --enable-if-disabled Go", {"local_only": True, "enable_if_disabled": True}),
    ],
)
async def test_options_lead_and_the_text_stays_as_typed(tmp_path, tool, arguments, fields):
    request = await carry_out(tool, arguments, tmp_path)
    assert {name: getattr(request, name) for name in fields} == fields


async def test_a_bare_diff_does_not_take_the_first_word_for_a_revision(tmp_path):
    root = calc_repo(tmp_path)
    (root / "calc.py").write_text("uncommitted = True\n")
    request = await carry_out("council", "--diff HEAD looks odd", root)
    assert request.question == "HEAD looks odd"
    assert "uncommitted = True" in request.context


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "question is empty"),
        ("--diff", "question is empty"),
        ("--yes Why", "no option --yes"),
        ("--help", "no option --help"),
        ("--debate 9 Why", "not in the range"),
        ("--file", "--file needs a value"),
        ("--file 'a b Why", "quotes closed"),
        ("--split=yes Why", "does not take a value"),
    ],
)
def test_wrong_arguments_are_named_at_once(arguments, complaint):
    with pytest.raises(UsageError, match=complaint):
        ensemble_request("council", arguments)


async def test_a_cancel_while_evidence_is_read_says_so():
    async def order(runtime):
        await trio.sleep_forever()

    stop = Future()
    stop.set_result(None)
    with pytest.raises(MootError, match="Cancelled before"):
        await run_request(order, None, stop)(None, None, None)
