"""A council's result as the body of GitHub's request to create a review of a pull request."""

from collections.abc import Iterable

from moot.reports.document import Block, Paragraph
from moot.reports.markdown import to_markdown
from moot.reports.views.common import closing, opening
from moot.reports.views.council import caveat_of, shortfalls
from moot.reports.views.findings import by_weight, earlier_findings, finding_blocks
from moot_actors.council.results import CouncilResult, Finding
from moot_records.wording import count

# GitHub refuses a body of more than 65,536 characters.
MOST_CHARACTERS = 65_000


def to_github_review(result: CouncilResult) -> dict[str, object]:
    """A new finding on lines of the diff is a comment there, since GitHub refuses one on any other line."""
    standing = by_weight(result.findings)
    inline = [each for each in standing if each.place and each.place.in_diff and each.state == "new"]
    tally = f"{count(len(standing), 'finding')}, {len(inline)} of them as comments on the diff."
    if aside := len(result.findings) - len(standing):
        tally += f" Refuted or dismissed, and not shown: {aside}."
    body = [
        *opening("Moot review", result, shortfalls(result), caveat_of(result)),
        Paragraph(tally),
        *earlier_findings(result),
        *(block for each in standing if each not in inline for block in finding_blocks(each, result)),
        *closing(result),
    ]
    return {"event": "COMMENT", "body": _text(body), "comments": [_comment(each, result) for each in inline]}


def _comment(finding: Finding, result: CouncilResult) -> dict[str, object]:
    assert finding.place
    place, without_code = finding.place, finding.model_copy(update={"place": None})
    start = {"start_line": place.first, "start_side": "RIGHT"} if place.first != place.last else {}
    body = _text(finding_blocks(without_code, result))
    return {"path": place.path, "line": place.last, "side": "RIGHT", **start, "body": body}


def _text(blocks: Iterable[Block]) -> str:
    """It is cut between blocks, so that no fence is left open."""
    kept: list[Block] = []
    size = 0
    for block in blocks:
        if (size := size + len(to_markdown([block])) + 1) > MOST_CHARACTERS:
            kept.append(Paragraph("The rest is left out. `moot show` has all of it.", "quiet"))
            break
        kept.append(block)
    return to_markdown(kept)
