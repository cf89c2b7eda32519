"""What the checks of an implement arena showed."""

from collections.abc import Iterator

from moot.reports.document import (
    Block,
    Bullets,
    Code,
    Heading,
    Label,
    Listing,
    Mark,
    Paragraph,
    Table,
    Text,
    codes,
    joined,
)
from moot.reports.views.common import member_columns, status_mark
from moot_actors.arena.results import ArenaResult, Check, Contestant
from moot_records.wording import count

MAX_TAIL_LINES = 15
MAX_TEST_NAMES = 8
MAX_TEST_ROWS = 20

_NOT_RUN = Mark("–", "quiet")


def check_table(result: ArenaResult) -> Iterator[Block]:
    columns = [result.baseline, *(contestant.checks for contestant in result.contestants)]
    commands = {check.name: check.command for checks in columns for check in checks}
    if not commands:
        return
    headers, key = member_columns([contestant.id for contestant in result.contestants])
    by_name = [{check.name: check for check in checks} for checks in columns]
    yield Heading(2, "Checks")
    yield Table(
        ["Check", "Base", *headers],
        [row for name in commands for row in _rows(name, [checks.get(name) for checks in by_name])],
    )
    yield Paragraph(key, "quiet")
    yield Bullets(
        [[Code(name), " runs ", Code(command)] for name, command in commands.items() if name != command]
    )
    for check in result.baseline:
        yield from check_findings(check, " on the base")


def _rows(name: str, checks: list[Check | None]) -> Iterator[list[Text]]:
    """Yield a check's row, and one for each test of the base that fails there or on some patch."""
    base = checks[0]
    yield [Code(name), *map(_cell, checks)]
    failing = base.failed if base else []
    changed = (test for check in checks[1:] if check for test in check.broke)
    for test in list(dict.fromkeys([*changed, *failing]))[:MAX_TEST_ROWS]:
        yield [["↳ ", Code(test)], *(_test_cell(test, check, test in failing) for check in checks)]


def _test_cell(test: str, check: Check | None, fails_on_base: bool) -> Mark:
    if check is None or not check.tests_run:
        return _NOT_RUN
    if test in check.failed or test in check.broke:
        return status_mark("fail")
    return status_mark("pass") if test in check.fixed or not fails_on_base else _NOT_RUN


def _cell(check: Check | None) -> Text:
    if check is None:
        return _NOT_RUN
    tests = None if check.tests_run is None else count(check.tests_run, "test")
    if check.failed and check.tests_run:
        tests = f"{len(check.failed)} of {check.tests_run} failed"
    remarks = joined([tests, None if check.counted else "not counted"])
    return [status_mark(check.status), [" (", remarks, ")"] if remarks else ""]


def check_findings(check: Check, where: str = "") -> Iterator[Block]:
    """The tests that changed state and the tail of a failure. A plain pass has nothing to add."""
    still_failing = [test for test in check.failed if test not in check.broke and test not in check.flaky]
    lists = {
        "Fixed": check.fixed,
        "Broke": check.broke,
        "Failing": still_failing,
        "Flaky, not counted": check.flaky,
    }
    tests: list[Text] = [[f"{name}: ", _some(names)] for name, names in lists.items() if names]
    is_left_out = check.status == "unavailable" and not check.counted  # A note says why.
    if is_left_out or (check.status == "pass" and not tests):
        return
    outcome = joined([status_mark(check.status), None if tests else check.detail], " · ")
    yield Paragraph([Label("Check"), " ", Code(check.name), f"{where}: ", outcome])
    yield Bullets(tests)
    if check.status != "pass" and check.output_tail.strip():
        lines = check.output_tail.rstrip().split("\n")
        yield Listing("\n".join(["…", *lines[-MAX_TAIL_LINES:]] if len(lines) > MAX_TAIL_LINES else lines))


def _some(names: list[str]) -> Text:
    more = len(names) - MAX_TEST_NAMES
    return [codes(names[:MAX_TEST_NAMES]), f" and {more:,} more" if more > 0 else ""]


def cross_test_grid(contestants: list[Contestant]) -> Iterator[Block]:
    authors = list(dict.fromkeys(test.author for entry in contestants for test in entry.cross_tests))
    if not authors:
        return
    headers, key = member_columns([contestant.id for contestant in contestants])
    yield Heading(2, "Cross-tests")
    yield Table(
        ["New tests by", *headers],
        [[Code(author), *(_cross_cell(author, entry) for entry in contestants)] for author in authors],
    )
    meaning = "Each row is one author's new tests, run on the other passing patches. "
    yield Paragraph([meaning, key], "quiet")


def _cross_cell(author: str, contestant: Contestant) -> Mark:
    if author == contestant.id:
        return Mark("own", "quiet")
    outcomes = (test.passed and not test.broke for test in contestant.cross_tests if test.author == author)
    return next((status_mark("pass" if passed else "fail") for passed in outcomes), _NOT_RUN)
