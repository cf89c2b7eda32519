"""Three-member councils while 30% of requests fail, and what racing costs while none does."""

import time
from collections import Counter
from dataclasses import dataclass, field

import trio

import moot
from benchmarks.harness import CONTEXT, Project, Table, against, http_providers, project
from benchmarks.provider import MODELS, Behaviour, question, serving

COUNCILS = 1_000
AT_ONCE = 100
DEADLINE_S = 10
STALL_MS = 2_000
LATENESS_S = 0.25
"""For closing the connection and storing the outcome, which come before a call's last event."""

_CASES: dict[str, Behaviour] = {"Stall after output began": "faulty", "Stall with no output": "faulty-silent"}


@dataclass
class _Tally:
    finished: int = 0
    all_three: int = 0
    council_seconds: list[float] = field(default_factory=list)
    call_seconds: list[float] = field(default_factory=list)

    async def convene(self, runtime: moot.Runtime, number: int) -> None:
        # Timed from outside, so that no figure rests on Moot's own clocks.
        times: dict[tuple[str, str], list[float]] = {}

        def on_event(event: moot.Event) -> None:
            if isinstance(event, moot.MemberChanged):
                times.setdefault((event.member, event.phase), []).append(time.monotonic())

        began = time.monotonic()
        result = await runtime.council(question(number), context=CONTEXT, on_event=on_event)
        self.council_seconds.append(time.monotonic() - began)
        self.call_seconds += [moments[-1] - moments[0] for moments in times.values()]
        self.finished += result.status == "ok"
        self.all_three += Counter(member.status for member in result.members)["ok"] == 3


async def _convene_all(within: Project) -> _Tally:
    tally, numbers = _Tally(), iter(range(COUNCILS))

    async def one_after_another() -> None:
        for number in numbers:
            await tally.convene(runtime, number)

    async with (
        moot.open_runtime(project=within.folder, environ=within.environ, approve=moot.approve_all) as runtime,
        trio.open_nursery() as nursery,
    ):
        for _ in range(AT_ONCE):
            nursery.start_soon(one_after_another)
    return tally


def _run(behaviour: Behaviour) -> tuple[_Tally, Counter[str]]:
    with serving(behaviour) as provider:
        # With a slot for every call and its hedged request, no member's deadline is ever paused.
        providers = http_providers(provider.url, maxConcurrent=2 * AT_ONCE)
        with project(providers, council={"timeoutMs": DEADLINE_S * 1000}, stallTimeoutMs=STALL_MS) as within:
            tally = trio.run(_convene_all, within)
    return tally, provider.served


def _column(behaviour: Behaviour) -> list[str]:
    tally, served = _run(behaviour)
    finished, all_three = tally.finished / COUNCILS, tally.all_three / COUNCILS
    late = sum(seconds > DEADLINE_S + LATENESS_S for seconds in tally.call_seconds)
    seconds, requests = sorted(tally.council_seconds), served.total()
    return [
        against(f"{finished:.1%}", finished >= 0.999),
        against(f"{all_three:.1%}", all_three >= 0.98),
        against(str(late), not late),
        f"{max(tally.call_seconds):.2f} s",
        f"{seconds[COUNCILS // 2]:.1f} s, {seconds[-1]:.1f} s",
        f"{requests:,} ({1 - served['answer'] / requests:.1%})",
    ]


def measure() -> Table:
    names = [
        "Finished with a quorum",
        "Heard all three members",
        f"Calls reported over {LATENESS_S} s after their deadline",
        "Longest call",
        "Median and longest council",
        "Requests (failed)",
    ]
    targets = ["99.9%", "98%", "0", "", "", ""]
    columns = [_column(case) for case in _CASES.values()]
    return Table(["", "Target", *_CASES], list(zip(names, targets, *columns, strict=True)))


def measure_racing() -> Table:
    tally, served = _run("long-tail")
    needed = COUNCILS * (len(MODELS) + 1)
    extra = served.total() / needed - 1
    row = [f"{needed:,}", f"{served.total():,}", against(f"{extra:.1%}", extra < 0.03), "3%"]
    return Table(
        ["Calls needed", "Requests", "Extra", "Target", "Heard all three"],
        [[*row, f"{tally.all_three / COUNCILS:.1%}"]],
    )
