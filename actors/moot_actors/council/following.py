"""Follow findings from one review to the next: which are open, which fixed, and which the user dismissed."""

import hashlib
import re
from collections.abc import Mapping, Sequence

from moot_actors.council.grouping.across import same_issues
from moot_actors.council.locations import parse_location
from moot_actors.council.results import EarlierFinding, FactCheck, Finding, severity_rank


def with_fingerprints(findings: Sequence[Finding]) -> list[Finding]:
    """Give each a fingerprint of its file and its words. The number of its line plays no part."""
    marked, taken = [], set()
    for finding in findings:
        words = re.findall(r"\w+", re.sub(r"(?i)\blines? \d+(-\d+)?", "", finding.summary.casefold()))
        seed = ascii((parse_location(finding.location).path, words))
        while (fingerprint := hashlib.sha256(seed.encode()).hexdigest()[:16]) in taken:
            seed += "+"
        taken.add(fingerprint)
        marked.append(finding.model_copy(update={"fingerprint": fingerprint}))
    return marked


def matches(findings: Sequence[Finding], earlier: Sequence[Finding]) -> dict[str, Finding]:
    """Return, by id, the earlier finding that each of these repeats."""
    by_fingerprint = {each.fingerprint: each for each in earlier}
    found = {
        each.id: by_fingerprint.pop(each.fingerprint)
        for each in findings
        if each.fingerprint in by_fingerprint
    }
    rest = [each for each in findings if each.id not in found]
    for group in same_issues([rest, list(by_fingerprint.values())]) if by_fingerprint else ():
        if any(group[0] is each for each in rest) and not any(group[-1] is each for each in rest):
            found[group[0].id] = group[-1]
    return found


def with_dismissals(findings: Sequence[Finding], dismissed: Sequence[Finding]) -> list[Finding]:
    """Mark those that the user dismissed.

    A dismissal covers a reworded finding only on the very same lines, and never a more severe one.
    """
    repeated = matches(findings, dismissed)

    def is_dismissed(finding: Finding) -> bool:
        old = repeated.get(finding.id)
        if old is None or severity_rank(finding.severity) < severity_rank(old.severity):
            return False
        if finding.fingerprint == old.fingerprint:
            return True
        if finding.place and old.place:
            return finding.place.code.split() == old.place.code.split()
        return finding.place is None and old.place is None

    return [
        each.model_copy(update={"state": "dismissed", "fingerprint": repeated[each.id].fingerprint})
        if is_dismissed(each)
        else each
        for each in findings
    ]


def outcome_of(
    finding: Finding, *, raised_again: bool, lines_changed: bool, checks: Mapping[str, FactCheck]
) -> EarlierFinding:
    """Say what has become of an earlier finding. It is open unless something shows that it is fixed."""
    check = checks.get(finding.id)
    status, reason = "open", "Its lines have not changed."
    if finding.state == "dismissed":
        status, reason = "dismissed", "You dismissed it."
    elif check and check.status != "unclear":
        status, reason = "open" if check.status == "confirmed" else "fixed", check.reason
    elif raised_again:
        reason = "It was raised again."
    elif lines_changed:
        status, reason = (
            "fixed",
            "Its lines have changed, and no member raised it again. No fact check shows it.",
        )
    elif finding.place is None:
        reason = "It names no lines, and nothing shows that it is fixed."
    fields = {"fingerprint": finding.fingerprint, "summary": finding.summary, "location": finding.location}
    return EarlierFinding.model_validate({**fields, "status": status, "reason": reason})
