"""What a campaign's task costs: model spend, runs of the test suite, and Moot's own CPU time."""

import itertools
import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from unittest.mock import patch

import trio

import moot
from benchmarks.harness import Project, Table, against, http_providers, project, require, timed
from benchmarks.provider import MODELS
from moot.scripted import Answer, Call, Request, ScriptedProvider
from moot.scripted.script import Action, Json
from moot_actors.arena.implement import local_checker

TASKS = 6
COUNTED_TASKS = 2
"""Counts do not vary, so a first task and a later one are enough."""
PACKAGES = 20
FEW_FILES, MANY_FILES = 20, 20_000
MAX_SPEND_RATIO = 1.5
MAX_CPU_RATIO = 2.5

_GIT = "git -c user.name=bench -c user.email=bench@example.invalid -c gc.auto=0"
_FIRST_MODEL = f"{MODELS[0]}/{MODELS[0]}"
_WHOLE_SUITE = "python3 -m pytest"

Steps = Callable[[int], list[Call]]
"""Gives the tool calls, one to a reply, that a role makes for a task."""


@dataclass
class _Models:
    contestant: Steps
    examiner: Steps
    rejected: Collection[int] = ()
    """The tasks whose first patch the examiner rules wrong."""
    _seen: set[int] = field(default_factory=set)

    def __call__(self, request: Request) -> Action | Json:
        task = int(re.findall(r"Add part (\d+)", request.text)[0])
        step = sum(message.role == "assistant" for message in request.messages)
        asked = (request.schema_name, *request.tools)
        if "selection" in asked:
            return {"choice": "P1", "reason": "It was read."}
        if "examination" in asked:
            return self._examine(task, step)
        calls = self.contestant(task)
        if "already applied" in request.text:
            calls = [*calls[:2], _bash(f"echo 'FIXED_{task} = True' >> shop.py"), calls[-1]]
        return Answer(tool_calls=[calls[step]]) if step < len(calls) else Answer("Done.")

    def _examine(self, task: int, step: int) -> Action | Json:
        if step < len(calls := self.examiner(task)):
            return Answer(tool_calls=[calls[step]])
        is_wrong = task in self.rejected and task not in self._seen
        self._seen.add(task)
        return {"ruling": "wrong" if is_wrong else "right", "reason": "The task's example was run."}


def _bash(command: str) -> Call:
    return Call("bash", {"command": command})


def _appending(path: str, text: str) -> Call:
    return _bash(f"printf %s {shlex.quote(text)} >> {path}")


@contextmanager
def _repository(models: _Models, files: Mapping[str, str], **arena: object) -> Iterator[Project]:
    with (
        ScriptedProvider(models, record=False) as provider,
        project(http_providers(provider.base_url()), arena={"enabled": True, **arena}) as within,
    ):
        for path, text in files.items():
            (within.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (within.folder / path).write_text(text)
        timed(["sh", "-ec", f"git init -q; git add .; {_GIT} commit -qm base"], within)
        yield within


def _runtime(within: Project) -> object:
    environ = {
        **within.environ,
        "MOOT_STATE_DIR": str(within.folder.with_name("state")),
        "PATH": f"{Path(sys.executable).parent}:{within.environ['PATH']}",
    }
    config = within.environ["MOOT_CONFIG"]
    return moot.open_runtime(config, project=within.folder, approve=moot.approve_all, environ=environ)


def _task(number: int) -> str:
    return f"Add part {number}"


@dataclass(frozen=True)
class _Campaign:
    usd: float
    commands: list[str]
    """Each command that was run as a check."""
    cpu_seconds: list[float]
    """Of each task after the first, with that of its child processes."""


def _campaign(within: Project, tasks: int = TASKS, **options: object) -> _Campaign:
    commands, ends, run_check = [], {}, local_checker.run_check

    async def counted(spec, sandbox, limit, command, *more, **named):
        commands.append(command)
        return await run_check(spec, sandbox, limit, command, *more, **named)

    def on_event(event: moot.Event) -> None:
        if event.type == "task_changed" and event.state == "landed":
            ends.setdefault(event.number, sum(os.times()[:4]))

    async def hold() -> moot.CampaignResult:
        async with _runtime(within) as runtime:
            return await runtime.campaign(map(_task, range(1, tasks + 1)), on_event=on_event, **options)

    with patch.object(local_checker, "run_check", counted):
        result = trio.run(hold)
    require(all(task.status == "landed" for task in result.tasks), f"not all landed:\n{moot.render(result)}")
    return _Campaign(result.cost.usd, commands, [b - a for a, b in itertools.pairwise(ends.values())])


_SHOP = {
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
    "shop.py": "".join(f"def step_{n}(order):\n    return order * {n}\n\n\n" for n in range(50)),
    "tests/test_shop.py": "import shop\n\n\ndef test_step():\n    assert shop.step_2(1) == 2\n",
    "tests/test_other.py": "import shop\n\n\ndef test_step():\n    assert shop.step_3(1) == 3\n",
}


def _shop_models(rejected: Collection[int] = ()) -> _Models:
    def contestant(task: int) -> list[Call]:
        return [
            Call("read", {"path": "shop.py"}),
            Call("read", {"path": "tests/test_shop.py"}),
            _appending("shop.py", f"def part_{task}():\n    return {task}\n"),
            _appending(
                "tests/test_shop.py", f"def test_{task}():\n    assert shop.part_{task}() == {task}\n"
            ),
            _bash(f"{_WHOLE_SUITE} -q"),
        ]

    def examiner(task: int) -> list[Call]:
        example = f"python3 -c 'import shop; print(shop.part_{task}())'"
        return [Call("read", {"path": "shop.py"}), Call("run", {"command": example})]

    return _Models(contestant, examiner, rejected)


def _one_agent_usd() -> float:
    async def work(within: Project) -> float:
        async with _runtime(within) as runtime:
            results = [await runtime.run(_task(task), model=_FIRST_MODEL) for task in range(1, TASKS + 1)]
        require(f"part_{TASKS}" in (within.folder / "shop.py").read_text(), "the agent did not do its tasks")
        return sum(result.cost.usd for result in results)

    with _repository(_shop_models(), _SHOP) as within:
        return trio.run(work, within)


def _shop_campaign(tasks: int, rejected: Collection[int] = (), **options: object) -> _Campaign:
    with _repository(_shop_models(rejected), _SHOP) as within:
        return _campaign(within, tasks, **options)


def _spend_rows() -> list[list[str]]:
    agent_usd = _one_agent_usd()
    accepted = _shop_campaign(TASKS, adaptive=True).usd / agent_usd
    one_rejected = _shop_campaign(TASKS, [3], adaptive=True).usd / agent_usd
    all_start = _shop_campaign(TASKS, adaptive=False).usd / agent_usd
    return [
        [
            "Model cost against one agent: adaptive, each first patch accepted",
            against(f"{accepted:.2f}×", accepted <= MAX_SPEND_RATIO),
            f"{MAX_SPEND_RATIO}×",
        ],
        [f"The same with one patch of {TASKS} rejected, so that two more join", f"{one_rejected:.2f}×", ""],
        ["The same with three contestants from the start", f"{all_start:.2f}×", ""],
    ]


def _suite_rows() -> list[list[str]]:
    def row(label: str, rejected: Collection[int], target: int) -> list[str]:
        campaign = _shop_campaign(COUNTED_TASKS, rejected, adaptive=True, members=[_FIRST_MODEL])
        runs = sum(command.endswith(_WHOLE_SUITE) for command in campaign.commands)
        each = (runs - 1) / COUNTED_TASKS  # The first baseline is no task's.
        return [label, against(f"{each:g}", each <= target), str(target)]

    return [
        row("Runs of the whole suite for a task that lands at the first try", (), 1),
        row("The same for a task that is repaired", range(1, COUNTED_TASKS + 1), 2),
    ]


def _workspace_row() -> list[str]:
    def test(name: str, value: int) -> str:
        check = f"require('assert').equal(require('./index.js').{name}, {value})"
        return f"require('node:test')('{name} is {value}', () => {check});\n"

    def contestant(task: int) -> list[Call]:
        return [
            _appending("packages/p0/index.js", f"exports.part{task} = {task};\n"),
            _appending("packages/p0/index.test.js", test(f"part{task}", task)),
        ]

    files = {"package.json": json.dumps({"workspaces": ["packages/*"]})}
    for number in range(PACKAGES):
        manifest = {"name": f"p{number}", "scripts": {"test": "node --test"}}
        files[f"packages/p{number}/package.json"] = json.dumps(manifest)
        files[f"packages/p{number}/index.js"] = f"exports.id = {number};\n"
        files[f"packages/p{number}/index.test.js"] = test("id", number)
    with _repository(_Models(contestant, lambda task: []), files) as within:
        commands = _campaign(within, COUNTED_TASKS, adaptive=False).commands
    runs = sum("packages/p7 " in command or "--workspaces" in command for command in commands)
    return [f"Runs of an untouched package's suite, among {PACKAGES}", against(str(runs), runs == 1), "1"]


def cpu_of_a_task(files: int) -> float:
    def contestant(task: int) -> list[Call]:
        return [
            _bash(
                f"echo part={task} >> src/0/0.py; echo 'grep -q t={task} src/0/0.py' > tests/test_{task}.sh"
            )
        ]

    tree = {f"src/{number // 20}/{number}.py": f"value = {number}\n" * 100 for number in range(files)}
    tree["tests/test_0.sh"] = "true\n"
    models = _Models(contestant, lambda task: [Call("run", {"command": "cat src/0/0.py"})])
    with _repository(models, tree, verify=['for test in tests/*; do . "./$test" || exit; done']) as within:
        return median(_campaign(within, adaptive=True).cpu_seconds)


def _cpu_rows() -> list[list[str]]:
    few, many = cpu_of_a_task(FEW_FILES), cpu_of_a_task(MANY_FILES)
    figure = against(f"{many / few:.2f}× ({many:.2f} s against {few:.2f} s)", many / few <= MAX_CPU_RATIO)
    return [
        [f"CPU of a later task among {MANY_FILES:,} files, against {FEW_FILES}", figure, f"{MAX_CPU_RATIO}×"]
    ]


def measure() -> Table:
    return Table(["", "Measured", "Target"], [*_spend_rows(), *_suite_rows(), _workspace_row(), *_cpu_rows()])
