"""Read a worktree's files with git, and take the result into the checkout.

Git runs whatever a working tree's settings tell it to. So this git runs in a sandbox, with a git folder
that the contestant never saw, and the host takes in only checked objects.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from moot_sandbox.confinement.policy import Mechanism, Mount
from moot_sandbox.confinement.process import Completed
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.toolchains import toolchains
from moot_sandbox.git.program import GitError, split_paths
from moot_sandbox.git.transfer import Quarantine
from moot_sandbox.workspace.files import delete, is_plain_file
from moot_sandbox.workspace.private_git import create_git_folder, object_folders, shared_files
from moot_sandbox.workspace.worktree_dir import Manifest, WorktreeDir

PACK_INDEX = r"""
tree=$(git write-tree --missing-ok) || exit
printf '%s\n--not\nHEAD^{tree}\n' "$tree" |
    git pack-objects --quiet --revs --local --window=0 --missing=allow-any --stdout \
    >"$GIT_DIR/snapshot.pack" || exit
echo "$tree"
"""
"""A script that packs what the index has beyond HEAD, and prints its tree's id."""


@dataclass(frozen=True)
class Export:
    """Its scripts find the index of whoever worked in the tree at `$THEIR_INDEX`."""

    manifest: Manifest
    git_folder: Path
    sandbox: Sandbox

    @classmethod
    async def open(
        cls,
        worktree_dir: WorktreeDir,
        manifest: Manifest,
        mechanism: Mechanism,
        environ: Mapping[str, str],
        *,
        head: str,
        their_index: Path,
    ) -> Self:
        checkout, folder = manifest.checkout, worktree_dir.folder / "export"
        git_folder, objects = folder / "git", manifest.git_dir / "objects"
        await delete(folder)
        shared = await shared_files(checkout, environ)
        create_git_folder(
            git_folder, checkout, head=head, index=worktree_dir.index, objects=objects, shared=shared
        )
        mounts = [
            *map(Mount, object_folders(objects)),
            Mount(worktree_dir.tree, "write"),
            Mount(git_folder, "write"),
        ]
        if is_plain_file(their_index):
            mounts.append(Mount(their_index))
        else:
            their_index = git_folder / "index"
        env = {
            "GIT_DIR": str(git_folder),
            "GIT_WORK_TREE": str(worktree_dir.tree),
            "THEIR_INDEX": str(their_index),
        }
        sandbox = Sandbox(mechanism, worktree_dir.tree, mounts, env, folder / "scratch")
        return cls(manifest, git_folder, sandbox.granted(toolchains(environ, project=manifest.root)))

    async def run(self, script: str, *arguments: str, stdin: bytes = b"") -> Completed:
        done = await self.sandbox.run(["sh", "-c", script, "sh", *arguments], stdin=stdin, keep=64_000)
        if not done.ok:
            said = " ".join(done.stderr.decode(errors="replace").split())[-400:]
            raise GitError(f"git could not read the worktree: {done.limit_message or said}")
        return done

    def listed(self, name: str) -> list[str]:
        """Return the NUL-separated list that a script wrote to `$GIT_DIR/NAME`. Stdout has a size limit."""
        return split_paths((self.git_folder / name).read_bytes())

    async def unpack(self) -> Quarantine:
        """Check what `PACK_INDEX` packed, and hold it outside the checkout."""
        pack, folder = self.git_folder / "snapshot.pack", self.git_folder.with_name("objects")
        return await Quarantine.of(pack, self.manifest.root, self.manifest.git_dir, folder)
