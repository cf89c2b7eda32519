"""The steps after a council's own work that need the repository: places, earlier findings, the fact check."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from moot_actors.council.fact_check import FactChecking
from moot_actors.council.following import Followed, matches, stronger, with_dismissals, with_fingerprints
from moot_actors.council.issue_index import in_report_order, next_number
from moot_actors.council.places import PlaceFinder, with_place
from moot_actors.council.results import CouncilResult, FactCheck, FactChecker, Finding


@dataclass(kw_only=True)
class FollowUp:
    places: PlaceFinder
    checking: Callable[[CouncilResult], FactChecking | None] | None
    """Returns the checker, or None if no member can be one. It is None itself if the fact check is off."""
    earlier: Sequence[Finding] = ()
    """The findings of the review that `--since` names."""
    changed_paths: Collection[str] = ()
    """The files that have changed since that review."""
    dismissed: Sequence[Finding] = ()
    _findings: list[Finding] | None = None
    _raised_again: set[str] = field(default_factory=set)
    _lines_changed: set[str] = field(default_factory=set)
    _checks: dict[str, FactCheck] = field(default_factory=dict)
    _checker: FactChecker = field(default_factory=FactChecker)

    async def run(self, council: CouncilResult) -> None:
        raised = with_fingerprints([await self.places.located(finding) for finding in council.findings])
        self._findings = await self._with_earlier(raised)
        if self.checking is None:
            return
        self._checker = FactChecker(status="not_needed")
        if to_check := [each for each in self._findings if each.state != "dismissed"]:
            self._checker = FactChecker(status="skipped")
            if checking := self.checking(council):
                self._checker, self._checks = await checking.check(to_check)

    def added_to(self, council: CouncilResult) -> CouncilResult:
        """Return the result with what has been learned so far, so also after a cancel."""
        if self._findings is None:
            return council
        before = {each.fingerprint: each for each in self.earlier if each.is_followed}
        is_complete = council.is_complete and self._checker.status not in ("failed", "skipped")
        findings, outcomes = [], []
        for finding in self._findings:
            check = self._checks.get(finding.id)
            if finding.fingerprint in before:
                followed = Followed(
                    before=before[finding.fingerprint],
                    now=finding.model_copy(update={"fact_check": check}),
                    raised_again=finding.fingerprint in self._raised_again,
                    lines_changed=finding.fingerprint in self._lines_changed,
                    proof_changed=check is not None and check.path in self.changed_paths,
                    review_is_complete=is_complete,
                )
                outcomes.append(followed.outcome)
                if followed.outcome.status == "fixed" and not followed.raised_again:
                    continue
                check = followed.fact_check
            findings.append(finding.model_copy(update={"fact_check": check}))
        update = {"findings": in_report_order(findings), "earlier": outcomes, "fact_checker": self._checker}
        return council.model_copy(update=update)

    async def _with_earlier(self, raised: Sequence[Finding]) -> list[Finding]:
        """Return this review's findings, and after them the earlier ones that no one raised again."""
        earlier = [await self._moved(each) for each in self.earlier if each.is_followed]
        repeated = matches(raised, earlier)
        self._raised_again = {old.fingerprint for old in repeated.values()}
        findings = []
        for finding in raised:
            if old := repeated.get(finding.id):
                is_same_code = old.fingerprint not in self._lines_changed and old.state != "dismissed"
                kept = stronger(finding, old) if is_same_code else finding
                finding = _reopened(kept, finding.id, old.fingerprint, finding.part)
            findings.append(finding)
        not_raised = [old for old in earlier if old.fingerprint not in self._raised_again]
        carried = [
            _reopened(old, f"I{number}", old.fingerprint, None)
            for number, old in enumerate(not_raised, next_number(raised))
        ]
        return [*with_dismissals(findings, self.dismissed), *with_dismissals(carried, self.dismissed)]

    async def _moved(self, finding: Finding) -> Finding:
        """Return an earlier finding at the lines where its code is now."""
        if finding.place is None:
            return finding
        if place := await self.places.followed(finding.place):
            return with_place(finding, place)
        self._lines_changed.add(finding.fingerprint)
        return finding.model_copy(update={"place": finding.place.model_copy(update={"in_diff": False})})


def _reopened(finding: Finding, id: str, fingerprint: str, part: int | None) -> Finding:
    update = {"id": id, "fingerprint": fingerprint, "part": part, "state": "open", "fact_check": None}
    return finding.model_copy(update=update)
