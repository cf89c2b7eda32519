"""Say why an arena has no winner, and what would change that."""

import re

from moot_actors.arena.implement.jobs import CheckReport
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.standings import BARS, Standings
from moot_actors.arena.implement.verification.verdict import forfeit
from moot_records.wording import listed

_DISPUTED_LINES = 6
_ALLOW_CHANGES = "use --allow-check-changes (allowCheckChanges)."


def why_no_winner(standings: Standings, judges_reason: str | None, baseline: CheckReport) -> str:
    if disputes := standings.open_disputes:
        return _describe_dispute(disputes, standings.contenders[disputes[0]])
    verdicts = {seat: standings.verdict(seat) for seat in standings.submissions}

    def those(verification: str) -> str:
        return listed([seat for seat, verdict in verdicts.items() if verdict.verification == verification])

    causes = [
        f"{listed(barred)} passed, but {'each ' * (len(barred) > 1)}{why}."
        for bar, why in BARS.items()
        if (barred := [seat for seat in standings.passing if standings.bars(seat)[:1] == [bar]])
    ]
    if standings.ruling.none_does_the_task and judges_reason:
        causes.append(f"The judge said: {judges_reason}")
    if known := listed([seat for seat, verdict in verdicts.items() if verdict.only_known_failures]):
        # Where nothing passes, or the sandbox may be to blame, that option would crown an untested patch.
        remedy = "if fixing them is not the task, use --allow-known-failures (allowKnownFailures)."
        if baseline.obstacles or not baseline.some_test_passes:
            remedy = "if fixing them is not the task, `moot check` shows why they fail."
        causes.append(f"{known} failed only tests that already fail on the base; {remedy}")
    if changed := those("changed_checks"):
        causes.append(
            f"{changed} passed only with changed checks; if changing them is the task, {_ALLOW_CHANGES}"
        )
    if unknown := [verdict for verdict in verdicts.values() if verdict.verification == "unknown"]:
        causes.append(f"{those('unknown')} could not be verified: {unknown[0].reasons[0].rstrip('.')}.")
    if all(forfeit(each.work) for each in standings.submissions.values()):
        causes.append("No contestant finished with a patch.")
    return " ".join(["No winner.", *(causes or ["No patch passed the checks."])])


def _describe_dispute(seats: list[str], patch: Patch) -> str:
    edits = re.findall(r"^([+-])(?![+-]{2} )\s*(\S.{0,120})", patch.changed_assertions, re.M)
    shown = "; ".join(f"`{sign} {text.replace('`', ' ')}`" for sign, text in edits[:_DISPUTED_LINES])
    return (
        f"No winner, because of a dispute that no judge settled: {listed(seats)} changed the code together "
        f"with an old test's expectation, in {listed(patch.changed_checks)}{f': {shown}' if shown else ''}. "
        f"If the task asks for that, `moot apply` it with --contestant {seats[0]}, or {_ALLOW_CHANGES}"
    )
