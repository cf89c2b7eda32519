"""What bad input costs: replies that are malformed, and evidence that is over the limit."""

import json
import sys
import time
from collections.abc import Sequence
from statistics import median

from benchmarks.harness import MOOT, Project, Ratio, Table, against, http_providers, project, require, timed
from benchmarks.provider import question, serving
from benchmarks.startup import COUNCIL
from moot.providers.http.reading import MAX_REPLY_CHARACTERS
from moot_actors.calls.model import ModelError, Reply
from moot_actors.calls.replies import read_reply
from moot_actors.council.review import Brief

REPEATS = 3
TARGET = 2.5
MAX_MB = 150

# An opening, a part that is repeated, and an ending.
_REPLIES = {
    '`{"` over and over': ("", '{"', ""),
    "Objects nested without end": ("", '{"a":', ""),
    "Trailing commas between stray quotes": ("", '{"a":1,}"', ""),
    "A string of escapes that never closes": ('{"', "\\\\", ""),
    "Reasoning tags that never close": ("", "<think>", ""),
    "A list of empty findings": ('{"issues":[', "{},", "{}]}"),
}
_REFUSED = 3
# A child's peak memory starts from its parent's, so the parent is a small one.
_WITH_PEAK = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measure_replies() -> Table:
    sizes = (MAX_REPLY_CHARACTERS // 10, MAX_REPLY_CHARACTERS)
    rows = []
    for label, (opening, part, ending) in _REPLIES.items():
        texts = [opening + part * (size // len(part)) + ending for size in sizes]
        seconds = [median(_time_to_refuse(text) for _ in range(REPEATS)) for text in texts]
        rows.append([label, *(f"{each * 1000:.0f} ms" for each in seconds)])
    return Table(["Reply", *(f"{size:,} characters" for size in sizes)], rows)


def _time_to_refuse(text: str) -> float:
    prompt, began = Brief(question(0)).prompt(), time.process_time()
    try:
        read_reply(Reply(text), prompt)
    except ModelError:
        return time.process_time() - began
    raise SystemExit("bench: a malformed reply was accepted")


def measure_oversized() -> Table:
    with serving("instant") as provider, project(http_providers(provider.url)) as within:
        git = "git -c user.name=bench -c user.email=bench@example.invalid"
        timed(["sh", "-ec", f"git init -q; {git} commit -q --allow-empty -m base"], within)
        (within.folder.parent / "long.txt").write_text("x\n" * 2_000_000)
        for number in range(20):
            (within.folder / f"new{number}.txt").write_text("x\n" * 100_000)
        timed(COUNCIL, within)  # Compiles the bytecode.
        cases = {"`--file`": ["--file", "../long.txt"], "`--diff`": ["--diff"]}
        cases |= {f"{label} `--split`": [*flags, "--split"] for label, flags in cases.items()}
        rows = [_refusal(label, flags, within) for label, flags in cases.items()]
    return Table(["", "Plain council", "Refusal", f"Ratio (target {TARGET}×)", f"Peak ({MAX_MB} MB)"], rows)


def _refusal(label: str, flags: Sequence[str], within: Project) -> list[str]:
    command = [
        sys.executable,
        "-Sc",
        _WITH_PEAK,
        MOOT,
        "council",
        question(0),
        *flags,
        "--yes",
        "--format=json",
    ]
    pairs, peak_mb = [], 0.0
    for _ in range(REPEATS):
        floor, own = timed(COUNCIL, within), timed(command, within, _REFUSED)
        result, _, peak_kb = own.output.rstrip().rpartition("\n")
        require(json.loads(result)["status"] == "context_rejected", f"{label} was refused for another cause")
        pairs.append((floor.cpu, own.cpu))
        peak_mb = max(peak_mb, int(peak_kb) / 1024)
    ratio = Ratio.of(label, pairs, TARGET)
    figures = [against(f"{ratio.value:.2f}×", ratio.met), against(f"{peak_mb:.0f} MB", peak_mb <= MAX_MB)]
    return [label, f"{ratio.floor:.2f} s", f"{ratio.own:.2f} s", *figures]
