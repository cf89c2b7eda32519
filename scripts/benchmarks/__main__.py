"""Runs the benchmarks that are named, or all of them, and prints each one's table."""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks import (
    applying,
    arena,
    bad_input,
    callers,
    calls,
    campaign,
    commands,
    faults,
    flaky,
    grouping,
    history,
    page,
    peers,
    selection,
    startup,
    task_cost,
)

BENCHMARKS = {
    "faults": faults.measure,
    "racing": faults.measure_racing,
    "startup": startup.measure,
    "calls": calls.measure,
    "callers": callers.measure,
    "arena": arena.measure,
    "flaky": flaky.measure,
    "flaky-pytest": flaky.measure_with_pytest,
    "task-cost": task_cost.measure,
    "commands": commands.measure,
    "history": history.measure,
    "cancel": arena.measure_cancel,
    "replies": bad_input.measure_replies,
    "oversized": bad_input.measure_oversized,
    "apply": applying.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="`scripts/bench soak` and `scripts/bench accuracy` each have a --help of their own.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=", ".join([*BENCHMARKS, "campaign", "grouping", "selection PATH", "peers"]),
    )
    parser.add_argument("--cases", type=Path, metavar="FOLDER", help="labelled councils, for grouping")
    parser.add_argument("--pools", type=Path, metavar="PATH", help="labelled patches, for selection")
    parser.add_argument("--repository", type=Path, action="append", help="a git repository, for callers")
    parser.add_argument("--tasks", type=int, default=campaign.TASKS, help="20 or more, for campaign")
    parser.add_argument("--peers", action="store_true", help="install the peers, and measure them too")
    parser.add_argument("--write", action="store_true", help="rewrite the figures in the manual")
    options = parser.parse_args()

    if options.names[-2:-1] == ["selection"] and not options.pools:
        options.pools = Path(options.names.pop())
    available = dict(BENCHMARKS)
    if "campaign" in options.names:
        available["campaign"] = partial(campaign.measure, options.tasks)
    if options.pools:
        available["selection"] = partial(selection.measure, options.pools)
    if options.cases:
        available["grouping"] = partial(grouping.measure, options.cases)
    if options.repository:
        available["callers"] = partial(callers.measure, options.repository)
    if options.peers:
        available["peers"] = peers.measure
    if unknown := set(options.names) - set(available):
        parser.error(f"cannot run {', '.join(unknown)}; see --cases, --pools and --peers")

    tables = {}
    for name in options.names or available:
        began = time.monotonic()
        print(f"{name} ...", file=sys.stderr)
        tables[name] = available[name]()
        print(f"\n{tables[name]}\n\n{name} took {time.monotonic() - began:.0f} s\n", flush=True)
    if options.write:
        page.write(tables)


main()
