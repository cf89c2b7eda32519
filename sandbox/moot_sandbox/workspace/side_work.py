"""Save what a contestant stashed or left on another branch, which is not part of its patch."""

import os
from collections.abc import Mapping
from pathlib import Path

from moot_sandbox.confinement.policy import Mechanism, Mount
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.toolchains import toolchains
from moot_sandbox.workspace.files import delete
from moot_sandbox.workspace.history import lend_history
from moot_sandbox.workspace.private_git import concealed_folders
from moot_sandbox.workspace.worktree_dir import Manifest, WorktreeDir

_SIDE_WORK = r"""
git log --patch --binary --diff-merges=first-parent --source --branches \
    $(git log --walk-reflogs --format=%H refs/stash -- 2>/dev/null) --not HEAD "$1" --
"""
_NAME = "side-work.patch"


async def write_side_work(
    worktree_dir: WorktreeDir, manifest: Manifest, mechanism: Mechanism, environ: Mapping[str, str]
) -> list[str]:
    """Write the side work to a patch file beside the worktree, and return a note if there is any."""
    if not os.path.lexists(worktree_dir.git / "logs"):  # It has not committed, switched or stashed.
        return []
    # This git runs under the contestant's config, so it too sees only the base's history.
    objects, checkout = worktree_dir.folder / "export/history", manifest.checkout
    await delete(objects)
    await lend_history(checkout, worktree_dir.state_folder, objects)
    sandbox = Sandbox(
        mechanism,
        cwd=worktree_dir.git,
        mounts=[Mount(objects), Mount(worktree_dir.git)],
        env={"GIT_DIR": str(worktree_dir.git), "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{objects}"'},
        scratch=worktree_dir.folder / "export/scratch",
        concealed=concealed_folders(checkout, worktree_dir),
    )
    sandbox = sandbox.granted(toolchains(environ, project=manifest.root))
    done = await sandbox.run(["sh", "-c", _SIDE_WORK, "sh", manifest.base], timeout=20)
    if not done.stdout:
        return []
    file = worktree_dir.folder / _NAME
    file.write_bytes(done.stdout)
    return [
        f"Its stash and other branches are not in its patch. They are in {file}, "
        f"which `moot clean` moves to {side_work_folder(worktree_dir.folder.parent)}."
    ]


def side_work_folder(run_folder: Path) -> Path:
    """Where a run's side work is once its worktrees are freed."""
    return run_folder.parent.with_name("side-work") / run_folder.name


def rescue_side_work(worktree_dir: WorktreeDir) -> None:
    """Move it out of a folder that is about to be deleted. A seat may have been tried before."""
    if (file := worktree_dir.folder / _NAME).exists():
        folder = side_work_folder(worktree_dir.folder.parent)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (folder / f"{worktree_dir.folder.name}.patch").open("ab") as kept:
            kept.write(file.read_bytes())
        file.unlink()
