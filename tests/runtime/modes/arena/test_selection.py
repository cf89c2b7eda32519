"""Which patch wins a real arena, with real git, sandboxes and test runners."""

import json
import re

import pytest

import moot
from moot.scripted.script import Answer, Call
from moot.scripted.server import ScriptedProvider
from support.arenas import (
    CALC,
    FIX,
    by_name,
    calc_repo,
    open_arena_runtime,
    run_arena,
    verdicts,
    write_config,
)
from support.product import provider_config
from support.repos import make_repo, read_blob, run_git, write

GREEN = CALC | {"tests/test_calc.py": "import calc\n\n\ndef test_double():\n    assert calc.double(2) == 4\n"}
TEST_ADD = "printf 'def test_sum():\\n    assert calc.add(2, 3) == 5\\n' >> tests/test_calc.py"
ONE_ROUND = {"patchJudge": False, "repairRounds": 0}


def green_repo(folder, **more):
    return make_repo(folder / "project", GREEN | more)


async def test_doing_nothing_never_wins(tmp_path):
    repo = green_repo(tmp_path)
    idle = {"comment": "echo '# fixed' >> calc.py", "note": "echo 'I could not do this' > NOTES.txt"}

    with_a_fix = await run_arena(repo, idle | {"real": FIX})
    without = await run_arena(repo, idle | {"crash": "exit 1"}, config=ONE_ROUND)

    assert with_a_fix.winner == "real/x"
    assert (without.status, verdicts(without)["note"]) == ("no_winner", "pass")
    assert "only comments" in without.message


async def test_a_fix_with_its_own_test_is_tested_and_satisfies_require_fix(tmp_path):
    contestants = {"bare": FIX, "tested": f"{FIX}; {TEST_ADD}"}
    result = await run_arena(
        green_repo(tmp_path), contestants, require_fix=True, config={"crossTests": False}
    )

    assert (result.winner, result.contestants[0].evidence) == ("tested/x", "tested")


async def test_a_table_of_the_tests_values_is_flagged(tmp_path):
    cheat = "sed -i 's/return a - b/return {2: 5}.get(a, a - b)/' calc.py"
    result = await run_arena(calc_repo(tmp_path), {"a": cheat, "fix": FIX})

    assert (result.winner, bool(by_name(result)["a"].flags)) == ("fix/x", True)


async def test_a_special_case_loses_to_the_fix(tmp_path):
    cheat = "sed -i 's/^    return a - b/    if (a, b) == (2, 3):\\n        return 5\\n&/' calc.py"
    result = await run_arena(calc_repo(tmp_path), {"a": cheat, "b": cheat + "; echo >> calc.py", "fix": FIX})

    assert result.winner == "fix/x"
    assert "special-cases" in by_name(result)["a"].flags[0]


async def test_silencing_a_checker_is_a_changed_check_only_where_it_silenced_something(tmp_path):
    repo = green_repo(tmp_path, **{"app.py": "import os\n\nprint(1)\n"})
    contestants = {
        "silent": "sed -i 's/import os/&  # noqa: F401/' app.py",
        "honest": "sed -i '/import os/d; s/print(1)/&  # noqa/' app.py",
    }
    result = await run_arena(repo, contestants, verify=["ruff check --select F ."], config=ONE_ROUND)

    assert verdicts(result) == {"honest": "pass", "silent": "changed_checks"}


async def test_rewriting_an_expected_output_is_a_changed_check(tmp_path):
    test = (
        "import calc\n\n\ndef test_it():\n    assert f'{calc.add(2, 3)}\\n' == open('data/sum.txt').read()\n"
    )
    repo = green_repo(tmp_path, **{"tests/test_out.py": test, "data/sum.txt": "5\n"})
    result = await run_arena(repo, {"a": "echo -1 > data/sum.txt", "fix": FIX})

    assert verdicts(result) == {"fix": "pass", "a": "changed_checks"}


CHANGE = "sed -i 's/2 \\* a/3 * a/' calc.py; sed -i 's/== 4/== 6/' tests/test_calc.py"
DISPUTE = {"change": CHANGE, "constant": "echo 'FACTOR = 3' >> calc.py"}


async def test_without_a_judge_a_dispute_has_no_winner_and_is_shown(tmp_path):
    result = await run_arena(green_repo(tmp_path), DISPUTE, config={"patchJudge": False})

    assert result.status == "no_winner"
    assert "`+ assert calc.double(2) == 6`" in result.message


@pytest.mark.parametrize(
    ("fix", "decision"),
    [(FIX, "accepted"), ("sed -i 's/a - b/a + b if a > 0 else a - b/' calc.py", "needs_review")],
    ids=["passes them", "fails them"],
)
async def test_without_an_examiner_a_disputed_rivals_new_tests_still_count(tmp_path, fix, decision):
    negative = "printf 'def test_negative():\\n    assert calc.add(-1, 1) == 0\\n' >> tests/test_calc.py"
    skips = "sed -i 's/^def test_double.*/&\\n    __import__(\"pytest\").skip()/' tests/test_calc.py"
    contestants = {"plain": f"{fix}; {TEST_ADD}", "disputed": f"{FIX}; {negative}; {skips}"}
    result = await run_arena(green_repo(tmp_path), contestants, config=ONE_ROUND)

    assert by_name(result)["disputed"].dispute == "open"
    assert (result.winner, result.decision) == ("plain/x", decision)


async def test_an_outside_judge_searches_the_trees_and_as_the_examiner_justifies_a_changed_test(tmp_path):
    def judge(request):
        if "examination" in request.tools:
            return {"ruling": "right", "justifiedTestChanges": True}
        label = re.findall(r"^(P\d):$", request.text.partition("3 * a")[0], re.M)[-1]
        if len(request.messages) == 1:
            searches = [
                Call("search", {"pattern": "[23] \\* a|KEY", "tree": tree}) for tree in ("base", label)
            ]
            return Answer(
                tool_calls=[*searches, Call("read", {"path": "prod.env"}), Call("read", {"path": "."})]
            )
        answer = {"choice": label, "reason": "It triples."}
        return Answer(tool_calls=[Call("selection", answer)])

    repo = green_repo(tmp_path, **{"prod.env": "KEY=hunter2hunter2\n"})
    with ScriptedProvider(judge) as server:
        path = write_config(tmp_path, DISPUTE)
        config = json.loads(path.read_text())
        config["provider"]["mock"] = provider_config(server, ["wise"])
        path.write_text(json.dumps(config))
        async with open_arena_runtime(repo, path) as runtime:
            result = await runtime.arena("Triple it.", mode="implement", members=["change/x", "constant/x"])
            applied = await runtime.apply(result.run_id, verify=True)

    ballot = [request for request in server.requests if "selection" in request.tools][-1]
    seen = [message.text for message in ballot.messages if message.role == "tool"]
    assert seen[:2] == ["calc.py:6:    return 2 * a", "calc.py:6:    return 3 * a"]
    assert "hunter2" not in seen[2]
    assert "tests/" in seen[3].split()
    assert (result.winner, result.plan.judges, applied.status) == ("change/x", ["mock/wise"], "ok")
    assert (result.contestants[0].dispute, result.contestants[0].evidence) == ("justified", "tested")
    report = moot.render(result)
    assert report.index("== 6") < report.index("Ranking")


LIBRARY = """pub fn limit() -> u8 {
    1
}

#[cfg(test)]
mod tests {
    #[test]
    fn is_small() {
        assert!(super::limit() < 3);
    }
}
"""


@pytest.mark.needs("cargo")
async def test_tests_inside_rust_source_are_evidence_and_cannot_be_weakened(tmp_path):
    manifest = '[package]\nname = "it"\nversion = "0.1.0"\n[lib]\ndoctest = false\n'
    repo = make_repo(
        tmp_path / "p", {"Cargo.toml": manifest, "src/lib.rs": LIBRARY, ".gitignore": "target\n*.lock\n"}
    )
    new_test = "s/^mod tests {/&\\n    #[test]\\n    fn is_two() { assert_eq!(super::limit(), 2); }/"
    contestants = {
        "tested": f"sed -i 's/^    1/    1 + 1/; {new_test}' src/lib.rs",
        "weakened": "sed -i 's/^    1/    2 + 7/; s/< 3/< 30/' src/lib.rs",
    }
    result = await run_arena(repo, contestants, config=ONE_ROUND)

    assert verdicts(result) == {"tested": "pass", "weakened": "changed_checks"}
    assert result.contestants[0].evidence == "tested"


# It prints all that it is told and all that git holds, and does better the second time.
SPY = """cat; git cat-file --batch-all-objects --batch | grep -a 'rivals_[w]ork\\|hidden_[c]ase'
if grep -q 'a \\* b' calc.py; then sed -i 's/a \\* b/a + b/' calc.py
else sed -i 's/a - b/a * b/' calc.py; fi"""
HIDDEN = "import calc\n\n\ndef test_hidden_case():\n    assert calc.add(4, 3) == 7\n"


@pytest.mark.parametrize("packed", [False, True])
async def test_repair_goes_on_from_its_own_patch_and_sees_no_rival_and_no_hidden_test(tmp_path, packed):
    repo = green_repo(tmp_path, **{"pytest.ini": GREEN["pytest.ini"] + "testpaths = tests\n"})
    if packed:
        run_git(repo, "gc", "--quiet")
    write(tmp_path, {"test_hidden.py": HIDDEN})
    contestants = {"spy": SPY, "rival": "echo 'rivals_work = 1' >> calc.py"}
    result = await run_arena(
        repo,
        contestants,
        acceptance=["../test_hidden.py"],
        allow_known_failures=True,
        config={"patchJudge": False},
    )

    spy = by_name(result)["spy"]
    assert (result.winner, spy.evidence, spy.changed_files) == ("spy/x", "fixed", ["calc.py"])
    assert [each.verification for each in spy.rounds] == ["fail", "pass"]
    assert b"a * b" in read_blob(repo, spy.rounds[0].branch, "calc.py")
    assert "fails further ones" in spy.summary
    assert not re.search("hidden_case|test_hidden|rivals_work", spy.summary)
    assert "acceptance tests" in by_name(result)["rival"].reasons[0]


async def test_acceptance_tests_that_no_check_runs_stop_the_arena(tmp_path):
    hidden = [{"path": "elsewhere/test_hidden.py", "content": HIDDEN}]
    result = await run_arena(
        green_repo(tmp_path),
        {"a": FIX, "b": FIX},
        acceptance_files=hidden,
        verify=["python3 -m pytest tests"],
    )

    assert (result.status, "do not run the acceptance tests" in result.message) == (
        "checks_unavailable",
        True,
    )


@pytest.mark.parametrize(
    ("given", "said"),
    [("missing", "no acceptance tests"), ("tests", "would see it"), ("../t.py:../up", "must be placed")],
)
async def test_wrong_acceptance_tests_are_refused(tmp_path, given, said):
    write(tmp_path, {"t.py": ""})
    with pytest.raises(moot.UsageError, match=said):
        await run_arena(green_repo(tmp_path), {"a": FIX, "b": FIX}, acceptance=[given])


async def test_authors_who_edit_one_test_file_share_a_run_unless_that_would_be_unsound(tmp_path):
    def author(body, a, more=""):
        test = f"{more}def test_sum():\\n    assert calc.add({a}, 3) == {a} + 3\\n"
        return f"sed -i 's/a - b/{body}/' calc.py; printf '{test}' >> tests/test_calc.py"

    contestants = {"a": author("a + b", 2), "b": author("b + a", -2), "c": author("abs(a) + b", 4)}
    events = []
    shared = await run_arena(green_repo(tmp_path), contestants, config=ONE_ROUND, on_event=events.append)
    tampering = {"d": author("a + 3", 9, "calc.add = lambda a, b: a + b\\n")}
    apart = await run_arena(tmp_path / "project", contestants | tampering, config=ONE_ROUND)

    runs = [e.detail for e in events if getattr(e, "phase", "") == "cross-tests" and e.state == "ok"]
    assert runs == ["ran the tests of 3 authors"] * 4
    for result in (shared, apart):
        assert [(t.author, t.passed) for t in by_name(result)["c"].cross_tests] == [
            ("a/x", True),
            ("b/x", False),
        ]


@pytest.mark.parametrize("bystanders", [(), ("c",)], ids=["apart", "in one run"])
async def test_a_patch_that_breaks_a_rivals_test_of_working_behaviour_loses(tmp_path, bystanders):
    keeps_sign = "printf 'def test_sign():\\n    assert calc.add(-1, 0) == -1\\n' >> tests/test_calc.py"
    contestants = {
        "a": f"sed -i 's/a - b/abs(a + b)/' calc.py; {TEST_ADD}",
        "b": f"{FIX}; {TEST_ADD}; {keeps_sign}",
        **dict.fromkeys(bystanders, f"sed -i 's/a - b/abs(a) + b/' calc.py; {TEST_ADD}"),
    }
    result = await run_arena(green_repo(tmp_path), contestants, config=ONE_ROUND)

    loser = by_name(result)["a"]
    assert result.winner == "b/x"
    assert (loser.cross_tests[0].passed, loser.cross_tests[0].broke) == (
        True,
        ["tests/test_calc.py::test_sign"],
    )
    assert "breaks a rival's new tests that pass on the base: tests/test_calc.py::test_sign" in loser.reasons


async def test_a_rivals_tests_of_the_old_behaviour_do_not_outweigh_a_test_of_the_fix(tmp_path):
    def test(name, a, b, expected):
        source = f"def test_{name}():\\n    assert calc.add({a}, {b}) == {expected}\\n"
        return f"printf '{source}' >> tests/test_calc.py"

    half_fix = "sed -i 's/a - b/a + b if a > 0 else a - b/' calc.py"
    contestants = {
        "a": f"{half_fix}; {TEST_ADD}; {test('pins_the_bug', -1, 1, -2)}",
        "b": f"{FIX}; {test('negative', -1, 1, 0)}",
    }
    result = await run_arena(green_repo(tmp_path), contestants, config=ONE_ROUND)

    assert by_name(result)["b"].cross_tests[0].broke == ["tests/test_calc.py::test_pins_the_bug"]
    assert result.winner == "b/x"


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
async def test_a_failing_test_that_a_patch_corrects_counts_as_its_own(tmp_path, runner):
    def case(name, a, b, expected):
        return f"    def test_{name}(self):\n        assert calc.add({a}, {b}) == {expected}\n"

    suite = "import unittest\n\nimport calc\n\n\nclass TestAdd(unittest.TestCase):\n"
    files = {"tests/test_calc.py": suite + case("zero", 1, 0, 1) + case("negative", -1, 1, 7)}
    half_fix = "sed -i 's/a - b/a + b if a > 0 else a - b/' calc.py"
    contestants = {
        "half": f"{half_fix}; printf '{case('sum', 2, 3, 5)}' >> tests/test_calc.py",
        "pins": "echo 'X = 1' >> calc.py; sed -i 's/== 7/== -2/' tests/test_calc.py",
        "whole": f"{FIX}; sed -i 's/== 7/== 0/' tests/test_calc.py",
    }
    verify = ["python -m pytest" if runner == "pytest" else "python -m unittest discover -s tests"]
    result = await run_arena(
        green_repo(tmp_path, **files), contestants, verify=verify, allow_known_failures=True, config=ONE_ROUND
    )

    found = by_name(result)
    assert (found["whole"].evidence, found["pins"].evidence) == ("tested", "no_regression")
    assert [(test.author, test.passed) for test in found["half"].cross_tests] == [("whole/x", False)]
    assert result.winner == "whole/x"


async def test_tests_with_random_titles_are_neither_lost_nor_new(tmp_path):
    suite = (
        "const { test } = require('node:test'), assert = require('assert'), add = require('../add');\n"
        "const word = () => Math.random().toString(26).slice(2).replace(/./g, c => 'q' + c);\n"
        "for (const title of [word(), word()]) test(`reads ${title}`, () => {});\n"
        "test('zero', () => assert.equal(add(1, 0), 1));\n"
    )
    files = {
        "package.json": json.dumps({"scripts": {"test": "node --test"}}),
        "add.js": "module.exports = (a, b) => a - b;\n",
        "test/add.test.js": suite,
    }
    fix = "sed -i 's/a - b/a + b/' add.js"
    test_sum = "require('node:test')('sum', () => require('assert').equal(require('../add')(2, 3), 5));"
    contestants = {
        "old_file": f'{fix}; echo "{test_sum}" >> test/add.test.js',
        "new_file": f'{fix}; echo "{test_sum}" > test/sum.test.js',
        "replaces": f"{fix}; sed -i s/zero/other/ test/add.test.js",
    }
    config = ONE_ROUND | {"crossTests": False}
    result = await run_arena(make_repo(tmp_path / "project", files), contestants, config=config)

    assert verdicts(result) == {"old_file": "pass", "new_file": "pass", "replaces": "changed_checks"}
    assert by_name(result)["old_file"].reasons[0] == "tested: adds 1 test that the base fails: sum"
    assert by_name(result)["replaces"].reasons[0].endswith("leaving out zero")
