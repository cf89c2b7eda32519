"""What follows a council's own work where the evidence is the repository's: places, facts, and follow-up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from moot_actors.council.fact_check import FactChecking
from moot_actors.council.following import matches, outcome_of, with_dismissals, with_fingerprints
from moot_actors.council.issue_index import in_report_order
from moot_actors.council.places import PlaceFinder, with_place
from moot_actors.council.results import CouncilResult, FactCheck, FactChecker, Finding


@dataclass(kw_only=True)
class FollowUp:
    """A follow-up takes a council's findings through the steps that need the tree."""

    places: PlaceFinder
    checking: Callable[[CouncilResult], FactChecking | None] | None
    """It gives the checker, or None if no member can be one. It is None itself if the fact check is off."""
    earlier: Sequence[Finding] = ()
    dismissed: Sequence[Finding] = ()
    _findings: list[Finding] | None = None
    _carried: list[Finding] = field(default_factory=list)
    _changed: set[str] = field(default_factory=set)
    _checks: dict[str, FactCheck] = field(default_factory=dict)
    _checker: FactChecker = field(default_factory=FactChecker)

    async def run(self, council: CouncilResult) -> None:
        findings = with_fingerprints([await self.places.located(finding) for finding in council.findings])
        earlier = [
            await self._followed(each) for each in self.earlier if each.stands or each.state == "dismissed"
        ]
        repeated = matches(findings, earlier)
        findings = [
            each.model_copy(update={"state": "open", "fingerprint": old.fingerprint})
            if (old := repeated.get(each.id))
            else each
            for each in findings
        ]
        first = 1 + max((int(each.id[1:].partition(".")[0]) for each in findings), default=0)
        again = {each.fingerprint for each in findings}
        carried = [
            each.model_copy(update={"id": f"I{number}", "state": "open", "fact_check": None, "part": None})
            for number, each in enumerate((each for each in earlier if each.fingerprint not in again), first)
        ]
        self._findings, self._carried = (
            with_dismissals(each, self.dismissed) for each in (findings, carried)
        )
        if self.checking is None:
            return
        self._checker = FactChecker(status="not_needed")
        if standing := [each for each in (*self._findings, *self._carried) if each.stands]:
            self._checker = FactChecker(status="skipped")
            if checking := self.checking(council):
                self._checker, self._checks = await checking.check(standing)

    def added_to(self, council: CouncilResult) -> CouncilResult:
        """Return the result with what has been learnt so far."""
        if self._findings is None:
            return council
        known = {each.fingerprint: each for each in self.earlier}
        fates = {
            each.id: outcome_of(
                each,
                raised_again=is_new,
                lines_changed=each.fingerprint in self._changed,
                checks=self._checks,
            )
            for is_new, findings in ((True, self._findings), (False, self._carried))
            for each in findings
            if each.fingerprint in known
        }
        # A finding that was confirmed stays so while its lines are as they were.
        before = {
            each.id: known[each.fingerprint].fact_check
            for each in self._carried
            if each.fingerprint in known and known[each.fingerprint].is_confirmed
        }
        findings = [
            *self._findings,
            *(each for each in self._carried if each.id not in fates or fates[each.id].status != "fixed"),
        ]
        checked = [
            each.model_copy(update={"fact_check": _settled(self._checks.get(each.id), before.get(each.id))})
            for each in findings
        ]
        update = {
            "findings": in_report_order(checked),
            "earlier": list(fates.values()),
            "fact_checker": self._checker,
        }
        return council.model_copy(update=update)

    async def _followed(self, finding: Finding) -> Finding:
        if finding.place is None:
            return finding
        if place := await self.places.followed(finding.place):
            return with_place(finding, place)
        self._changed.add(finding.fingerprint)
        return finding.model_copy(update={"place": finding.place.model_copy(update={"in_diff": False})})


def _settled(now: FactCheck | None, before: FactCheck | None) -> FactCheck | None:
    return now if now and (now.status != "unclear" or not before) else before
