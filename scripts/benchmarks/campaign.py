"""Soak a real `moot campaign` under provider faults, with conflicts, hopeless tasks and `kill -9`."""

import json
import random
import re
import subprocess
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import psutil

from benchmarks.harness import MOOT, Project, Table, against, http_providers, project, require, timed
from benchmarks.provider import MODELS, SEED
from moot.scripted import Answer, Call, Cut, Request, Reset, ScriptedProvider, Status
from moot.scripted.script import Action, Json

TASKS, KILLS, FAULT_RATE = 200, 20, 0.1
WINDOW = 30
"""How many tasks at each end are compared."""
KILLED_AMONG = range(WINDOW, TASKS - 2 * WINDOW)
"""The last process is left to run long, so that a leak in it would show."""
MAX_GROWTH = 1.25

_CHECK = """for test in tests/test_*.sh; do . "./$test" || exit 1; done
test -z "$(cat slots/* | sort | uniq -d)"
"""
_FAULTS = (Status(503), Status(429, headers={"retry-after": "0"}), Reset(), Cut())
_GIT = "git -c user.name=bench -c user.email=bench@example.invalid"


def _is_hopeless(task: int) -> bool:
    return task % 25 == 13


def _work(task: int) -> str:
    """Neighbours that run side by side append to one file, or take one slot, which only the check sees."""
    if _is_hopeless(task):
        return "echo 'I could not do this.' > NOTES.md"
    clashes = {
        0: f"echo 'last={task}' >> src/shared.sh",
        2: f"slot=$(ls slots | wc -l); echo $slot > slots/{task}",
    }
    return (
        f"echo 'value={task}' > src/part{task}.sh; "
        f"echo '. ./src/part{task}.sh && test $value = {task}' > tests/test_{task}.sh; "
        + clashes.get(task % 20 // 2, "")
    )


@dataclass
class _Models:
    newest_task: int = 0
    served: Counter[str] = field(default_factory=Counter)
    dice: random.Random = field(default_factory=lambda: random.Random(SEED))

    def __call__(self, request: Request) -> Action | Json:
        task = int(re.findall(r"Add part (\d+)", request.text)[0])
        self.newest_task = max(self.newest_task, task)
        is_fault = self.dice.random() < FAULT_RATE
        self.served["fault" if is_fault else "answer"] += 1
        if is_fault:
            return self.dice.choice(_FAULTS)
        if "selection" in (request.schema_name, *request.tools):
            return {"choice": None if _is_hopeless(task) else "P1", "reason": "It was read."}
        if request.messages[-1].role == "tool":
            return Answer("Done.")
        return Answer(tool_calls=[Call("bash", {"command": _work(task)})])


@dataclass(frozen=True)
class _Reading:
    task: int
    memory_mb: float
    files: int
    worktrees: int
    state_mb: float


def _read(moot: psutil.Process, task: int, within: Project) -> _Reading:
    state = Path(within.environ["HOME"], ".local")
    used = subprocess.run(["du", "-sk", state], capture_output=True, text=True).stdout.split() or ["0"]
    worktrees = len(list(within.folder.glob(".git/worktrees/*")))
    return _Reading(task, moot.memory_info().rss / 2**20, moot.num_fds(), worktrees, int(used[0]) / 1024)


def _drive(models: _Models, within: Project) -> tuple[Json, list[_Reading]]:
    """Run it to its end through all the kills."""
    dice, readings = random.Random(SEED), []
    output, errors = within.folder.with_name("result.json"), within.folder.with_name("errors")
    command = ["campaign", "../tasks.md", "--parallel=2", "--verify=sh check.sh"]
    for kill_at in [*sorted(dice.sample(KILLED_AMONG, KILLS)), TASKS + 1]:
        with (
            output.open("w") as stdout,
            errors.open("w") as stderr,
            psutil.Popen(
                [MOOT, *command, "--yes", "--format=json"],
                cwd=within.folder,
                env=within.environ,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            ) as moot,
        ):
            while moot.poll() is None and models.newest_task < kill_at:
                with suppress(psutil.Error):
                    readings.append(_read(moot, models.newest_task, within))
                time.sleep(0.25)
            if kill_at <= TASKS:
                time.sleep(dice.uniform(0, 2))
                require(
                    moot.poll() is None, f"it ended early:\n{output.read_text()}{errors.read_text()}"[:2000]
                )
                moot.kill()
        command = ["resume", "last"]
    return json.loads(output.read_text()), readings


def _audit(result: Json, within: Project) -> list[list[str]]:
    """Compare the result with the branch, and run the check on every commit of it."""
    log = timed(["git", "log", "--format=%H %s", f"HEAD..{result['branch']}"], within).output.splitlines()
    commits = [(int(line.split()[-1]), line.split()[0]) for line in log]
    reported = [(number, task["commit"]) for number, task in enumerate(result["tasks"], 1) if task["commit"]]
    require(sorted(commits) == reported, "the result and the branch disagree, or a task landed twice")
    landed, doable = dict(commits).keys(), {task for task in range(1, TASKS + 1) if not _is_hopeless(task)}
    require(landed <= doable, "a task that was not done has landed")
    require(all(task["status"] in ("landed", "failed") for task in result["tasks"]), "a task was lost")
    require(not timed(["git", "status", "--porcelain"], within).output, "the checkout was touched")
    for _, commit in commits:
        timed(["sh", "-ec", f"git checkout -q {commit}; sh check.sh"], within)
    redone = sum(any("done again" in note for note in task["notes"]) for task in result["tasks"])
    require(redone, "no task met a conflict")
    return [
        [
            "Tasks that can be done: landed once, passing",
            "",
            against(f"{len(landed)} of {len(doable)}", landed == doable),
        ],
        ["Tasks redone after a conflict", "", str(redone)],
    ]


def _flatness(result: Json, readings: list[_Reading]) -> list[list[str]]:
    ends = (range(1, WINDOW), range(TASKS - WINDOW, TASKS))

    def row(label: str, first: float, last: float, form: str) -> list[str]:
        return [label, form.format(first), against(form.format(last), last <= first * MAX_GROWTH)]

    def highest(name: str) -> list[float]:
        return [max(getattr(each, name) for each in readings if each.task in tasks) for tasks in ends]

    seconds = [median(result["tasks"][task]["durationMs"] / 1000 for task in tasks) for tasks in ends]
    return [
        row("Median time of a task", *seconds, "{:.1f} s"),
        row("Highest memory", *highest("memory_mb"), "{:.0f} MB"),
        row("Most open files", *highest("files"), "{}"),
        row("Most worktrees", *highest("worktrees"), "{}"),
        ["Largest state folder", *(f"{size:.0f} MB" for size in highest("state_mb"))],
    ]


def measure() -> Table:
    models = _Models()
    with ScriptedProvider(models, record=False) as provider:
        providers = {
            name: each for name, each in http_providers(provider.base_url()).items() if name in MODELS[:2]
        }
        with project(providers, arena={"enabled": True}) as within:
            files = {
                "check.sh": _CHECK,
                "src/shared.sh": "last=0\n",
                "tests/test_0.sh": "true\n",
                "slots/0": "0\n",
            }
            files["../tasks.md"] = "".join(f"- [ ] Add part {task}\n" for task in range(1, TASKS + 1))
            for path, text in files.items():
                (within.folder / path).parent.mkdir(exist_ok=True)
                (within.folder / path).write_text(text)
            timed(["sh", "-ec", f"git init -q; git add .; {_GIT} commit -qm base"], within)
            result, readings = _drive(models, within)
            rows = [*_audit(result, within), *_flatness(result, readings)]
    rows.append(["Requests (failed)", "", f"{models.served.total():,} ({models.served['fault']:,})"])
    return Table(["", f"First {WINDOW} tasks", f"Last {WINDOW}, or in all"], rows)
