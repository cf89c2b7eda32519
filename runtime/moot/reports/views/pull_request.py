"""The morning report as a pull request's description, and the report of `moot publish`."""

import re
from collections.abc import Iterator, Sequence

from moot.reports.document import Block, Bullets, Code, Heading, Listing, Paragraph, Text
from moot.reports.markdown import to_markdown
from moot.reports.text import without_closing_keywords
from moot.reports.views.campaign import task_sections
from moot_actors.campaign.results import CampaignResult, PublishResult, TaskResult
from moot_actors.campaign.rules import tally
from moot_records.wording import count

# GitHub's limit is 65,536. The rest is for what people add.
MAX_DESCRIPTION_CHARS = 55_000

_START, _END = "<!-- moot report -->", "<!-- end of moot report -->"
_EARLIER = re.compile(rf"^{_START}\r?$.*^{_END}(?=\r?$)", re.M | re.S)


def description(campaign: CampaignResult, tasks: Sequence[TaskResult], *, other_commits: int) -> str:
    """Only the "Fixes" lines at the top close an issue."""
    fixes = [f"Fixes #{task.issue}\n" for task in tasks if task.issue and task.status == "landed"]
    blocks: list[Block] = [Paragraph(tally(tasks, campaign.branch or ""))] if len(tasks) > 1 else []
    if other_commits:
        blocks.append(
            Paragraph(f"It also has {count(other_commits, 'commit')} that this report does not cover.")
        )
    blocks += task_sections(campaign.model_copy(update={"tasks": list(map(_public, tasks))}), commands=False)
    text = "".join(fixes)
    for block in blocks:
        drawn = without_closing_keywords(to_markdown([block]))
        if len(text) + len(drawn) > MAX_DESCRIPTION_CHARS:
            text += f"\nThe report is cut here. `moot show {campaign.run_id}` has the rest.\n"
            break
        text += f"\n{drawn}"
    return text.strip()


def _public(task: TaskResult) -> TaskResult:
    """Why a task failed may name the user's paths, providers and accounts."""
    return task.model_copy(update={"reason": ""}) if task.status in ("failed", "pending") else task


def with_description(body: str, report: str) -> str:
    """Return a pull request's body, with this report in place of the earlier one."""
    marked = f"{_START}\n{report}\n{_END}"
    if _EARLIER.search(body):
        return _EARLIER.sub(lambda _: marked, body)
    return f"{body}\n\n{marked}".lstrip()


def publish_report(result: PublishResult) -> Iterator[Block]:
    yield Paragraph(result.message)
    yield Bullets(result.notes)
    for pull in result.pull_requests:
        where: Text = [Code(pull.branch), " into ", Code(pull.base)]
        if result.dry_run:
            yield Heading(2, pull.title)
            yield Paragraph(where)
            yield Listing(pull.body)
        else:
            yield Paragraph(["Opened " if pull.is_new else "Updated ", Code(pull.url or ""), ": ", where])
