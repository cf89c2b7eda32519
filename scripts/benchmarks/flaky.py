"""Whether flaky tests decide anything, in a suite of 500 tests of which 10 fail 15% of the time."""

import json
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from benchmarks.harness import MOOT, Table, against, project, require, timed
from benchmarks.provider import SEED
from moot_actors.arena.implement.flaky_memory import FlakyMemory
from moot_actors.arena.implement.jobs import CheckJob, CommitChecks
from moot_actors.arena.implement.patches.patch import ChangedFile, Patch
from moot_actors.arena.implement.verification.verifier import Verifier
from moot_actors.arena.policy import VerificationPolicy
from moot_actors.calls.context import CallPolicy, RunContext
from moot_actors.kernel.journal import MemoryJournal
from moot_sandbox.check_records import CheckRun, CheckSpec, SingleTests
from moot_sandbox.checks.repeating import repeat
from moot_sandbox.ecosystems.python import PYTEST

ARENAS, ARENAS_WITH_HARM, REAL_ARENAS = 200, 50, 10
TESTS, FLAKY_TESTS, FAILURE_RATE = 500, 10, 0.15
MAX_HARMLESS_FAILURES = 0.01

_NAMES = [f"test_suite.py::test_{number}" for number in range(TESTS)]
_FLAKY, _STEADY = _NAMES[0], _NAMES[-1]
_HARMLESS = ("harmless", "harmless too")
# Each patch's changes to a test's failure rate: in the whole suite, and alone.
_HARMFUL = {
    "breaks a steady test": {_STEADY: (1, 1)},
    "breaks a flaky test": {_FLAKY: (1, 1)},
    "breaks a steady test in the suite only": {_STEADY: (1, 0)},
    "breaks a flaky test in the suite only": {_FLAKY: (1, FAILURE_RATE)},
    "makes a steady test fail 30% of the time": {_STEADY: (0.3, 0.3)},
}
_SCRIPT = CheckSpec(name="script", kind="test", command="./run-tests")


@dataclass
class _Runner:
    """An executor that rolls dice in place of running tests. A commit is the name of a patch."""

    dice: random.Random
    flaky_memory: FlakyMemory | None
    names_passes: bool
    runs: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """By commit, and by whether the run was of the whole suite."""
    first_failures: dict[str, list[str]] = field(default_factory=dict)

    async def check(self, job: CheckJob) -> CommitChecks:
        (spec,) = job.policy.checks

        async def run_command(command: str) -> CheckRun:
            return self._run(job.commit, spec, re.findall(r"\./(test_suite\S+)", command))

        if job.rerun:
            return CommitChecks(reruns=await repeat(spec, job.rerun, job.limit_of(spec.name), run_command))
        run = await run_command(spec.command)
        self.first_failures[job.commit] = run.failed_tests
        return CommitChecks(runs=[run])

    def _run(self, commit: str, spec: CheckSpec, selected: list[str]) -> CheckRun:
        self.runs[commit, not selected] += 1
        rates = dict.fromkeys(_NAMES[:FLAKY_TESTS], FAILURE_RATE)
        rates |= {name: both[bool(selected)] for name, both in _HARMFUL.get(commit, {}).items()}
        names = selected or _NAMES
        failed = [name for name in names if name in rates and self.dice.random() < rates[name]]
        passed = [name for name in names if name not in failed]
        tests = SingleTests(passed=passed, failed=failed)
        if not self.names_passes:
            tests = SingleTests(unnamed_passes=len(passed), failed=failed)
        return CheckRun(spec=spec, status="fail" if failed else "pass", tests=tests)


async def _simulate(spec: CheckSpec, memory: FlakyMemory | None) -> Counter[str]:
    dice, totals = random.Random(SEED), Counter[str]()
    policy = VerificationPolicy(checks=[spec], patch_judge=False)
    for number in range(ARENAS):
        runner = _Runner(dice, memory, names_passes=spec is PYTEST)
        run = RunContext(
            id=str(number),
            meter=None,  # type: ignore[arg-type]  # No model is called.
            journal=MemoryJournal(),
            emit=lambda _: None,
            policy=CallPolicy(),
        )
        verifier = Verifier(run, runner, "base", policy)  # type: ignore[arg-type]
        baseline = await verifier.baseline()
        for name in (*_HARMLESS, *_HARMFUL) if number < ARENAS_WITH_HARM else _HARMLESS:
            patch = Patch(commit=name, branch=name, files=[ChangedFile(path="source.py", role="source")])
            verdict, _ = await verifier.verdict(patch, baseline)
            if name in _HARMLESS:
                totals["false fixed"] += verdict.evidence == "fixed"
                totals["failed"] += verdict.verification != "pass"
                totals["whole"] += runner.runs[name, True] - 1
                totals["alone"] += runner.runs[name, False]
            elif set(_HARMFUL[name]) <= set(runner.first_failures[name]):
                totals[f"shown: {name}"] += 1
                totals[name] += verdict.verification == "pass"
    return totals


def _target_cells(totals: Mapping[str, int], patches: int) -> list[str]:
    return [
        against(f"{totals['false fixed']} of {patches}", not totals["false fixed"]),
        against(f"{totals['failed']} of {patches}", totals["failed"] < MAX_HARMLESS_FAILURES * patches),
    ]


def measure() -> Table:
    with tempfile.TemporaryDirectory() as folder:
        columns = {
            "Single tests, no memory": trio.run(_simulate, PYTEST, None),
            "Single tests, with memory": trio.run(_simulate, PYTEST, FlakyMemory(Path(folder, "flaky.json"))),
            "Whole suite only, no memory": trio.run(_simulate, _SCRIPT, None),
        }
    patches = ARENAS * len(_HARMLESS)
    labels = [
        "Harmless patches called `fixed` (target: none)",
        "Harmless patches that fail (target: under 1%)",
        "Reruns of a harmless patch: whole suite, single tests",
        *(f"Passes, though it {name}" for name in _HARMFUL),
    ]
    cells = [
        [
            *_target_cells(totals, patches),
            f"{totals['whole'] / patches:.1f}, {totals['alone'] / patches:.1f}",
            *(f"{totals[name]} of {totals[f'shown: {name}']}" for name in _HARMFUL),
        ]
        for totals in columns.values()
    ]
    return Table(["", *columns], list(zip(labels, *cells, strict=True)))


def measure_with_pytest() -> Table:
    edits = {"ash": "echo 'ASH = 1' >> source.py", "elm": "echo 'ELM = 1' >> source.py"}
    providers = {
        name: {"kind": "command", "command": ["sh", "-c", script], "models": {name: {}}}
        for name, script in edits.items()
    }
    suite = "import random\n" + "".join(
        f"def test_{number}():\n    assert random.random() >= {FAILURE_RATE if number < FLAKY_TESTS else 0}\n"
        for number in range(TESTS)
    )
    totals = Counter[str]()
    with project(providers, arena={"enabled": True, "patchJudge": False, "repairRounds": 0}) as within:
        # The project has no environment of its own, so it uses the pytest that is installed beside Moot.
        path = f"{MOOT.parent}:{within.environ['PATH']}"
        within = replace(within, environ={**within.environ, "PATH": path})
        (within.folder / "source.py").write_text("BASE = 1\n")
        (within.folder / "test_suite.py").write_text(suite)
        (within.folder / "pytest.ini").write_text("[pytest]\naddopts = --disable-plugin-autoload --tb=line\n")
        commit = "git -c user.name=bench -c user.email=bench@example.invalid commit -q --allow-empty -m base"
        for _ in range(REAL_ARENAS):
            # A new commit each time, or all the arenas would share one stored baseline.
            timed(["sh", "-ec", f"git init -q; git add .; {commit}"], within)
            arena = [MOOT, "arena", "Add a constant.", "--mode", "implement", "--yes", "--format", "json"]
            # An arena with no winner exits with an error, and must be counted too.
            result = json.loads(timed(["sh", "-c", '"$@" || true', "sh", *arena], within).output)
            require(len(result["contestants"]) == len(edits), f"an arena did not run: {result['message']}")
            for contestant in result["contestants"]:
                ran = [check["testsRun"] for check in contestant["checks"]]
                require(ran == [TESTS], f"pytest did not run the suite: {result['message']}")
                totals["false fixed"] += contestant["evidence"] == "fixed"
                totals["failed"] += contestant["verification"] != "pass"
                totals["met"] += bool(contestant["checks"][0]["flaky"])
            print(f"so far: {dict(totals)}", file=sys.stderr)
    patches = REAL_ARENAS * len(edits)
    return Table(
        ["Arenas", "Patches on which a flaky test failed", "Called `fixed`", "Failed"],
        [[str(REAL_ARENAS), f"{totals['met']} of {patches}", *_target_cells(totals, patches)]],
    )
