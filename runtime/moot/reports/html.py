"""Drawing a report as one page that needs no script and loads nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from moot.reports.document import Block, Tone, pieces, plain
from moot.reports.text import one_line, printable
from moot.reports.views.common import tone
from moot_actors.kernel.results import Span
from moot_records.wording import duration, phase_name

AXIS_STEPS = 4

_DIFF_STYLES = {"diff ": "file", "@@": "hunk", "+": "added", "-": "removed"}


@dataclass(frozen=True)
class _Bar:
    left: float
    width: float
    """Both as percentages of the whole run."""
    label: str
    tone: Tone


def to_html(blocks: Sequence[Block]) -> str:
    environment = Environment(
        loader=PackageLoader("moot.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        kind=lambda value: type(value).__name__,
        pieces=pieces,
        plain=plain,
        printable=printable,
        diff_lines=_diff_lines,
        lanes=_lanes,
        axis=_axis,
    )
    return environment.get_template("page.html").render(blocks=blocks)


def _diff_lines(diff: str) -> Iterator[tuple[str, str]]:
    """Each line with its style. Within a hunk, `---` is a removed line and not a header."""
    in_header = False
    for line in printable(diff).rstrip("\n").split("\n"):
        style = next((style for start, style in _DIFF_STYLES.items() if line.startswith(start)), "context")
        if in_header and style not in ("file", "hunk"):
            style = "header"
        in_header = style in ("file", "header")
        yield style, line


def _length_ms(spans: Sequence[Span]) -> int:
    return max(1, *(span.started_ms + span.duration_ms for span in spans))


def _axis(spans: Sequence[Span]) -> list[str]:
    return [duration(_length_ms(spans) * step / AXIS_STEPS) for step in range(AXIS_STEPS + 1)]


def _lanes(spans: Sequence[Span]) -> dict[str, list[list[_Bar]]]:
    """Each member's bars, in as many lanes as it takes for none to cover another."""
    percent = 100 / _length_ms(spans)
    lanes: dict[str, list[list[Span]]] = {}
    for span in sorted(spans, key=lambda span: span.started_ms):
        own = lanes.setdefault(one_line(span.member), [])
        free = (lane for lane in own if lane[-1].started_ms + lane[-1].duration_ms <= span.started_ms)
        if lane := next(free, None):
            lane.append(span)
        else:
            own.append([span])
    return {member: [[_bar(span, percent) for span in lane] for lane in own] for member, own in lanes.items()}


def _bar(span: Span, percent: float) -> _Bar:
    outcome = "" if span.status == "ok" else f", {span.status}"
    label = f"{phase_name(one_line(span.phase), span.round)}{outcome} · {duration(span.duration_ms)}"
    return _Bar(
        round(span.started_ms * percent, 2), round(span.duration_ms * percent, 2), label, tone(span.status)
    )
