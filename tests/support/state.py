"""Values for a state folder, and other processes that use one."""

import resource
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from moot.state.ledger import LedgerLine
from moot.state.stored_run import NewRun
from moot_actors.council.results import CouncilResult

PROGRAM = """\
import sys
from pathlib import Path
import trio
sys.path.insert(0, {tests!r})
from moot.state.folder import open_state
{imports}

async def main():
    async with open_state(Path({folder!r})) as state:
        print("ready", flush=True)
        sys.stdin.readline()
{body}

trio.run(main)
"""


@contextmanager
def processes(folder, body, *, count=1, imports=""):
    """Start them, let all go at once, and kill what is left. `sys.argv[1]` numbers them."""
    program = PROGRAM.format(
        tests=str(Path(__file__).parents[1]),
        folder=str(folder),
        imports=imports,
        body=textwrap.indent(textwrap.dedent(body), " " * 8),
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen([sys.executable, "-c", program, str(n)], **pipes) for n in range(count)]
    try:
        for child in children:
            assert child.stdout.readline() == "ready\n"
        for child in children:
            child.stdin.write("\n")
            child.stdin.flush()
        yield children
    finally:
        for child in children:
            with child:
                child.kill()


def outputs(children):
    texts = [child.stdout.read().strip() for child in children]
    assert [child.wait() for child in children] == [0] * len(children)
    return texts


def new_run(id="run-1", **changes):
    facts = {"project": Path("/project"), "tool": "council", "title": "Is it safe?", "request": '{"q": 1}'}
    return NewRun(id=id, **{**facts, **changes})


def result_of(run_id="run-1", status="ok"):
    return CouncilResult(run_id=run_id, status=status, message="Done.", question="Is it safe?")


def ledger_line(**changes):
    facts = {
        "time": datetime.now(UTC),
        "run_id": "run-1",
        "tool": "council",
        "member": "p/m",
        "phase": "review",
        "outcome": "ok",
        "duration_ms": 1000,
        "timeout_ms": 60_000,
        "input_tokens": 10,
        "output_tokens": 5,
        "cost_usd": 0.25,
        "prompt_sha256": "0" * 64,
    }
    return LedgerLine(**{**facts, **changes})


@contextmanager
def no_file_may_grow_past(size):
    """As on a full disk, writes fall short and then fail. It holds for the whole process."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
