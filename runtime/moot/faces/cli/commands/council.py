from typing import Any, cast

import click

from moot.errors import UsageError
from moot.faces.cli.output import FELL_SHORT, FINDING_REACHED
from moot.faces.cli.session import Session, starter
from moot.faces.options import council_options, format_option
from moot.reports.render import Format
from moot.reports.text import one_line
from moot.requests import CouncilRequest
from moot_actors.council.results import CouncilResult
from moot_actors.verdict.gate import FailOn, apply_gate


@click.command("council")
@click.argument("question")
@click.option(
    "--fail-on", metavar="TIER[:SEVERITY]", help="Exit 4 if a finding reaches this, such as majority:high."
)
@council_options
@format_option("html", "sarif", "github")
@click.pass_context
def command(ctx: click.Context, /, fail_on: str | None, format: Format, **options: Any) -> None:
    """Have several models review QUESTION, and show where they agree.

    Members see only the question and the evidence that you name:

    \b
      moot council "Is this safe to merge?" --diff main
    """
    try:
        bar = None if fail_on is None else FailOn.parse(fail_on)
    except ValueError as error:
        raise UsageError(str(error)) from None
    session = Session.taken_from(options)
    result = cast(CouncilResult, session.conduct(starter(CouncilRequest, options), format))
    if bar and result.status == "ok" and not result.dry_run:
        verdict = apply_gate(result, bar)
        click.echo(one_line(verdict.reason), err=True)
        ctx.exit({"reached": FINDING_REACHED, "cannot_tell": FELL_SHORT, "passed": 0}[verdict.outcome])
    ctx.exit(session.exit_code(result))
