"""How often an accepted patch is right, measured with your own models and tasks.

This calls real models, with your config and keys, and costs several arenas a task. Each finished arena is
saved in RESULTS, so running the command again only pays for what is missing.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import trio

import moot
from benchmarks import trials
from benchmarks.accuracy_tables import ADAPTIVE, ALONE, TOGETHER, report
from benchmarks.harness import require
from benchmarks.trials import Arm, Task, TaskRunner, Trial, TrialError


def arms_of(kinds: Sequence[str], members: Sequence[str], judges: Sequence[str]) -> list[Arm]:
    arms = []
    if ALONE in kinds:
        # Its first patch is what the agent would deliver alone, and the decision is Moot's on that patch.
        alone = {"adaptive": True, "repair_rounds": 0, "judges": judges}
        arms += [Arm(f"{ALONE} {member}", {"members": [member], **alone}) for member in members]
    if TOGETHER in kinds:
        arms.append(Arm(TOGETHER, {"members": members, "judges": judges, "adaptive": False}))
    if ADAPTIVE in kinds:
        arms.append(Arm(ADAPTIVE, {"members": members, "judges": judges, "adaptive": True}))
    return arms


async def run_task(task: Task, arms: Sequence[Arm], results: Path, config: Path | None) -> None:
    """Run the arms that have no saved result. One that fails is reported, and is tried again next time."""
    missing = [arm for arm in arms if not _saved(results, task, arm).exists()]
    if not missing:
        return
    async with moot.open_runtime(config, project=task.folder / "repo", approve=moot.approve_runs) as runtime:
        runner = TaskRunner(task, runtime)
        try:
            await runner.require_failure_on_base()
        except (TrialError, moot.UsageError) as error:
            print(f"{task.name}: {error}", file=sys.stderr)
            return

        async def run_arm(arm: Arm) -> None:
            try:
                trial = await runner.run(arm)
            except (TrialError, moot.UsageError) as error:
                print(f"{task.name}, {arm.name}: {error}", file=sys.stderr)
                return
            saved = _saved(results, task, arm)
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.with_suffix(".part").write_text(trial.model_dump_json())
            saved.with_suffix(".part").replace(saved)
            print(f"{task.name}, {arm.name}: {trial.result.decision}", file=sys.stderr)

        async with trio.open_nursery() as nursery:
            for arm in missing:
                if arm.name.startswith(ALONE):
                    nursery.start_soon(run_arm, arm)
        for arm in missing:
            if not arm.name.startswith(ALONE):
                await run_arm(arm)


async def run_tasks(tasks: Sequence[Task], arms: Sequence[Arm], options: argparse.Namespace) -> None:
    waiting = iter(tasks)

    async def work() -> None:
        for task in waiting:
            await run_task(task, arms, options.results, options.config)

    async with trio.open_nursery() as nursery:
        for _ in range(options.jobs):
            nursery.start_soon(work)


def _saved(results: Path, task: Task, arm: Arm) -> Path:
    return results / task.name / f"{quote(arm.name, safe=' ')}.json"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/bench accuracy",
        description=__doc__,
        epilog=trials.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("tasks", type=Path, metavar="TASKS", help="a folder of task folders")
    parser.add_argument("results", type=Path, metavar="RESULTS", help="a folder for the results")
    parser.add_argument("-m", "--member", action="append", required=True, help="a contestant; repeatable")
    parser.add_argument("--judge", action="append", required=True, help="who ranks and examines; repeatable")
    parser.add_argument("--arm", action="append", choices=[ALONE, TOGETHER, ADAPTIVE], help="by default, all")
    parser.add_argument("--set", help="run only the tasks of this set")
    parser.add_argument("--jobs", type=int, default=2, metavar="N", help="how many tasks run at once")
    parser.add_argument("--config", type=Path, help="use this file in place of your own config")
    return parser


def main() -> None:
    options = _parser().parse_args()
    require(options.jobs > 0, "--jobs must be at least 1")
    tasks = [Task.load(folder) for folder in sorted(options.tasks.glob("[!.]*/"))]
    tasks = [task for task in tasks if options.set in (None, task.set)]
    require(tasks, f"{options.tasks} has no tasks to run")
    arms = arms_of(options.arm or [ALONE, TOGETHER, ADAPTIVE], options.member, options.judge)
    trio.run(run_tasks, tasks, arms, options)

    # A task counts only with all its arms, so that every row is about the same tasks.
    finished = [task for task in tasks if all(_saved(options.results, task, arm).exists() for arm in arms)]
    for name in sorted({task.set for task in finished}):
        paths = [_saved(options.results, task, arm) for task in finished if task.set == name for arm in arms]
        print(report(name, [Trial.model_validate_json(path.read_text()) for path in paths]))
    unfinished = len(tasks) - len(finished)
    require(not unfinished, f"{unfinished} of {len(tasks)} tasks did not finish, and are not in the figures")
