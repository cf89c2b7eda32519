import json
from collections import defaultdict

import trio

from moot.state.folder import open_state
from moot.state.ledger import LEDGER_NAME, MAX_BYTES, read_ledger
from moot_actors.calls.model import ModelError
from support.metering import call, costing, dear_member, metered_run
from support.models import FakeModel, hang, make_member
from support.state import ledger_line, no_file_may_grow_past, outputs, processes


async def write(folder, *lines):
    async with open_state(folder) as state:
        for line in lines:
            state.ledger.add(line)


async def test_each_generation_gets_a_line_that_holds_nothing_of_what_was_said(tmp_path):
    error = ModelError("unavailable", "a secret error body")
    async with open_state(tmp_path) as state:
        run = metered_run(state=state)
        await call(run, dear_member(FakeModel("p/retried", error, costing("0.1"))))
        await call(run, make_member(FakeModel("p/unpriced", "a secret answer")))
        await call(run, make_member(FakeModel("p/slow", hang), local=True), timeout=0.2)
        with trio.CancelScope() as scope:

            async def cancels(request, on_output):
                scope.cancel()
                await trio.sleep_forever()

            await call(run, make_member(FakeModel("p/cancelled", cancels)))

    lines = [json.loads(line) for line in (tmp_path / LEDGER_NAME).read_text().splitlines()]
    assert [(line["member"], line["outcome"], line["outputTokens"], line["costUsd"]) for line in lines] == [
        ("p/retried", "unavailable", None, 0),
        ("p/retried", "ok", 250, 0.1),
        ("p/unpriced", "ok", None, None),
        ("p/slow", "timeout", None, None),
        ("p/cancelled", "cancelled", None, None),
    ]
    assert " ".join(lines[0]) == (
        "version time runId tool member phase round outcome durationMs firstOutputMs timeoutMs inputTokens "
        "outputTokens costUsd promptSha256"
    )
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())


def test_eight_processes_writing_across_the_cap_leave_only_the_newest_whole_lines(tmp_path):
    body = """
        for number in range(1500):
            state.ledger.add(ledger_line(run_id=sys.argv[1], round=number))
            if number % 50 == 0:
                await state.ledger.flush()
    """
    with processes(tmp_path, body, count=8, imports="from support.state import ledger_line") as children:
        outputs(children)

    content = read_ledger(tmp_path)
    assert content.unreadable == 0
    assert MAX_BYTES * 0.7 < (tmp_path / LEDGER_NAME).stat().st_size <= MAX_BYTES
    assert len(content.lines) < 8 * 1500
    numbers = defaultdict(list)
    for line in content.lines:
        numbers[line.run_id].append(line.round)
    for kept in numbers.values():
        assert kept == list(range(kept[0], 1500))


async def test_damaged_lines_are_skipped_and_a_torn_one_does_not_spoil_the_next(tmp_path):
    good = ledger_line(run_id="old").model_dump_json().encode()
    newer = good.replace(b'"version":1', b'"version":2')
    (tmp_path / LEDGER_NAME).write_bytes(
        b"\xef\xbb\xbf" + good + b"\r\n\xff\x00\n\n[]\n" + newer + b"\n" + good[:40]
    )

    await write(tmp_path, ledger_line(run_id="new"))

    content = read_ledger(tmp_path)
    assert ([line.run_id for line in content.lines], content.unreadable) == (["old", "new"], 3)


async def test_a_full_disk_leaves_no_part_of_a_line(tmp_path):
    await write(tmp_path, ledger_line())
    before = (tmp_path / LEDGER_NAME).read_bytes()

    with no_file_may_grow_past(len(before) + 50):
        await write(tmp_path, ledger_line())

    assert (tmp_path / LEDGER_NAME).read_bytes() == before


async def test_a_ledger_that_cannot_be_written_is_logged_once_and_fails_no_call(tmp_path, caplog):
    (tmp_path / LEDGER_NAME).mkdir()
    async with open_state(tmp_path) as state:
        for _ in range(3):
            assert await call(metered_run(state=state), make_member(FakeModel("p/m", "fine"))) == "ok"
            await state.ledger.flush()

    assert [LEDGER_NAME in message for message in caplog.messages] == [True]
