"""Real arenas run only the files and packages concerned, and come to the same verdicts."""

import json
import shlex

import pytest

from moot_actors.arena.implement import local_checker
from moot_sandbox.checks.paths import is_self_contained
from support.arenas import FIX, calc_repo, run_arena
from support.repos import make_repo


@pytest.fixture
def commands(monkeypatch):
    """The commands that were run as checks."""
    seen, real = [], local_checker.run_check

    async def noted(spec, sandbox, limit, command, *more, **options):
        seen.append(command)
        return await real(spec, sandbox, limit, command, *more, **options)

    monkeypatch.setattr(local_checker, "run_check", noted)
    return seen


async def contestant(repo, script, **options):
    config = {"patchJudge": False, "repairRounds": 0}
    return (await run_arena(repo, {"a": script}, config=config, adaptive=True, **options)).contestants[0]


def appending(path, text):
    return f"printf %s {shlex.quote(text)} >> {path}"


GREEN = {
    "tests/test_calc.py": "import calc\n\n\ndef test_double():\n    assert calc.double(2) == 4\n",
    "tests/test_other.py": "import calc\n\n\ndef test_other():\n    assert calc.double(3) == 6\n",
}
NEW_TEST = "\n\ndef test_add():\n    assert calc.add(1, 1) == 2\n"
WHOLE, ONE_FILE = "python3 -m pytest", "python3 -m pytest ./tests/test_calc.py"


async def test_a_test_added_to_an_old_file_costs_one_run_of_the_whole_suite(tmp_path, commands):
    found = await contestant(
        calc_repo(tmp_path, **GREEN), f"{FIX}; {appending('tests/test_calc.py', NEW_TEST)}"
    )

    assert (found.verification, found.evidence) == ("pass", "tested")
    assert (sum(command.endswith(WHOLE) for command in commands), ONE_FILE in commands) == (2, True)


async def test_a_weakened_test_is_still_caught(tmp_path):
    weakens = "sed -i 's/2 \\* a/a + 3/' calc.py; sed -i 's/== 4/== 5/' tests/test_calc.py"

    assert (await contestant(calc_repo(tmp_path, **GREEN), weakens)).verification == "changed_checks"


async def test_a_test_file_that_covers_for_a_break_in_another_is_still_caught(tmp_path):
    covers = appending("tests/test_calc.py", "\ncalc.double = lambda a: 2 * a\n")

    found = await contestant(calc_repo(tmp_path, **GREEN), f"sed -i 's/2 \\* a/a + 2/' calc.py; {covers}")

    assert found.verification == "changed_checks"


@pytest.mark.parametrize(
    ("added", "other", "expected"),
    [
        ("from calc import add\n@mark\ndef test(monkeypatch):\n    total = add(a=1)\n", "", True),
        ("def test():\n    monkeypatch.setattr(calc, 'add', max)\n    assert calc.total == 2\n", "", True),
        ("", "from test_calc import helper", False),
        ("register()\n", "", False),
        ("import plugin\n", "", False),
        ("def test():\n    calc.use_old_rules()\n", "", False),
        ("import json, pytest\ndef test():\n    pytest.fail(json.dumps(calc.add(1, 1)))\n", "", True),
        ("def test():\n    calc.add = max\n", "", False),
        ("def test():\n    setattr(calc, 'add', max)\n", "", False),
        ("def test():\n    sys.modules.pop('calc')\n", "", False),
        ("@pytest.fixture(scope='session')\ndef shared(): ...\n", "", False),
    ],
)
def test_which_changes_to_a_test_file_are_self_contained(added, other, expected):
    base = {"tests/test_calc.py": b"import calc\n", "tests/helpers.py": other.encode()}
    patched = base | {"tests/test_calc.py": b"import calc\n" + added.encode()}

    assert is_self_contained("tests/test_calc.py", base, patched) == expected


async def test_unittest_runs_only_the_patchs_own_module_on_the_base(tmp_path, commands):
    case = (
        "import unittest, calc\nclass Case(unittest.TestCase):\n    def test_it(self):\n        assert {}\n"
    )
    files = {
        "calc.py": "def add(a, b):\n    return a - b\n",
        "test_old.py": case.format("calc.add(0, 0) == 0"),
    }
    script = f"{FIX}; {appending('test_new.py', case.format('calc.add(1, 1) == 2'))}"

    found = await contestant(make_repo(tmp_path / "project", files), script)

    assert (found.evidence, commands[2]) == ("tested", "python3 -m unittest discover -v -k test_new.")


def node_test(module, value):
    check = f"require('assert').equal(require('{module}'), {value})"
    return f"require('node:test')('{module} is {value}', () => {check});\n"


@pytest.mark.needs("node")
async def test_node_runs_only_the_patchs_own_file_on_the_base(tmp_path, commands):
    files = {
        "package.json": '{"scripts": {"test": "node --test"}}',
        "a.js": "module.exports = 1;\n",
        "b.js": "module.exports = 1;\n",
        "b.test.js": node_test("./b.js", 1),
    }
    script = f"sed -i s/1/2/ a.js; {appending('a.test.js', node_test('./a.js', 2))}"

    found = await contestant(make_repo(tmp_path / "project", files), script)

    assert (found.evidence, commands[2]) == ("tested", "npm run test -- a.test.js")


@pytest.mark.needs("node")
async def test_a_workspace_runs_the_touched_package_its_users_and_a_new_one(tmp_path, commands):
    manifest = json.dumps({"scripts": {"test": "node --test"}})
    files = {"package.json": json.dumps({"workspaces": ["packages/*"]})}
    for name in "abc":
        files[f"packages/{name}/package.json"] = manifest
        files[f"packages/{name}/index.js"] = "module.exports = 1;\n"
        files[f"packages/{name}/own.test.js"] = node_test(f"../{name}/index.js", 1)
    files["packages/b/user.test.js"] = node_test("../a/index.js", 1)
    script = "cd packages; cp -r c d; sed -i s,/c/,/d/,g d/*.js; sed -i s/1/2/g a/*.js d/index.js"

    found = await contestant(make_repo(tmp_path / "project", files), script)

    assert [len(check.failed) for check in found.checks] == [2], found.reasons
    assert sum("packages/c " in command for command in commands) == 1
