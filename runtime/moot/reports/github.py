"""A council's result as the body of GitHub's request to create a review of a pull request."""

from collections.abc import Iterable, Iterator

from moot.reports.document import Block, Code, Label, Paragraph
from moot.reports.markdown import to_markdown
from moot.reports.views.common import closing, opening
from moot.reports.views.council import caveat_of, shortfalls
from moot.reports.views.findings import DISPUTED, by_weight, earlier_findings, finding_blocks
from moot_actors.council.results import CouncilResult, Finding
from moot_records.wording import count

# GitHub refuses a body of more than 65,536 characters. The review action needs half of one for its record.
MAX_CHARACTERS = 30_000


def to_github_review(result: CouncilResult) -> dict[str, object]:
    """A new finding on lines of the diff is a comment there, since GitHub refuses one on any other line."""
    listed = by_weight(result.findings)
    inline = [each for each in listed if each.place and each.place.in_diff and each.state == "new"]
    tally = f"{count(len(listed), 'finding')}, {len(inline)} of them as new comments on the diff."
    if aside := len(result.findings) - len(listed):
        tally += f" Cleared by the fact check, unconfirmed or dismissed, and not shown: {aside}."
    body = [
        *opening("Moot review", result, shortfalls(result), caveat_of(result)),
        Paragraph(tally),
        *(block for each in listed if each not in inline for block in _blocks(each, result)),
        *earlier_findings(result),
        *closing(result),
    ]
    # Without the commit, GitHub would read the line numbers against whatever has been pushed since.
    commit = {"commit_id": result.reviewed.head} if result.reviewed and result.reviewed.head else {}
    comments = [_comment(each, result) for each in inline]
    return {**commit, "event": "COMMENT", "body": _text(body), "comments": comments}


def _comment(finding: Finding, result: CouncilResult) -> dict[str, object]:
    assert finding.place
    place, without_code = finding.place, finding.model_copy(update={"place": None})
    start = {"start_line": place.first, "start_side": "RIGHT"} if place.first != place.last else {}
    # The hidden mark lets a later review find the finding's thread.
    body = f"<!-- moot-finding:{finding.fingerprint} -->\n{_text(_blocks(without_code, result))}"
    return {"path": place.path, "line": place.last, "side": "RIGHT", **start, "body": body}


def _blocks(finding: Finding, result: CouncilResult) -> Iterator[Block]:
    yield from finding_blocks(finding, result)
    if finding.is_disputed:
        yield Paragraph([Label("Disputed:"), " ", DISPUTED], "warning")
    if finding.fingerprint:
        yield Paragraph(["Fingerprint: ", Code(finding.fingerprint)], "quiet")


def _text(blocks: Iterable[Block]) -> str:
    """It is cut between blocks, so that no fence is left open."""
    kept: list[Block] = []
    size = 0
    for block in blocks:
        if (size := size + len(to_markdown([block])) + 1) > MAX_CHARACTERS:
            kept.append(Paragraph("The rest is left out. The full report has all of it.", "quiet"))
            break
        kept.append(block)
    return to_markdown(kept)
