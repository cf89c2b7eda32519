"""The CPU time that it takes to gather a diff's background: its functions, their callers and definitions."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import trio

from benchmarks.harness import Table, require
from moot.evidence.background import Background
from moot.evidence.checkout import CheckoutEvidence
from moot.evidence.items import SizeLimits
from moot.evidence.repository import base_tree, reviewed_tree
from moot_sandbox.git.program import IDENTITY
from moot_sandbox.secrets.filter import SecretFilter

COMMITS = 40
CALLING_FILES = 150


def measure(repositories: Sequence[Path] = ()) -> Table:
    """Each repository is cloned, and the last commits that change its Python or JavaScript are measured."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        seconds = trio.run(_seconds, _widely_called(Path(folder, "made")), "HEAD")
        rows.append(
            [f"A function that {CALLING_FILES} files of 3,000 lines call", "1", *[f"{seconds:.2f} s"] * 2]
        )
        for number, repository in enumerate(repositories):
            clone = Path(folder, str(number))
            _git(Path(folder), "clone", "--shared", str(repository.resolve()), str(clone))
            commits = _git(
                clone, "log", "--no-merges", f"-{COMMITS}", "--format=%h", "--", "*.py", "*.js"
            ).split()
            times = [trio.run(_seconds, clone, commit) for commit in commits]
            name = f"{repository.name} up to `{commits[0]}`"
            rows.append([name, str(len(times)), f"{median(times):.2f} s", f"{max(times):.2f} s"])
    return Table(["Change", "Commits", "Median", "Worst"], rows)


async def _seconds(root: Path, commit: str) -> float:
    _git(root, "checkout", "--force", "--detach", commit)
    base, secrets = _git(root, "rev-parse", "HEAD^").strip(), SecretFilter()
    limits = SizeLimits(part=24_000, file=1_536_000, total=1_536_000)
    checkout = CheckoutEvidence(root, secrets, limits, lambda _: False)
    items = [item for batch in await checkout.batches(base) for item in await checkout.items(batch)]
    background = Background(root, base, reviewed_tree(root, []), base_tree(root, base, []), secrets)
    began = sum(os.times()[:4])  # Git's time counts too.
    excerpts = await background.excerpts(items)
    require(bool(excerpts), f"{commit} got no background")
    return sum(os.times()[:4]) - began


def _widely_called(root: Path) -> Path:
    root.mkdir()
    filler = "".join(f"def step_{number}(value):\n    return value + {number}\n\n" for number in range(1_000))
    for number in range(CALLING_FILES):
        (root / f"user_{number}.py").write_text(f"{filler}def use():\n    return settle_order({number})\n")
    _git(root, "init")
    for result in ("order", "order + 1"):
        (root / "core.py").write_text(f"def settle_order(order):\n    return {result}\n")
        _git(root, "add", "--all")
        _git(root, "commit", "--message", "Change the total")
    return root


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(
        ["git", "-C", folder, *arguments],
        env=os.environ | IDENTITY,
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout
