"""A council's findings as SARIF 2.1.0, within what GitHub code scanning accepts."""

from pathlib import PurePosixPath
from urllib.parse import quote

from moot.evidence.notebooks import is_notebook
from moot.reports.document import Text, plain
from moot.reports.views.common import withheld_lines
from moot.reports.views.council import coverage_caveat, shortfalls, unread_caveat
from moot.reports.views.findings import DISPUTED, NO_SUCH_PLACE, UNGROUNDED, support
from moot_actors.council.locations import parse_location
from moot_actors.council.results import CouncilResult, Finding, Severity

# Code scanning rejects a whole upload if one result has no file.
NO_FILE = "no-file"

_LEVELS: dict[Severity, str] = {"high": "error", "medium": "warning", "low": "note"}

Json = dict[str, object]

# Code scanning takes a result under another rule for a new alert, so the rule must not depend on the vote.
_RULE: Json = {
    "id": "moot/finding",
    "name": "ReviewFinding",
    "shortDescription": {"text": "Finding of a review by a council of models"},
    "fullDescription": {
        "text": "The message says how many members raised it, and what the fact check found."
    },
    "help": {"text": "Check the finding against the code. Agreement among models is evidence, not proof."},
}


def to_sarif(result: CouncilResult) -> Json:
    succeeded = result.status == "ok" and not result.dry_run
    errors = filter(None, [unread_caveat(result) if succeeded else result.message])
    warnings = filter(
        None, [coverage_caveat(result), *shortfalls(result), *withheld_lines(result), *result.notes]
    )
    notifications = [{"level": "error", "message": _message(error)} for error in errors]
    notifications += [{"level": "warning", "message": _message(warning)} for warning in warnings]
    run = {
        "tool": {"driver": {"name": "Moot", "rules": [_RULE]}},
        "invocations": [{"executionSuccessful": succeeded, "toolExecutionNotifications": notifications}],
        "results": [
            _result(finding, result) for finding in result.findings if finding.stands or finding.is_disputed
        ],
        "properties": {"runId": result.run_id, "status": result.status},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(finding: Finding, result: CouncilResult) -> Json:
    location = _location(finding)
    lines = [
        finding.summary,
        f"Fix: {finding.suggested_fix}" if finding.suggested_fix else "",
        f"Location: {finding.location}"
        if finding.location and not (location or finding.location_missing)
        else "",
        NO_SUCH_PLACE if finding.location_missing else "",
        f"Fact check: {check.status}. {check.reason}" if (check := finding.fact_check) else "",
        UNGROUNDED if finding.ungrounded else "",
        DISPUTED if finding.is_disputed else "",
        f"Found by the {finding.found_by} pass."
        if finding.found_by
        else f"Support {support(finding, result)} ({finding.tier}): {', '.join(finding.members)}",
    ]
    # GitHub matches alerts on `primaryLocationLineHash` alone. Left to itself, it hashes the lines from the
    # finding on, which change with every edit nearby and are the same for two findings on one line.
    fingerprints = {"moot/v1": finding.fingerprint, "primaryLocationLineHash": f"{finding.fingerprint}:1"}
    return {
        "ruleId": _RULE["id"],
        "level": _LEVELS[finding.severity],
        "message": _message(*filter(None, lines)),
        "locations": [{"physicalLocation": location or _physical_location(NO_FILE, 1, 1)}],
        **({"partialFingerprints": fingerprints} if finding.fingerprint else {}),
        "properties": finding.model_dump(
            include={"id", "tier", "severity", "category", "support", "attempted", "members", "ungrounded"}
        ),
    }


def _message(*lines: Text) -> Json:
    text = "\n".join(map(plain, lines))
    # In SARIF's plain text, `{0}` is a placeholder and `[words](target)` is a link.
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _location(finding: Finding) -> Json | None:
    """The first wording's place that is a file inside the repository."""
    if found := finding.place:
        if is_notebook(found.path):  # Its line numbers count the cells' lines, not the file's.
            return _physical_location(quote(found.path), 1, 1)
        return _physical_location(quote(found.path), found.first or 1, found.last or 1)
    if finding.fingerprint:  # Its location was looked up, and not found.
        return None
    for text in [finding.location, *(source.location for source in finding.sources)]:
        place = parse_location(text)
        path = PurePosixPath(place.path or "")
        if path.parts and not path.is_absolute() and ".." not in path.parts:
            first, last = place.lines or (1, 1)
            return _physical_location(quote(str(path)), max(1, first), max(1, last))
    return None


def _physical_location(uri: str, first: int, last: int) -> Json:
    return {"artifactLocation": {"uri": uri}, "region": {"startLine": first, "endLine": last}}
