"""The CPU time that it takes to give a run the git history of its base, for two lengths of history."""

import resource
import subprocess
import tempfile
from pathlib import Path

import trio

from benchmarks.harness import Table
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.history import lend_history

LENGTHS = (1_000, 50_000)
FILES = 500
TASKS = 40
BASES = {
    "First run": [f"main~{TASKS}"],
    "Same base again": [f"main~{TASKS}"],
    f"One commit forward, mean of {TASKS}": [f"main~{back}" for back in reversed(range(TASKS))],
    "10 commits before the first base": [f"main~{TASKS + 10}"],
    "An unrelated commit": ["unrelated"],
}


def measure() -> Table:
    columns = [trio.run(_measure, length) for length in LENGTHS]
    rows = [[label, *(f"{column[label] * 1000:,.0f} ms" for column in columns)] for label in BASES]
    return Table(["Base", *(f"{length:,} commits" for length in LENGTHS)], rows)


async def _measure(length: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        repo = _make_repository(folder / "repo", length)
        seconds = {}
        for label, revisions in BASES.items():
            commits = _git(repo, "rev-parse", *revisions).split()
            began = _cpu_seconds()
            for commit in commits:
                checkout = UserCheckout(root=repo, commit=commit, git_dir=repo / ".git")
                await lend_history(checkout, folder, Path(tempfile.mkdtemp(dir=folder)))
            seconds[label] = (_cpu_seconds() - began) / len(commits)
        return seconds


def _make_repository(repo: Path, length: int) -> Path:
    """Each commit changes one of `FILES` files."""
    script = []
    for number, branch in enumerate(["main"] * length + ["unrelated"]):
        content = f"value = {number}\n"
        script.append(
            f"commit refs/heads/{branch}\ncommitter Bench <bench@localhost> {1_600_000_000 + number} +0000\n"
            f"data 0\nM 100644 inline {number % 25}/{number % FILES}.py\ndata {len(content)}\n{content}\n"
        )
    _git(repo.parent, "init", "--quiet", repo.name)
    _git(repo, "fast-import", "--quiet", stdin="".join(script))
    return repo


def _git(repo: Path, *args: str, stdin: str = "") -> str:
    return subprocess.check_output(["git", "-C", repo, *args], input=stdin, text=True)


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)
