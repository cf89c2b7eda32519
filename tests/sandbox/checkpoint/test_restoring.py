"""Whatever commands do to a folder, its checkpoint restores it."""

import random
import subprocess

import pytest
import trio

from moot_sandbox.checkpoint.entries import Copies, differences
from moot_sandbox.checkpoint.journal import Changes
from moot_sandbox.checkpoint.restoring import Restoration
from moot_sandbox.checkpoint.scanning import Scanner
from support.ordinary_user import rerun_as_ordinary_user
from support.repos import write

FILES = ["a", "-b", "src/a", "src/deep/a", "dist/a", "dist/deep/a"]
PATHS = [*FILES, "src", "src/deep", "dist", "dist/deep", "new", "src/new", "dist/new"]
COMMANDS = [
    "rm -rf {0}",
    "echo changed >>{0}",
    "mv {0} {1}",
    "cp -a {0} {1}",
    "rm -rf {0}; mkdir -p {0}/inner",
    "rm -rf {0}; echo file >{0}",
    "rm -rf {0}; ln -s nowhere {0}",
    "rm -rf {0}; mkfifo {0}.pipe",
    "chmod 500 {0}",
    "chmod 0 {0} $(dirname {0})",
]


def picture(folder):
    def content(path):
        return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

    return {path: (path.lstat().st_mode, content(path)) for path in [folder, *folder.rglob("*")]}


def record_random_steps(project, copies, generator):
    scanner = Scanner(root=project, copies=copies, generated={"dist"}, largest=1_000)
    changes, before = Changes(), scanner.scan(())
    for _ in range(6):
        command = generator.choice(COMMANDS).format(*(project / path for path in generator.sample(PATHS, 2)))
        subprocess.run(["sh", "-c", command], capture_output=True, check=False)
        after = scanner.scan(before)
        changes.add(differences(before, after))
        before = after
    return changes


@pytest.mark.parametrize("seed", range(25))
async def test_random_commands_are_undone(tmp_path, seed):
    project, copies = tmp_path / "project", Copies(tmp_path / "copies")
    copies.folder.mkdir()
    write(project, {path: path for path in FILES})
    original = picture(project)
    changes = await trio.to_thread.run_sync(record_random_steps, project, copies, random.Random(seed))
    assert changes.by_path

    restoration = Restoration(project, copies, changes, {"dist"}, force=False)
    assert (restoration.conflicts, restoration.lost, restoration.rebuilt) == (set(), [], [])
    restoration.carry_out(tmp_path / "replaced")
    assert picture(project) == original
    assert Restoration(project, copies, changes, {"dist"}, force=False).wanted == {}


def test_permissions_bind_an_ordinary_user():
    rerun_as_ordinary_user(__file__, "random_commands")
