"""The report of an implement arena."""

import shlex
from collections.abc import Iterator

from moot.reports.document import (
    Block,
    Bullets,
    Card,
    Code,
    Exhibit,
    Folded,
    Heading,
    Label,
    Listing,
    Paragraph,
    SideBySide,
    Table,
    Text,
    codes,
    joined,
    passage,
)
from moot.reports.views.arena_verdict import (
    arena_opening,
    evidence_mark,
    left_for_the_user,
    patch_size,
    place,
    why_it_won,
    winner_of,
)
from moot.reports.views.checks import check_findings, check_table, cross_test_grid
from moot.reports.views.common import closing, status_mark
from moot.reports.views.rulings import changed_assertions, examination_section, judges_section, repair_rounds
from moot_actors.agent.assignment import TranscriptEntry
from moot_actors.arena.results import ArenaResult, Contestant
from moot_actors.kernel.results import IsolationReport
from moot_records.wording import count, duration

_SPEAKERS = {"user": "Task", "assistant": "Agent", "call": "Call", "result": "Result"}


def implement_report(result: ArenaResult) -> Iterator[Block]:
    yield from arena_opening("Implement arena", result, list(_verdict(result)))
    yield from check_table(result)
    yield from cross_test_grid(result.contestants)
    yield from judges_section(result)
    if result.contestants:
        yield from _ranking(result)
        yield Heading(2, "Contestants")
        for contestant in result.contestants:
            yield Card(
                list(_contestant(contestant, result)), "good" if contestant.id == result.winner else "plain"
            )
        yield from _exhibits(result.contestants)
    if result.isolation:
        yield from isolation_section(result.isolation)
    if result.contestants:
        yield from _next_steps(result)
    yield from closing(result)


def _verdict(result: ArenaResult) -> Iterator[Block]:
    if winner := winner_of(result):
        applied = [Paragraph([Label("Applied:"), " ", codes(result.applied)])] if result.applied else []
        lines = [*why_it_won(winner, result), *left_for_the_user(winner)]
        yield Card(
            [*map(Paragraph, lines), *applied], "warning" if winner.decision == "needs_review" else "good"
        )
    yield from changed_assertions(result)
    if winner and winner.diff:
        yield Exhibit("", [Card([Listing(winner.diff, "diff")])])


def _ranking(result: ArenaResult) -> Iterator[Block]:
    yield Heading(2, "Ranking")
    rows: list[list[Text]] = [
        [
            str(contestant.rank),
            Code(contestant.id),
            status_mark(contestant.verification),
            status_mark(contestant.decision) if contestant.decision else "–",
            evidence_mark(contestant),
            patch_size(contestant),
            duration(contestant.duration_ms),
        ]
        for contestant in result.contestants
    ]
    yield Table(["Rank", "Contestant", "Verification", "Decision", "Evidence", "Patch", "Time"], rows)
    base: Text = ["Base commit ", Code(result.base_commit)] if result.base_commit else ""
    judge: Text = ["judged by ", Code(result.judge.member or "")] if result.judge.status == "ok" else ""
    workers = ["run on ", codes(result.workers)] if result.workers else None
    yield Paragraph(joined([base, ["strategy ", Code(result.strategy)], judge, workers], " · "), "quiet")


def _contestant(contestant: Contestant, result: ArenaResult) -> Iterator[Block]:
    yield from place(contestant, result)
    yield from passage(contestant.summary or "", [Label("In its own words:"), " "])
    if contestant.new_packages:
        yield Paragraph([Label("New packages:"), " ", codes(contestant.new_packages)])
    yield from examination_section(contestant)
    for check in contestant.checks:
        yield from check_findings(check)
    yield from repair_rounds(contestant)
    where = {
        "Worker": contestant.worker,
        "Worktree": contestant.worktree,
        "Branch": contestant.branch,
        "Range": contestant.commit_range,
    }
    facts: list[Text] = [[Label(f"{name}:"), " ", Code(value)] for name, value in where.items() if value]
    if facts:
        yield Paragraph(Label("Where it is"))
        yield Bullets(facts)


def _exhibits(contestants: list[Contestant]) -> Iterator[Block]:
    patches = [
        Card(
            [
                Heading(3, [f"{entry.rank}. ", Code(entry.id), " ", status_mark(entry.verification)]),
                Listing(entry.diff, "diff"),
            ]
        )
        for entry in contestants
        if entry.diff
    ]
    if patches:
        yield Exhibit("Patches", [SideBySide(patches)])
    transcripts = [
        Folded(
            [Code(entry.id), f" · {count(len(entry.transcript), 'entry', 'entries')}"],
            [block for step in entry.transcript for block in transcript_step(step)],
        )
        for entry in contestants
        if entry.transcript
    ]
    if transcripts:
        yield Exhibit("Transcripts", transcripts)


def transcript_step(entry: TranscriptEntry) -> list[Block]:
    return [
        Paragraph([Label(_SPEAKERS[entry.role]), " ", Code(entry.tool or "")], "quiet"),
        Listing(entry.text),
    ]


def isolation_section(isolation: IsolationReport) -> Iterator[Block]:
    network = "on" if isolation.network else "off"
    yield Heading(2, "Isolation")
    yield Paragraph(
        [
            [
                "Mechanism ",
                Code(isolation.mechanism),
                ", mode ",
                Code(isolation.mode),
                f", network {network}.",
            ],
            " What it does not protect:" if isolation.unprotected else "",
        ]
    )
    yield Bullets(isolation.unprotected)


def _next_steps(result: ArenaResult) -> Iterator[Block]:
    patched = [entry for entry in result.contestants if entry.commit_range and entry.changed_files]
    steps = [
        (f"read the patch ranked {entry.rank}", ["git", "diff", entry.commit_range or ""])
        for entry in patched
    ]
    steps.append(("see patches and transcripts", ["moot", "show", result.run_id, "--format", "html"]))
    if result.winner and result.winner not in result.applied:
        steps.append(("bring the winner into this checkout", ["moot", "apply", result.run_id]))
    elif patched and not result.applied:
        apply = ["moot", "apply", result.run_id, "--contestant", patched[0].id]
        steps.append(("bring in the first patch although it did not win", apply))
    steps.append(("free the worktrees; the branches stay", ["moot", "clean"]))
    yield Heading(2, "Next steps")
    yield Paragraph(["Applied: ", codes(result.applied), "."] if result.applied else "Nothing was merged.")
    commands = "\n".join(f"# {purpose.capitalize()}\n{shlex.join(command)}" for purpose, command in steps)
    yield Listing(commands, "sh", is_advice=True)
