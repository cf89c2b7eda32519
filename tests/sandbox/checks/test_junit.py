"""JUnit reports, as a check writes them to files or to Moot's pipe."""

import pytest

from moot_sandbox.check_records import TimeLimit
from moot_sandbox.checks.detection import given_checks
from moot_sandbox.checks.junit import read_report_stream
from moot_sandbox.checks.running import run_check
from support.repos import write
from support.sandboxes import make_sandbox


def report(owner, printed=""):
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuite><testcase classname="{owner}" name="good">'
        f"<system-out>{printed}</system-out></testcase>"
        f'<testcase classname="{owner}" name="bad"><failure/></testcase></testsuite>\n'
    )


async def check_that_writes(folder, reports, then="true"):
    sandbox = await make_sandbox("none", folder)
    write(sandbox.cwd, {f"{name}.in": text for name, text in reports.items()})
    command = f"for name in *.in; do cp $name $name.xml; done; {then}"
    return await run_check(given_checks([command])[0], sandbox, TimeLimit(total_ms=60_000))


PRINTED = ['<![CDATA[é <?xml version="1.0"?><a/>]]>', "<![CDATA[<!DOCTYPE html>]]>", "\x1b[31m &#27; &#x0;"]


@pytest.mark.parametrize("printed", PRINTED)
async def test_what_a_test_printed_does_not_hide_its_report(tmp_path, printed):
    reports = {"a": report("A", printed), "b": report("B")}

    from_files = (await check_that_writes(tmp_path, reports)).tests
    from_pipe = read_report_stream("".join(reports.values()), "/work")

    assert (from_files.passed, from_files.failed) == (["A::good", "B::good"], ["A::bad", "B::bad"])
    assert [(each.failed, each.damaged_reports) for each in from_pipe] == [(["A::bad"], 0), (["B::bad"], 0)]


async def test_a_long_header_or_a_huge_neighbour_does_not_hide_a_report(tmp_path):
    header = f"\ufeff\n<!-- {'licence ' * 500} -->\n<!DOCTYPE testsuite>"
    reports = {"a": report("A", "x" * (33 << 20)), "b": header + report("B").partition("\n")[2]}

    assert (await check_that_writes(tmp_path, reports)).tests.failed == ["A::bad", "B::bad"]


def test_a_damaged_report_keeps_what_came_before_the_damage_and_says_so():
    cut, whole = read_report_stream(report("A").partition("<failure")[0] + report("B"), "/work")

    assert (cut.passed, cut.damaged_reports, whole.failed) == (["A::good"], 1, ["B::bad"])


def test_entities_and_other_xml_are_not_read():
    entities = '<!DOCTYPE a [<!ENTITY x "y">]><testsuite><testcase name="&x;"/></testsuite>'

    assert read_report_stream(f'{entities}<?xml version="1.0"?><project><a/></project>', "/work") == []


def test_a_status_attribute_counts_and_tests_of_one_file_stay_apart():
    statuses = {"a": "run", "b": "notrun", "c": "disabled", "d": "fail"}
    cases = "".join(f'<testcase file="/work/t.c" name="{n}" status="{s}"/>' for n, s in statuses.items())

    (tests,) = read_report_stream(f"<testsuite>{cases}</testsuite>", "/work")

    assert (tests.passed, tests.skipped, tests.failed) == (["t.c::a"], ["t.c::b", "t.c::c"], ["t.c::d"])
    assert tests.executed == 2
