"""Everything that is known about one patch when it is decided."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from moot_actors.calls.replies import Lines, clipped
from moot_records import Record

MAX_COUNTEREXAMPLE_CHARS = 50_000

Verification = Literal["pass", "changed_checks", "unknown", "fail"]
Evidence = Literal["fixed", "tested", "no_regression"]


def _none_if_blank(script: Any) -> Any:
    if isinstance(script, str) and script.strip().lower() in ("", "null", "none"):
        return None
    return script


def _lowercase(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


class Requirement(Record):
    text: Annotated[str, clipped(1_000)]
    met: bool


class Examination(Record):
    """An examiner's findings on one patch."""

    requirements: Annotated[list[Requirement], BeforeValidator(lambda given: given or [])] = []
    """Everything that the task states or clearly implies, and whether the patch meets it."""
    faults: Lines = []
    """Real but smaller faults in the patch, worst first. Each says where it is and what goes wrong."""
    open_choices: Lines = []
    """What the task left open and the patch decided. Public names, formats and defaults come first."""
    summary: Annotated[str, clipped(1_000)] = ""
    """What the patch does, in one sentence."""
    reason: Annotated[str, clipped(4_000)] = ""
    """Why the ruling is what it is, in a few sentences."""
    ruling: Annotated[Literal["right", "wrong", "unsure"], BeforeValidator(_lowercase)]
    counterexample: Annotated[
        Annotated[str, Field(max_length=MAX_COUNTEREXAMPLE_CHARS)] | None, BeforeValidator(_none_if_blank)
    ] = None
    """Only if the ruling is `wrong`: a bash script that exits non-zero on the patch. Otherwise null."""
    justified_test_changes: Annotated[bool, BeforeValidator(lambda given: given or False)] = False
    """True only if the patch contradicts existing tests, and the task itself asks for that."""

    @property
    def unmet(self) -> list[str]:
        return [requirement.text for requirement in self.requirements if not requirement.met]


class Examined(Record):
    """An examiner answered."""

    kind: Literal["examined"] = "examined"
    examiner: str
    examination: Examination
    reproduced: bool = False
    """Whether the counterexample failed on the patch when Moot ran it."""
    replay_output: str = ""


class Reviewed(Record):
    """A council's review was put through the gate, and the gate could tell."""

    kind: Literal["reviewed"] = "reviewed"
    blocking: list[str] = []
    """The findings that reached the gate's bar."""


class Missing(Record):
    """An examination or a review was wanted, and there is no usable one."""

    kind: Literal["missing"] = "missing"
    why: str
    cause: Literal["outage", "spend_cap", "other"] = "other"


class Off(Record):
    """The user's settings do not ask for this step."""

    kind: Literal["off"] = "off"


class CheckEvidence(Record):
    """What the checks on a patch showed, compared with those on the base.

    `verification` overlooks the fields from `still_failing` on, which `decide` weighs.
    """

    verification: Verification
    reasons: list[str] = []
    strength: Evidence | None = None
    still_failing: list[str] = []
    """Tests that fail on the base and on the patch."""
    contradicted_tests: list[str] = []
    """Files with existing tests that the patch passes only because it changed them."""
    broken_tasks: list[str] = []
    """The ids of a campaign's earlier tasks whose acceptance tests fail on the patch."""
    unrun_tests: list[str] = []
    """The patch's new tests that were skipped or never collected."""
    not_installed: str | None = None
    """Why the patch was checked without the dependencies that it declares."""


class PatchEvidence(Record):
    base: str
    tree: str
    checks: CheckEvidence
    changes_nothing: bool = False
    """Whether it changes only comments, layout, notes, docs, tests or unused files."""
    flags: list[str] = []
    """Each says how its source seems to game the tests."""
    rival_is_disputed: bool = False
    """Whether a rival changes the code together with an existing test, and nothing says who is right."""
    fails_disputed_rivals_tests: bool = False
    """Whether it fails the new tests of a rival that only an unsettled change to the tests keeps out."""
    examination: Annotated[Examined | Missing | Off, Field(discriminator="kind")]
    review: Annotated[Reviewed | Missing | Off, Field(discriminator="kind")] = Off.model_construct()
    turned_down_by: Literal["user", "examination"] | None = None
    """Set if a campaign had this very patch before: the user removed it, or its examination or review
    rejected it."""
    settled_by: Literal["user", "branch"] | None = None
    """`user` if the user has read the patch and accepted it. `branch` if it has landed already,
    and only moves to another base. Either settles doubts, and neither excuses a failing check."""
