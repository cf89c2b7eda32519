"""Input, output, exit codes and limits."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot_sandbox.confinement.process import Capture
from support.ordinary_user import rerun_as_ordinary_user
from support.sandboxes import MECHANISMS, make_sandbox


@pytest.fixture(params=MECHANISMS)
async def sandbox(request, tmp_path):
    return await make_sandbox(request.param, tmp_path, memory_mb=150)


async def test_bytes_go_through_unchanged(sandbox):
    data = bytes(range(256)) * 8192
    done = await sandbox.run(["sh", "-c", "cat; echo oops >&2; exit 3"], stdin=data)
    assert (done.stdout, done.stderr, done.exit_code) == (data, b"oops\n", 3)


async def test_a_command_need_not_read_its_input(sandbox):
    assert (await sandbox.run(["true"], stdin=b"x" * 1_000_000)).ok


async def test_arguments_stay_arguments(sandbox):
    words = ["a b", "$(echo x)", "--bind", "*", "", "naïve\n"]
    done = await sandbox.run(["printf", "%s|", *words])
    assert done.stdout.decode() == "".join(f"{word}|" for word in words)


async def test_merged_streams_keep_their_order_and_are_passed_on(sandbox):
    seen = []
    done = await sandbox.run(
        ["sh", "-c", "echo 1; echo 2 >&2; echo 3"], merge_stderr=True, on_stdout=seen.append
    )
    assert done.stdout == b"".join(seen) == b"1\n2\n3\n"


async def test_a_command_that_cannot_start_says_why(sandbox):
    missing = await sandbox.run(["no-such-program"])
    assert missing.exit_code == 127
    assert b"no-such-program" in missing.stderr
    for argument, cause in ("x" * 300_000, b"too long"), ("a\0b", b"null byte"):
        done = await sandbox.run(["echo", argument])
        assert done.exit_code == 126
        assert cause in done.stderr


async def test_a_closed_pipe_ends_its_writer_quietly(sandbox):
    done = await sandbox.run(["sh", "-c", "yes | head -1"])
    assert (done.stdout, done.stderr) == (b"y\n", b"")


async def test_the_time_limit_is_named(sandbox):
    done = await sandbox.run(["sleep", "100"], timeout=0.2)
    assert (done.ok, done.limit, done.limit_message) == (False, "time", "exceeded the time limit of 0.2 s")


async def test_a_flood_is_ended_and_named(sandbox):
    done = await sandbox.run(["sh", "-c", "echo first; yes"], max_output=1_000_000, keep=100)
    assert (done.limit, done.limit_message) == ("output", "exceeded the output limit of 1,000,000 bytes")
    assert done.stdout.startswith(b"first\n")
    assert len(done.stdout) < 200


async def test_long_output_keeps_its_head_and_tail(sandbox):
    done = await sandbox.run(["seq", "100000"], keep=14)
    assert done.ok
    assert done.stdout == b"1\n2\n3\n4\n[... 588,881 bytes left out ...]\n100000\n"


async def test_memory_is_counted_over_the_whole_tree(sandbox):
    hog = "import time; held = b'x' * (60 << 20); time.sleep(100)"
    three_daemons = 'for _ in 1 2 3; do (setsid "$0" -S -c "$1" &); done; sleep 100'
    done = await sandbox.run(["sh", "-c", three_daemons, sys.executable, hog])
    assert done.limit == "memory"
    assert "150 MB; raise isolation.memoryMb" in done.limit_message


async def test_memory_that_is_shared_counts_once(sandbox):
    four_sharers = "import os, time; held = b'x' * (60 << 20); os.fork(); os.fork(); time.sleep(0.6)"
    assert (await sandbox.run([sys.executable, "-S", "-c", four_sharers])).ok


@given(st.lists(st.binary(max_size=20)), st.integers(1, 40))
def test_what_is_kept_does_not_depend_on_the_chunks(chunks, keep):
    capture, whole = Capture(keep), b"".join(chunks)
    for chunk in chunks:
        capture.add(chunk)
    if len(whole) <= keep:
        assert capture.kept() == whole
    else:
        gap = f"\n[... {len(whole) - keep} bytes left out ...]\n".encode()
        assert capture.kept() == whole[: keep // 2] + gap + whole[-(keep - keep // 2) :]


def test_the_limits_hold_for_an_ordinary_user():
    rerun_as_ordinary_user(__file__, "named or memory")
