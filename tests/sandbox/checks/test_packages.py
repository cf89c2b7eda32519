"""Which of a workspace's packages a change can affect."""

import json

import pytest

from moot_sandbox.check_records import CheckSpec, Rerun, SingleTests
from moot_sandbox.checks.packages import combine, divide, is_concerned
from moot_sandbox.checks.repeating import can_run_alone
from moot_sandbox.git.staging import with_contents
from moot_sandbox.git.user_checkout import inspect_checkout
from support.fake_executor import TESTS, exited, ran
from support.repos import make_repo, run_git

EVERY_PACKAGE = "npm run test --workspaces --if-present"


def manifest(name, test="node --test", **more):
    return json.dumps({"name": f"@shop/{name}", "scripts": {"test": test}, **more})


def root(**more):
    return {"package.json": json.dumps({"workspaces": ["packages/*"]} | more)}


def workspace(folder, more):
    files = root() | {"package-lock.json": '{"packages/a": "@shop/a"}'}
    for name in "abc":
        files |= {f"packages/{name}/package.json": manifest(name), f"packages/{name}/index.js": "\n"}
    return make_repo(folder / "project", files | more)


async def divided(repo, command=EVERY_PACKAGE, change=None):
    checkout = await inspect_checkout(repo)
    commit = await with_contents(repo, checkout.commit, {change: b"{}"}) if change else checkout.commit
    return await divide(checkout, commit, CheckSpec(name="tests", kind="test", command=command))


async def affected(repo, change="packages/a/index.js"):
    before = await divided(repo)
    return "".join(
        sorted(each.folder[-1] for each in await divided(repo, change=change) if each not in before)
    )


B_TEST = "packages/b/test/b.js"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "a"),
        ({B_TEST: "require('..'); require('../index.js'); f(...a); // wait...\n"}, "a"),
        ({"packages/b/README.md": "See [a](../a) and `@shop/a`."}, "a"),
        ({"packages/b/package.json": manifest("b", peerDependencies={"@shop/a": "*"})}, "ab"),
        ({B_TEST: "import x from '@shop/a/x'", "packages/c/c.js": 'require("@shop/b")'}, "abc"),
        ({B_TEST: "require('../../a/index.js')"}, "ab"),
        ({B_TEST: "read(join(__dirname, '..', '..', 'a', 'data'))"}, "ab"),
        ({B_TEST: "read('../a/data')"}, "ab"),
        ({B_TEST: "list(`${__dirname}/../..`)"}, "ab"),
        ({B_TEST: "read(root + '/packages/a/data')"}, "ab"),
        ({B_TEST: "import x from '~/a'"}, "ab"),
        (
            {
                "packages/a/package.json": manifest("a", bin={"shop-test": "index.js"}),
                "packages/b/package.json": manifest("b", "shop-test all"),
            },
            "ab",
        ),
        ({"setup.js": "require('@shop/a')"}, "abc"),
    ],
)
async def test_a_change_affects_its_package_and_those_that_refer_to_it(tmp_path, files, expected):
    assert await affected(workspace(tmp_path, files)) == expected


async def test_a_change_outside_the_packages_affects_all(tmp_path):
    assert await affected(workspace(tmp_path, {}), "package-lock.json") == "abc"


async def test_a_link_may_lead_to_any_package(tmp_path):
    repo = workspace(tmp_path, {})
    (repo / "packages/b/linked.js").symlink_to("../a/index.js")
    run_git(repo, "add", ".")
    run_git(repo, "commit", "-m", "Link")

    assert await affected(repo) == "ab"


@pytest.mark.parametrize(
    ("files", "command", "packages"),
    [
        (root(scripts={"test": "npm test --workspaces"}), "npm run test", 3),
        ({}, "cd ./packages/b && yarn run test", 1),
        (root(scripts={"test": "npm test --workspaces && node e2e.js"}), "npm run test", 0),
        (root(scripts={"test": "npm test --workspaces", "pretest": "tsc"}), "npm run test", 0),
        (root(workspaces=["packages/*", "{apps,tools}/*"]), EVERY_PACKAGE, 0),
        (root(workspaces=["packages/*", "."]), EVERY_PACKAGE, 0),
        ({".npmrc": "include-workspace-root=true"}, EVERY_PACKAGE, 0),
        ({"packages/c/package.json": "{}"}, "npm test --workspaces", 0),
    ],
)
async def test_only_a_command_that_just_runs_each_package_is_divided(tmp_path, files, command, packages):
    assert len(await divided(workspace(tmp_path, files), command)) == packages


async def test_a_package_that_builds_in_its_test_script_runs_before_its_users(tmp_path):
    files = {"packages/a/package.json": manifest("a", "tsc && node --test"), B_TEST: "require('@shop/a')"}

    needs = {each.folder[-1]: set(each.built_first) for each in await divided(workspace(tmp_path, files))}

    assert (needs["b"], needs["c"]) == ({"packages/a"}, set())


@pytest.mark.parametrize(
    ("passed", "test", "until_passed", "expected"),
    [
        (ran("works"), "works (2)", False, True),
        (ran("works"), "other", False, False),
        (ran("works"), TESTS.name, False, True),
        (ran(unnamed_passes=3), "other", False, True),
        (ran(unnamed_passes=3), "other", True, False),
    ],
)
def test_a_rerun_includes_every_package_that_may_hold_its_tests(passed, test, until_passed, expected):
    rerun = Rerun(tests=[test], alone=False, times=1, until_passed=until_passed)

    assert is_concerned(passed, rerun) == expected


def test_tests_of_one_name_stay_apart_and_any_failure_fails_the_whole():
    whole = combine(TESTS, [ran("works"), ran("", "works"), ran("works")], reused=0)

    assert (whole.status, whole.tests.passed, whole.tests.failed) == (
        "fail",
        ["works", "works (3)"],
        ["works (2)"],
    )
    assert combine(TESTS, [ran("works"), exited("unavailable")], reused=1).status == "fail"
    assert combine(TESTS, [ran("", "works"), exited("timeout")], reused=0).status == "timeout"


def test_a_rerun_in_a_workspace_goes_by_package_and_not_through_the_roots_script():
    package = ran("works").model_copy(update={"tests": SingleTests(passed=["works"], selects_by_title=True)})
    npm = TESTS.model_copy(update={"command": "npm test --workspaces"})

    assert can_run_alone(package, ["works"])
    assert not can_run_alone(combine(npm, [package], reused=0), ["works"])
