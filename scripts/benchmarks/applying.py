"""What many ignored files add to `moot apply` of a large patch."""

import json
from pathlib import Path

from benchmarks.harness import MOOT, Ratio, Table, project, require, timed

CHANGED, IGNORED, ROUNDS = 2_000, 20_000, 3

_IDENTITY = ("-c", "user.name=Bench", "-c", "user.email=bench@example.com")
_WRITE = f"for n in $(seq {CHANGED}); do echo $n > src/new$n.txt; done; echo edit > src/.keep"


def measure() -> Table:
    """The floor is the same apply with no ignored file."""
    providers = {
        name: {"kind": "command", "command": ["sh", "-c", script], "models": {"x": {}}}
        for name, script in {"busy": _WRITE, "idle": "true"}.items()
    }
    with project(providers, arena={"enabled": True, "patchJudge": False}) as within:
        source = within.folder / "src"
        source.mkdir()
        (source / ".keep").touch()
        (within.folder / ".gitignore").write_text("*.o\n")
        for arguments in (["init"], ["add", "--all"], ["commit", "--message", "Start"]):
            timed(["git", *_IDENTITY, *arguments], within)
        timed([MOOT, "arena", "Add files.", "--mode=implement", "--verify=true", "--yes"], within)

        def apply() -> float:
            done = timed([MOOT, "apply", "last", "--contestant=busy/x", "--format=json"], within)
            require(len(json.loads(done.output)["changedFiles"]) == CHANGED + 1, "the patch was not applied")
            timed(["git", "reset", "--hard"], within)
            return done.cpu

        pairs = []
        for _ in range(ROUNDS):
            floor = apply()
            ignored = [Path(source, f"built{number}.o") for number in range(IGNORED)]
            for file in ignored:
                file.touch()
            pairs.append((floor, apply()))
            for file in ignored:
                file.unlink()
    label = f"CPU of `moot apply`: {CHANGED:,} new files beside {IGNORED:,} ignored ones"
    return Table.of_ratios([Ratio.of(label, pairs, 2.5)], "s")
