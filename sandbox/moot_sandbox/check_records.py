"""Records of a check and its outcome. Results hold these, so they import no ecosystem.

A `CheckSpec` is a command, and a `CheckRun` is one run of it. An arena gathers a commit's runs in
`CommitChecks`. Users see each run as a `Check`, and the result of `moot check` as a `CheckResult`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, Self

from moot_records import Record

CheckKind = Literal["test", "typecheck", "lint", "custom"]
CheckStatus = Literal["pass", "fail", "timeout", "unavailable"]


def numbered(names: Iterable[str]) -> list[str]:
    """Tell apart tests that share a name, by numbering all but the first."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


class Hook(Record):
    """A pre-commit hook as the base commit configures it, so that a patch cannot change it."""

    config: str
    """A pre-commit config with this hook alone."""
    direct_command: str | None = None
    """Shell lines that run the hook's program, for when pre-commit has not installed the hook."""
    may_format: bool = True
    """Whether it is also run on a contestant's changed files, in case it fixes them."""


class CheckSpec(Record):
    """A command to run as a check."""

    name: str
    """Unique among a run's checks."""
    kind: CheckKind
    command: str
    """For `sh -c`, in the repository's root."""
    takes_files: bool = False
    """Whether test files can be appended to the command, to run only those."""
    may_bail: bool = False
    """Whether a JavaScript runner may be set to stop at its first failure, which is then overridden."""
    builds: bool = False
    """Whether the other checks need what it writes."""
    hidden: bool = False
    """Whether it runs acceptance tests alone, so that no contestant may learn of it."""
    hook: Hook | None = None
    """If set, this runs in place of `command`, which is what a user would type to the same effect."""

    @property
    def essential(self) -> bool:
        """Whether a verdict needs it: the tests, and whatever the user gave."""
        return self.kind in ("test", "custom")


class TimeLimit(Record):
    total_ms: int
    idle_ms: int | None = None
    """How long a check may go without printing anything or using the CPU."""


class Overlay(Record):
    """Files, or parts of files, to take from another commit."""

    source: str
    paths: list[str]
    take: Literal["files", "inline_tests", "silencers"] = "files"
    """`files` removes one that the source lacks. `silencers` removes those that the source lacks."""
    copies: dict[str, str] = {}
    """More files of the source, each with the other path to which it is copied."""


class Rerun(Record):
    """A batch of repeated runs of one check. Its outcome must never come from a cache."""

    tests: list[str]
    alone: bool
    """Whether only `tests` are run, and not the whole suite."""
    times: int
    until_passed: bool = False
    """Whether to stop as soon as each of `tests` has passed."""
    batch: int = 0
    """Tells apart batches that are otherwise equal."""


class SingleTests(Record):
    """A runner's results for individual tests. A skipped test, or an expected failure, was not executed."""

    passed: list[str] = []
    failed: list[str] = []
    unloaded: list[str] = []
    """Those of `failed` that stand for a whole file or class, whose tests could not be reached."""
    skipped: list[str] = []
    """Where the runner names them. A whole file has the name that it would have among `unloaded`."""
    unnamed_passes: int = 0
    """Some runners name only their failures."""
    damaged_reports: int = 0
    """The number of JUnit reports that could be read only in part."""
    selects_by_title: bool = False
    """Whether the runner is one of JavaScript's that can run a test by its title."""

    @classmethod
    def of(cls, verdicts: Sequence[tuple[str, bool]]) -> Self:
        """Sort tests, each given with whether it passed, into the passed and the failed."""
        passed: list[str] = []
        failed: list[str] = []
        for name, (_, has_passed) in zip(numbered(name for name, _ in verdicts), verdicts, strict=True):
            (passed if has_passed else failed).append(name)
        return cls(passed=passed, failed=failed)

    @property
    def executed(self) -> int:
        return len(self.passed) + self.unnamed_passes + len(self.failed) - len(self.unloaded)

    def passing(self, names: list[str]) -> list[str]:
        """Return those of `names` that passed here, as far as the runner tells."""
        failed, passed = set(self.failed), set(self.passed)
        return [name for name in names if name not in failed and (name in passed or self.unnamed_passes)]


class Obstacle(Record):
    """Something that a check needs and that the sandbox does not provide."""

    kind: Literal["port", "variable", "file", "program", "network"]
    cause: str
    remedy: str
    certain: bool = True
    """Whether it exists outside the sandbox. If not, the failure may be what the task is to fix."""


class UncoveredStep(Record):
    """A command of the project's CI that tests or lints something which the checks do not."""

    workflow: str
    job: str
    command: str


class CheckRun(Record):
    """The outcome of running one check once."""

    spec: CheckSpec
    status: CheckStatus
    """`unavailable` means that it could not start."""
    cause: str = ""
    """Why it did not pass, in a line."""
    missing: str | None = None
    """A module or file that a failed run says is not there."""
    port_taken: bool = False
    """Whether a failed run says that a port was in use."""
    clues: list[str] = []
    """The lines of a failed run that may name an obstacle."""
    unstable: list[str] = []
    """The test functions whose parameters differed when it was run again."""
    duration_ms: int = 0
    longest_idle_ms: int = 0
    tests: SingleTests | None = None
    repetitions: list[SingleTests] = []
    """Of a rerun whose one command ran its tests several times: the results of each time."""
    diagnostics: list[str] = []
    """Of a lint or type check, without line numbers, so that moved code reads the same."""
    flaky: list[str] = []
    """Tests that both passed and failed on one tree. They are among the passed."""
    fails_on_base_now: list[str] = []
    """Failed tests that pass in the baseline, but failed every time they were rerun on the base."""
    output_tail: str = ""
    reused_packages: int = 0
    """How many of a workspace's packages were not run, because they have passed on the same inputs."""
    required: list[str] | None = None
    """On the base: the failures that acceptance tests add. It is empty if they fail with no names."""

    @property
    def failed_tests(self) -> list[str]:
        return self.tests.failed if self.tests else []

    @property
    def found_no_test(self) -> bool:
        return self.tests is not None and not self.tests.executed and not self.tests.failed

    def with_failures(self, names: Sequence[str]) -> Self:
        """Return the run as if these tests had failed in it too."""
        if self.tests is None or not names:
            return self
        failed = list(dict.fromkeys([*self.tests.failed, *names]))
        passed = [name for name in self.tests.passed if name not in names]
        tests = self.tests.model_copy(update={"passed": passed, "failed": failed})
        return self.model_copy(update={"tests": tests, "status": "fail", "cause": f"{len(failed)} failed"})


class ProbeRun(Record):
    """How a command that was run in the checks' environment ended."""

    output: str
    ending: str
    """Its exit code, or the limit that stopped it."""
    failed: bool
    """Whether it ran and did not succeed. A command that could not start shows nothing."""
