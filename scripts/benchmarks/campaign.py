"""Soak a real `moot campaign` with outages, usage limits, hang-ups, kills, conflicts and list edits."""

import json
import math
import random
import re
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import psutil

from benchmarks.harness import MOOT, Project, Table, against, http_providers, project, require, timed
from benchmarks.provider import MODELS, SEED
from moot.scripted import Answer, Call, Cut, Request, Reset, ScriptedProvider, Status
from moot.scripted.script import Action, Json

TASKS, FAULT_RATE = 200, 0.1
# Longer than a call is retried, so that the campaign itself has to wait.
OUTAGE_SECONDS = 40
MAX_GROWTH = 1.25
MISHAPS = {"kill": 20, "restart": 3, "hang-up": 10, "outage": 2, "limit": 2, "one limit": 2, "edit": 10}
"""How often each happens in 200 tasks. A restart is a kill, and then the first command again."""

_COMMAND = ("campaign", "../tasks.md", "--parallel=2", "--verify=sh check.sh")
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
        0: f"sed -i '/^[<=>]/d; /={task}$/d' src/shared.sh; echo 'last={task}' >> src/shared.sh",
        2: f"rm -f slots/{task}; slot=$(ls slots | wc -l); echo $slot > slots/{task}",
        4: f"grep -qx -- '- {task}' CHANGELOG.md || echo '- {task}' >> CHANGELOG.md",
    }
    return (
        f"echo 'value={task}' > src/part{task}.sh; "
        f"echo '. ./src/part{task}.sh && test $value = {task}' > tests/test_{task}.sh; "
        + clashes.get(task % 20 // 2, "")
    )


@dataclass
class _Models:
    began: dict[int, float] = field(default_factory=dict)
    """When each task was first asked about."""
    down_until: float = 0
    limited_until: float = 0
    one_limited_until_task: int = 0
    served: Counter[str] = field(default_factory=Counter)
    dice: random.Random = field(default_factory=lambda: random.Random(SEED))

    def __call__(self, request: Request) -> Action | Json:
        task = int(re.findall(r"Add part (\d+)", request.text)[0])
        self.began.setdefault(task, time.monotonic())
        fault = self._fault(request)
        self.served["fault" if fault else "answer"] += 1
        if fault:
            return fault
        if "selection" in (request.schema_name, *request.tools):
            return {"choice": None if _is_hopeless(task) else "P1", "reason": "It was read."}
        if "examination" in (request.schema_name, *request.tools):
            return {"ruling": "wrong" if _is_hopeless(task) else "right"}
        if request.messages[-1].role == "tool":
            return Answer("Done.")
        return Answer(tool_calls=[Call("bash", {"command": _work(task)})])

    def _fault(self, request: Request) -> Action | None:
        now = time.monotonic()
        if now < self.down_until:
            return Reset()
        if now < self.limited_until:
            return Status(429, headers={"retry-after": str(math.ceil(self.limited_until - now))})
        if len(self.began) < self.one_limited_until_task and request.model == MODELS[0]:
            return Status(429, headers={"retry-after": "18000"})
        return self.dice.choice(_FAULTS) if self.dice.random() < FAULT_RATE else None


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


@dataclass
class _Night:
    """Runs the campaign to its end through all the mishaps."""

    tasks: int
    models: _Models
    within: Project
    readings: list[_Reading] = field(default_factory=list)
    happened: Counter[str] = field(default_factory=Counter)
    dice: random.Random = field(default_factory=lambda: random.Random(SEED))

    def __post_init__(self) -> None:
        self.window = self.tasks * 3 // 20
        """How many tasks at each end are compared."""
        mishaps = [
            kind for kind, times in MISHAPS.items() for _ in range(math.ceil(times * self.tasks / TASKS))
        ]
        self.dice.shuffle(mishaps)
        # The last process is left to run long, so that a leak in it would show.
        moments = self.dice.sample(range(self.window, self.tasks - 2 * self.window), len(mishaps))
        self._schedule = list(zip(sorted(moments), mishaps, strict=True))
        self.listed = list(range(1, self.tasks - mishaps.count("edit") + 1))
        self.ticked: set[int] = set()
        self.log = self.within.folder.with_name("errors")
        self._output = self.within.folder.with_name("result.json")

    def run(self) -> Json:
        self._save_list()
        command: tuple[str, ...] | None = _COMMAND
        while command:
            with self._started(command) as moot:
                command = self._watch(moot)
        return json.loads(self._output.read_text())

    def landed(self) -> list[tuple[int, str]]:
        """Return each commit on the campaign's branch, with its task."""
        log = ["git", "log", "--format=%H %s", "--branches=moot/campaign-*", "--not", "HEAD"]
        return [
            (int(line.split()[-1]), line.split()[0]) for line in timed(log, self.within).output.splitlines()
        ]

    @contextmanager
    def _started(self, command: tuple[str, ...]) -> Iterator[psutil.Popen]:
        with self._output.open("w") as stdout, self.log.open("a") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            arguments = [MOOT, *command, "--yes", "--format=json"]
            with psutil.Popen(arguments, cwd=self.within.folder, env=self.within.environ, **streams) as moot:
                try:
                    yield moot
                finally:
                    with suppress(psutil.Error):
                        moot.kill()

    def _watch(self, moot: psutil.Popen) -> tuple[str, ...] | None:
        """Return the next command once this process is to be killed, or None once it has ended."""
        requests = self.models.served.total()
        while moot.poll() is None:
            with suppress(psutil.Error):
                self.readings.append(_read(moot, len(self.models.began), self.within))
            time.sleep(0.25)
            is_at_work = self.models.served.total() > requests
            if is_at_work and self._schedule and len(self.models.began) >= self._schedule[0][0]:
                time.sleep(self.dice.uniform(0, 2))
                _, mishap = self._schedule.pop(0)
                self.happened[mishap] += 1
                if mishap in ("kill", "restart"):
                    return ("resume", "last") if mishap == "kill" else _COMMAND
                self._cause(mishap, moot)
        require(not self._schedule, f"it ended early:\n{self.log.read_text()[-2000:]}")
        return None

    def _cause(self, mishap: str, moot: psutil.Popen) -> None:
        models, ends = self.models, time.monotonic() + OUTAGE_SECONDS
        match mishap:
            case "hang-up":
                moot.send_signal(signal.SIGHUP)
            case "outage":
                models.down_until = ends
            case "limit":
                models.limited_until = ends
            case "one limit":
                models.one_limited_until_task = len(models.began) + self.window // 3 + 1
            case "edit":
                # Shuffle the tasks that have begun, tick off one that has landed, and add a new one.
                begun = [task for task in self.listed if task in models.began]
                self.dice.shuffle(begun)
                self.listed = [*begun, *sorted(set(self.listed) - set(begun)), len(self.listed) + 1]
                self.ticked |= {task for task, _ in self.landed()[2:3]}
                self._save_list()

    def _save_list(self) -> None:
        lines = [f"- [{'x' if task in self.ticked else ' '}] Add part {task}\n" for task in self.listed]
        self.within.folder.with_name("tasks.md").write_text("".join(lines))


def _audit(result: Json, night: _Night) -> list[list[str]]:
    """Compare the result with the branch, and run the check on every commit of it."""
    commits, within = night.landed(), night.within
    landed, reported = dict(commits), {int(task["title"].split()[-1]): task for task in result["tasks"]}
    doable = {task for task in range(1, night.tasks + 1) if not _is_hopeless(task)}
    require(len(landed) == len(commits), "a task landed twice")
    require(landed.keys() <= doable, "a task that was not done has landed")
    require(
        reported.keys() | night.ticked == set(range(1, night.tasks + 1)), "a task is missing from the result"
    )
    for number, task in reported.items():
        require(task["commit"] == landed.get(number), f"the result and the branch disagree on task {number}")
        expected = "landed" if number in doable else "failed"
        require(task["status"] == expected, f"task {number} is {task['status']}: {task['reason']}")
    require(not timed(["git", "status", "--porcelain"], within).output, "the checkout was touched")
    for _, commit in commits:
        timed(["sh", "-ec", f"git checkout -q {commit}; sh check.sh"], within)
    log = night.log.read_text()
    waits, adapted = log.count(") waiting until"), log.count("being adapted")
    require(waits and adapted, "it never had to wait, or no task met a conflict")
    happened = night.happened
    return [
        [
            "Tasks that can be done: landed once, passing",
            "",
            against(f"{len(landed)} of {len(doable)}", landed.keys() == doable),
        ],
        [
            "Kills, hang-ups, edits of the list",
            "",
            f"{happened['kill'] + happened['restart']}, {happened['hang-up']}, {happened['edit']}",
        ],
        [
            "Outages and usage limits (waits)",
            "",
            f"{happened['outage'] + happened['limit'] + happened['one limit']} ({waits})",
        ],
        [
            "Conflicts given to one contestant (to a whole arena)",
            "",
            f"{adapted} ({log.count('being redone')})",
        ],
    ]


def _flatness(night: _Night) -> list[list[str]]:
    ends = (range(1, night.window), range(night.tasks - night.window, night.tasks - 1))

    def row(label: str, first: float, last: float, form: str) -> list[str]:
        return [label, form.format(first), against(form.format(last), last <= first * MAX_GROWTH)]

    def highest(name: str) -> list[float]:
        return [max(getattr(each, name) for each in night.readings if each.task in tasks) for tasks in ends]

    # Two tasks run at once, so a task's time is that until the next but one begins.
    began = night.models.began
    seconds = [median(began[task + 2] - began[task] for task in tasks) for tasks in ends]
    return [
        row("Median time of a task", *seconds, "{:.1f} s"),
        row("Highest memory", *highest("memory_mb"), "{:.0f} MB"),
        row("Most open files", *highest("files"), "{}"),
        row("Most worktrees", *highest("worktrees"), "{}"),
        ["Largest state folder", *(f"{size:.0f} MB" for size in highest("state_mb"))],
    ]


def measure(tasks: int = TASKS) -> Table:
    models = _Models()
    with ScriptedProvider(models, record=False) as provider:
        providers = {
            name: each for name, each in http_providers(provider.base_url()).items() if name in MODELS[:2]
        }
        with project(providers, arena={"enabled": True}) as within:
            files = {
                "check.sh": _CHECK,
                "CHANGELOG.md": "# Changes\n",
                "src/shared.sh": "last=0\n",
                "tests/test_0.sh": "true\n",
                "slots/0": "0\n",
            }
            for path, text in files.items():
                (within.folder / path).parent.mkdir(exist_ok=True)
                (within.folder / path).write_text(text)
            timed(["sh", "-ec", f"git init -q; git add .; {_GIT} commit -qm base"], within)
            night = _Night(tasks, models, within)
            rows = [*_audit(night.run(), night), *_flatness(night)]
    rows.append(["Requests (failed)", "", f"{models.served.total():,} ({models.served['fault']:,})"])
    return Table(["", f"First {night.window} tasks", f"Last {night.window}, or in all"], rows)
