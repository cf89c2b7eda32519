"""What has been heard of one contestant, round by round."""

from dataclasses import dataclass, field

from moot_actors.arena.implement.jobs import Work
from moot_actors.arena.implement.verification.cross_tests import AuthoredTests
from moot_actors.arena.implement.verification.verdict import Verdict, forfeit
from moot_actors.arena.results import CrossTest


@dataclass
class Submission:
    """What a contestant handed in at the end of one round."""

    round: int
    work: Work
    verified: Verdict | None = None
    tests: AuthoredTests | None = None
    cross_tests: list[CrossTest] = field(default_factory=list)
    bars: list[str] = field(default_factory=list)
    """Why it could not win although it passed. This is set when a later round begins."""

    @property
    def verdict(self) -> Verdict:
        return (
            forfeit(self.work) or self.verified or Verdict("unknown", ["the run ended before its checks did"])
        )


@dataclass
class Entrant:
    id: str
    submissions: list[Submission]

    @property
    def latest(self) -> Submission:
        return self.submissions[-1]

    @property
    def standing(self) -> Submission:
        """Return the one that is ranked. A repair that did not finish takes nothing away."""

        def usable(each: Submission) -> tuple[bool, bool, int]:
            return forfeit(each.work) is None, bool(each.work.patch and each.work.patch.files), each.round

        return max(self.submissions, key=usable)
