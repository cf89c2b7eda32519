"""Follow findings from one review to the next: which are open, which fixed, and which the user dismissed."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from moot_actors.council.grouping.local import same_issues
from moot_actors.council.locations import parse_location
from moot_actors.council.results import EarlierFinding, FactCheck, Finding, severity_rank, tier_rank


def with_fingerprints(findings: Sequence[Finding]) -> list[Finding]:
    """Give each a fingerprint of its file and its words. Its line number is ignored."""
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


def stronger(now: Finding, before: Finding) -> Finding:
    """Of two reports on the same code, return the new one unless it has less support or a lower severity.

    A later review reads only what is new, so fewer of its members have reason to raise an old finding again.
    """
    if severity_rank(now.severity) < severity_rank(before.severity):
        votes = before if tier_rank(before.tier) < tier_rank(now.tier) else now
        return votes.model_copy(update={"severity": now.severity, "summary": now.summary})
    has_less_support = tier_rank(now.tier) > tier_rank(before.tier) or (now.found_by and not before.found_by)
    return before if has_less_support or now.severity != before.severity else now


@dataclass(frozen=True, kw_only=True)
class Followed:
    """An earlier finding, and what a later review learned of it. It is open unless something shows a fix."""

    before: Finding
    now: Finding
    """With this review's fact check."""
    raised_again: bool
    lines_changed: bool
    proof_changed: bool
    """Whether the file that this review's fact check quotes has changed since the earlier review."""
    review_is_complete: bool
    """Whether all members answered, and the fact check ran if it is on."""

    @property
    def fact_check(self) -> FactCheck | None:
        """A confirmation holds until the code changes. Another answer on the same code does not undo it."""
        is_superseded = (
            self.now.is_confirmed or self.lines_changed or (self.now.is_cleared and self.proof_changed)
        )
        return (
            self.before.fact_check if self.before.is_confirmed and not is_superseded else self.now.fact_check
        )

    @property
    def outcome(self) -> EarlierFinding:
        status, reason = self._status()
        now = self.now
        return EarlierFinding(
            fingerprint=now.fingerprint,
            summary=now.summary,
            location=now.location,
            status=status,
            reason=reason,
        )

    def _status(self) -> tuple[Literal["fixed", "open", "dismissed"], str]:
        now, check = self.now, self.now.fact_check
        if now.state == "dismissed":
            return "dismissed", "You dismissed it."
        if check and now.is_confirmed:
            return "open", check.reason
        if check and now.is_cleared:
            if self.raised_again and now.is_disputed:
                return "open", "It was raised again, though the fact check cleared it."
            is_same_code = not (self.lines_changed or self.proof_changed)
            if is_same_code and (self.before.is_confirmed or now.is_disputed):
                return (
                    "open",
                    "The fact check cleared it, but neither its lines nor the quoted file have changed.",
                )
            return "fixed", check.reason
        if self.raised_again:
            return "open", "It was raised again."
        if self.lines_changed and check and now.is_unchecked:
            return "open", check.reason
        if self.lines_changed and not self.review_is_complete:
            return "open", "Its lines have changed, but this review is incomplete and cannot show a fix."
        if self.lines_changed:
            return (
                "fixed",
                "Its lines have changed, and no member raised it again. No fact check confirms the fix.",
            )
        if now.place is None:
            return "open", "It names no lines, and nothing shows that it is fixed."
        return "open", "Its lines have not changed."
