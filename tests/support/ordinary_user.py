"""Run tests a second time without privileges, when the suite runs as root."""

import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.toolchains import skip_without

NOBODY = 65534
REPOSITORY = Path(__file__).parents[2]


def rerun_as_ordinary_user(test_file, select=None):
    """Run the file's tests, or those that match the `-k` expression `select`, and fail if any fails.

    Call it from a test with `ordinary_user` in its name, which is left out of the second run.
    """
    if os.geteuid() != 0:
        pytest.skip("the whole suite is running as an ordinary user")
    skip_without("bubblewrap")
    selection = f"({select}) and not ordinary_user" if select else "not ordinary_user"
    with tempfile.TemporaryDirectory(prefix="moot-user-") as folder:
        os.chown(folder, NOBODY, NOBODY)
        done = subprocess.run(
            [
                *_with_python_reachable(),
                *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
                *(
                    sys.executable,
                    "-m",
                    "pytest",
                    "-q",
                    "-p",
                    "no:cacheprovider",
                    f"--basetemp={folder}/tests",
                ),
                *(f"--rootdir={REPOSITORY}", "-k", selection, str(test_file)),
            ],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": folder, "LANG": "C.UTF-8", "MOOT_TEST_NO_SKIPS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]


def _with_python_reachable():
    """Python or the repository may lie in root's home. A private view shows just those parts of it."""
    needed = sorted({Path(sys.base_prefix).resolve(), Path(sys.prefix).resolve(), REPOSITORY.resolve()})
    closed = {
        path: next((up for up in reversed(path.parents) if not up.stat().st_mode & stat.S_IXOTH), None)
        for path in needed
    }
    words = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent"]
    for folder in set(filter(None, closed.values())):
        words += ["--tmpfs", str(folder)]
    for path, folder in closed.items():
        if folder:
            words += ["--dir", str(path), "--ro-bind", str(path), str(path)]
    return words
