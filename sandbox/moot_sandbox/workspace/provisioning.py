"""Give a commit's files their dependencies, a private git folder and a sandbox."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from moot_sandbox.confinement.policy import Mount
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.project import Dependency, ImportGuard
from moot_sandbox.ecosystems.registry import ECOSYSTEMS
from moot_sandbox.git.program import git, join_paths, split_paths
from moot_sandbox.git.staging import PLAIN, is_within
from moot_sandbox.workspace.builds import is_outdated_by
from moot_sandbox.workspace.checkout import Submodules
from moot_sandbox.workspace.config import WorkspaceConfig
from moot_sandbox.workspace.dependencies import provide, with_free_place
from moot_sandbox.workspace.files import copy, is_direct
from moot_sandbox.workspace.history import lend_commit
from moot_sandbox.workspace.private_git import concealed_folders, create_git_folder
from moot_sandbox.workspace.shared import SharedFiles
from moot_sandbox.workspace.worktree_dir import WorktreeDir


@dataclass(frozen=True)
class Provisioned:
    """A worktree that is ready for commands."""

    sandbox: Sandbox
    writable_mounts: Sequence[Mount]
    """For `setup`, which writes even in read-only mode."""
    provided: tuple[str, ...]
    submodules: Submodules
    imports: ImportGuard
    outdated: Sequence[str]
    """The checkout's built files that were left out, since this commit changes their source."""


async def provision(
    config: WorkspaceConfig,
    worktree_dir: WorktreeDir,
    commit: str,
    shared: SharedFiles,
    submodules: Submodules,
) -> Provisioned:
    """Give the checked-out files of `commit` their dependencies, and return their sandbox.

    With namespaces the worktree appears at the checkout's path, so every path that was installed holds.
    """
    checkout, relocated = config.checkout, config.mechanism.has_namespaces
    inside = checkout.root if relocated else worktree_dir.tree

    outdated = await _outdated(config, commit)
    fitting = (each for each in config.dependencies if each.path not in outdated)
    dependencies = with_free_place(fitting, worktree_dir.tree)
    provided = tuple(each.path for each in dependencies)
    await _create_git(config, worktree_dir, commit, shared, provided)
    if commit != checkout.commit:
        await lend_commit(checkout, commit, worktree_dir.git / "objects")
    covers: list[Mount] = []
    for each in dependencies:
        covers += await provide(each, checkout.root, worktree_dir.tree, inside, overlay=config.overlay)
    if relocated:
        covers += await _protect(
            worktree_dir, (".git", *config.protected), inside, config.dependencies if config.overlay else ()
        )

    outer = [*config.tools.mounts, Mount(shared.objects)]
    writable = [*outer, Mount(worktree_dir.git, "write"), Mount(worktree_dir.tree, "write", inside), *covers]
    read_only = [*outer, Mount(worktree_dir.git), Mount(worktree_dir.tree, "read", inside), *covers]
    sandbox = Sandbox(
        config.mechanism,
        cwd=inside,
        mounts=read_only if config.isolation.mode == "read-only" else writable,
        env=_variables(config, dependencies, inside),
        scratch=worktree_dir.scratch,
        network=config.isolation.network,
        memory_mb=config.isolation.memory_mb,
        concealed=concealed_folders(checkout, worktree_dir),
    )
    imports, sandbox = await config.imports.steer(sandbox)
    return Provisioned(sandbox, writable, provided, submodules, imports, outdated)


async def _outdated(config: WorkspaceConfig, commit: str) -> list[str]:
    checkout = config.checkout
    if not (built := [each.path for each in config.dependencies if each.is_built]):
        return []
    # With no second commit, git compares with the user's files, from which those were built.
    listed = await git(checkout.root, "diff", "--name-only", "--no-renames", "-z", commit, "--")
    changed = [
        path for path in split_paths(listed) if path not in checkout.changed or commit != checkout.commit
    ]
    return [path for path in built if is_outdated_by(path, changed)]


async def _create_git(
    config: WorkspaceConfig,
    worktree_dir: WorktreeDir,
    commit: str,
    shared: SharedFiles,
    provided: Iterable[str],
) -> None:
    patterns = "".join("\n/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in provided)
    files = {
        **config.git_files,
        "packed-refs": shared.tags,
        "info/exclude": config.git_files["info/exclude"] + os.fsencode(f"{patterns}\n"),
    }
    create_git_folder(
        worktree_dir.git,
        config.checkout,
        head=commit,
        index=worktree_dir.index,
        objects=shared.objects,
        shared=files,
    )
    (worktree_dir.tree / ".git").write_bytes(os.fsencode(f"gitdir: {worktree_dir.git}\n"))
    # The git inside has no filters, and would show these files as changed.
    if filtered := [path for path in config.filtered if os.path.lexists(worktree_dir.tree / path)]:
        await git(
            config.checkout.root,
            *("update-index", "--assume-unchanged", "-z", "--stdin"),
            stdin=join_paths(filtered),
            env={"GIT_INDEX_FILE": str(worktree_dir.git / "index")},
            settings=PLAIN,
            ok=(0, 128),
        )


async def _protect(
    worktree_dir: WorktreeDir, paths: Sequence[str], inside: Path, overlaid: Sequence[Dependency]
) -> list[Mount]:
    """Cover each path that exists with a read-only copy. A snapshot undoes changes to the others."""
    mounts = []
    for number, path in enumerate(paths):
        if holder := next((each for each in overlaid if is_within(path, [each.path])), None):
            mounts.append(Mount(holder.source / Path(path).relative_to(holder.path), "read", inside / path))
        elif is_direct(worktree_dir.tree, path) and (worktree_dir.tree / path).exists():
            await copy(worktree_dir.tree / path, worktree_dir.originals / str(number))
            mounts.append(Mount(worktree_dir.originals / str(number), "read", inside / path))
    return mounts


def _variables(config: WorkspaceConfig, dependencies: Sequence[Dependency], inside: Path) -> dict[str, str]:
    """The project's own programs come first on the path."""
    project = replace(config.project, dependencies=list(dependencies))
    layers = [
        {name: value for name, value in config.variables.items() if name != "PATH"},
        *(each.activate(inside, project, config.checkout.prefix) for each in ECOSYSTEMS),
        config.tools.env,
    ]
    path = ":".join(filter(None, (layer.get("PATH") for layer in layers)))
    return {name: value for layer in reversed(layers) for name, value in layer.items()} | {"PATH": path}
