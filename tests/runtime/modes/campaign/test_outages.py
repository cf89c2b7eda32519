"""A campaign outlasts outages, limits, a closed terminal and a suspension."""

import json
import os
import pty
import signal
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
import trio

import moot
from moot.modes.campaign import coordinator, waiting
from moot.modes.campaign.waiting import GaveUp, Wait
from moot.requests.campaign import moment_of
from moot.scripted import Hang, Reset, Status
from moot_actors.calls import attempts
from moot_actors.kernel.results import Outage
from support.campaigns import CHECK, adding, statuses, subjects
from support.product import MOOT, moot_json
from support.repos import read_blob
from support.serving import PATIENCE

FIVE_HOURS = Status(429, "Slow down", headers={"retry-after": "18000"})


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(attempts, "MAX_CAMPAIGN_RETRY_S", 0.01)
    monkeypatch.setattr(waiting, "FIRST_BACKOFF_SECONDS", 0.05)


class Trouble:
    """Fails the requests that `hits` picks, until the campaign has begun to wait `waits` times."""

    def __init__(self, scene, hits, failure, waits=1):
        self.crew, self.hits, self.failure, self.waits, self.seen = scene.crew, hits, failure, waits, []
        scene.server.script = self

    def __call__(self, request):
        return self.failure if len(self.seen) < self.waits and self.hits(request) else self.crew(request)

    def on_event(self, event):
        if event.type == "task_changed" and event.state == "waiting":
            self.seen.append(event.detail)


def is_midway(request):
    return "bash" in request.tools and request.messages[-1].role == "tool"


@pytest.mark.parametrize(
    ("hits", "options", "config"),
    [
        (is_midway, {}, {}),
        (lambda request: "examination" in request.tools, {}, {}),
        (lambda request: "examination" in request.tools, {}, {"runStore": False}),
        (lambda request: request.schema_name == "review", {"review": True}, {}),
    ],
    ids=["contestants", "examiner", "examiner without a store", "reviewers"],
)
async def test_an_outage_is_waited_out_and_no_reply_is_paid_for_twice(scene, tmp_path, hits, options, config):
    scene.configure(notify=f"cat >> {tmp_path}/events", **config)
    trouble = Trouble(scene, hits, Reset(), waits=2)

    result = await scene.run(adding("a"), adaptive=False, on_event=trouble.on_event, **options)

    assert (statuses(result), len(trouble.seen)) == (["landed"], 2)
    assert "mock/" in trouble.seen[0]
    assert (scene.crew.started["Add a"], scene.crew.finished) == (2, 2)
    assert result.cost.usd == pytest.approx(result.tasks[0].cost.usd)
    assert scene.branches() == {result.branch}
    events = [json.loads(line) for line in (tmp_path / "events").read_text().splitlines()]
    assert [(each["event"], each["status"]) for each in events] == [("waiting", None), ("ended", "ok")]


async def test_a_network_that_drops_packets_is_an_outage_and_not_a_timeout(scene):
    scene.configure(arena={"enabled": True, "verify": [CHECK], "implementTimeoutMs": 4_000})
    trouble = Trouble(scene, lambda request: True, Hang())

    assert statuses(await scene.run(adding("a"), on_event=trouble.on_event)) == ["landed"]
    assert len(trouble.seen) == 1


async def test_the_others_go_on_while_one_member_is_at_its_limit(scene):
    trouble = Trouble(scene, lambda request: request.model == "a", FIVE_HOURS)

    result = await scene.run(adding("a"), adding("b"), on_event=trouble.on_event)

    assert (result.status, trouble.seen) == ("ok", [])
    assert "went on without mock/a" in "".join(result.notes)


@pytest.mark.parametrize(("judges", "status"), [([], "landed"), (["mock/b"], "held")])
async def test_a_stand_in_examiner_at_its_limit_is_replaced_and_a_judge_is_not(scene, judges, status):
    scene.configure(arena={"enabled": True, "verify": [CHECK], "judges": judges})
    Trouble(scene, lambda request: request.model == "b" and "examination" in request.tools, FIVE_HOURS)

    result = await scene.run(adding("a"), until="1h")

    asked = [request.model for request in scene.server.requests if "examination" in request.tools]
    assert (statuses(result), asked) == ([status], ["b"] if judges else ["b", "a"])


async def test_a_task_that_the_others_could_not_do_gets_its_absent_member_at_the_end(scene):
    def script(request):
        if request.model == "a" and not scene.crew.started["Add c"]:
            return Reset()
        if request.model == "b" and "Add a" in request.text and "bash" in request.tools:
            return "I changed nothing."
        return scene.crew(request)

    scene.server.script = script
    result = await scene.run(adding("a"), {"task": adding("b"), "after": 1}, adding("c"))

    assert (result.status, subjects(scene.repo, result.branch)) == ("ok", ["Add c", "Add a", "Add b"])


async def test_a_member_that_stays_down_leaves_such_a_task_for_a_resume(scene, monkeypatch):
    monkeypatch.setattr(coordinator, "MAX_WAIT_FOR_ABSENT_SECONDS", 0.5)
    lazy = lambda r: "Nothing." if r.model == "b" and "bash" in r.tools else scene.crew(r)  # noqa: E731
    scene.server.script = lambda request: Reset() if request.model == "a" else lazy(request)
    first = await scene.run(adding("a"))
    assert (statuses(first), "could not be tried by mock/a" in first.stopped) == (["failed"], True)
    scene.server.script = lazy
    assert statuses(await scene.resume()) == ["landed"]


@pytest.mark.parametrize(
    ("failure", "until", "said"),
    [
        (Status(402, "Pay up"), None, "add credit"),
        (FIVE_HOURS, "1h", "beyond --until"),
        (Status(429, "Slow down", headers={"retry-after": "90000"}), None, "beyond 12 hours"),
    ],
)
@pytest.mark.parametrize("who", ["contestants", "examiner"])
async def test_what_cannot_be_waited_out_stops_it_and_a_resume_loses_nothing(
    scene, failure, until, said, who
):
    Trouble(scene, is_midway if who == "contestants" else lambda r: "examination" in r.tools, failure)
    first = await scene.run(adding("a"), adding("b"), until=until, adaptive=False)
    assert statuses(first) == ["pending" if who == "contestants" else "held", "pending"]
    assert said in first.stopped

    scene.server.script = scene.crew
    second = await scene.resume()

    assert (second.status, scene.crew.started["Add a"], scene.crew.finished) == ("ok", 2, 4)
    assert second.cost.usd == pytest.approx(sum(task.cost.usd for task in second.tasks))


async def test_no_task_starts_after_until_and_a_later_resume_goes_on(scene):
    first = await scene.run(adding("a", "sleep 1"), adding("b"), until="1s")
    assert (statuses(first), "--until" in first.stopped) == (["landed", "pending"], True)
    assert (await scene.resume()).status == "ok"


AGENT = """
if test -e a.py; then cp a.py resumed.py; echo 'import a, resumed' >> shared.py; exit; fi
echo 'X = 1' > a.py
echo "You've hit your usage limit. Try again in 2 seconds." >&2; exit 1
"""


async def test_an_agent_program_at_its_limit_goes_on_from_its_files_after_the_reset(scene):
    config = json.loads(scene.file.read_text())
    config["provider"]["cli"] = {"kind": "command", "command": ["sh", "-c", AGENT], "models": {"x": {}}}
    config["modes"]["arena"]["judges"] = ["mock/a"]
    scene.file.write_text(json.dumps(config))
    trouble = Trouble(scene, lambda request: False, None)

    result = await scene.run("Add a", members=["cli/x"], adaptive=True, on_event=trouble.on_event)

    assert (statuses(result), read_blob(scene.repo, result.branch, "resumed.py")) == (["landed"], b"X = 1\n")
    assert ["usage limit" in each for each in trouble.seen] == [True]


async def test_a_question_is_notified_and_a_failing_command_is_only_a_note(scene, tmp_path):
    scene.configure(notify=f"cat >> {tmp_path}/events; exit 3")
    scene.server.script = lambda request: "QUESTION: Which format?"

    result = await scene.run("Export it")

    asked = json.loads((tmp_path / "events").read_text().splitlines()[0])
    assert (asked["event"], asked["task"], asked["questions"]) == ("question", "1", ["Which format?"])
    assert "The command in modes.notify exited with code 3." in result.notes


def test_it_outlives_its_terminal_and_a_suspension_longer_than_a_deadline(scene, tmp_path):
    scene.configure(arena={"enabled": True, "verify": [CHECK], "implementTimeoutMs": 6_000})
    (tmp_path / "tasks.json").write_text(json.dumps([adding("a")]))
    reached, continued = threading.Event(), threading.Event()

    async def script(request):
        if is_midway(request):
            reached.set()
            await trio.to_thread.run_sync(continued.wait, PATIENCE)
        return scene.crew(request)

    scene.server.script = script
    window, terminal = pty.openpty()
    command = [MOOT, "campaign", tmp_path / "tasks.json", "--yes", "--config", scene.file]
    with subprocess.Popen(
        command, cwd=scene.repo, stdin=terminal, stdout=terminal, stderr=terminal
    ) as process:
        os.close(terminal)
        assert reached.wait(PATIENCE)
        process.send_signal(signal.SIGSTOP)
        time.sleep(6.5)
        os.close(window)
        process.send_signal(signal.SIGHUP)
        process.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        continued.set()
        assert process.wait(PATIENCE) == 0

    _, result = moot_json("show", "last", cwd=scene.repo)
    _, arena = moot_json("show", result["tasks"][0]["runId"], cwd=scene.repo)
    assert (result["status"], [each["status"] for each in arena["contestants"]]) == ("ok", ["ok"])


NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def virtual_wait(until=None, slept=lambda: 0):
    async def announce(what, when):
        pass

    return Wait(
        until=until, announce=announce, now=lambda: NOON + timedelta(seconds=trio.current_time() + slept())
    )


def outage(kind="unavailable", hours=None):
    resets_at = NOON + timedelta(hours=hours) if hours else None
    return Outage(member="p/a", phase="implement", kind=kind, error="Down.", resets_at=resets_at)


@pytest.mark.parametrize(("until", "hours"), [(None, 12), (NOON + timedelta(hours=30), 30)])
async def test_it_backs_off_and_gives_up_at_the_bound(autojump_clock, until, hours):
    wait, tries = virtual_wait(until), []
    with pytest.raises(GaveUp, match="lasted beyond"):  # noqa: PT012
        while True:
            await wait.pause([outage()])
            tries.append(trio.current_time())
    assert tries[:3] == pytest.approx([0.05, 0.15, 0.35], abs=0.001)
    assert tries[-1] == pytest.approx(hours * 3600)


async def test_it_waits_for_the_first_reset_and_not_for_a_wrong_key(autojump_clock):
    await virtual_wait().pause([outage("no_credit", 5), outage("rate_limit", 200), outage("auth")])
    assert trio.current_time() == pytest.approx(5 * 3600)


async def test_a_reset_that_passed_while_the_machine_slept_ends_the_wait(autojump_clock):
    await virtual_wait(slept=lambda: 86_400 if trio.current_time() > 60 else 0).pause(
        [outage("no_credit", 5)]
    )
    assert trio.current_time() < 100


@pytest.mark.parametrize(
    ("until", "hours"), [("07:00", 9), ("7am", 9), ("23:30", 1.5), ("22:00", 24), ("8h", 8), ("1h 30m", 1.5)]
)
def test_until_is_a_time_of_day_or_a_span(until, hours):
    now = datetime(2030, 1, 1, 22)
    assert moment_of(until, now) - now.astimezone() == timedelta(hours=hours)


@pytest.mark.parametrize("until", ["7", "25:00", "0h", "-1h", "tomorrow"])
async def test_any_other_until_is_refused(scene, until):
    with pytest.raises(moot.UsageError, match="such as 07:00"):
        await scene.run(adding("a"), until=until)
