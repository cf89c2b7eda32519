"""The report of a single agent's run."""

from collections.abc import Iterator

from moot.reports.document import Block, Bullets, Code, Exhibit, Heading, Paragraph, passage
from moot.reports.views.common import closing, opening, status_mark
from moot.reports.views.implement_arena import isolation_section, transcript_step
from moot_actors.agent.results import AgentResult


def run_report(result: AgentResult) -> Iterator[Block]:
    yield from opening("Agent", result)
    if result.text.strip():
        yield Heading(2, "In its own words")
        yield from passage(result.text)
    if result.nested_runs:
        yield Heading(2, "What it called")
        yield Bullets(
            [
                [f"The {run.tool} ", Code(run.run_id), " (", status_mark(run.status), f"): {run.message}"]
                for run in result.nested_runs
            ]
        )
    if result.model:
        yield Heading(2, "Placement")
        yield Paragraph([f"It ran on the {result.placement} model ", Code(result.model), "."])
        yield Bullets(result.reasons)
    if result.isolation:
        yield from isolation_section(result.isolation)
    if result.transcript:
        yield Exhibit(
            "Transcript", [block for entry in result.transcript for block in transcript_step(entry)]
        )
    yield from closing(result)
