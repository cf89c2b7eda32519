"""Give an empty folder a commit's files, their dependencies, a private git folder and a sandbox."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from moot_sandbox.confinement.policy import Mount
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.project import Dependency, ImportGuard
from moot_sandbox.ecosystems.registry import ECOSYSTEMS
from moot_sandbox.git.program import git, join_paths
from moot_sandbox.git.staging import PLAIN, is_within
from moot_sandbox.workspace.checkout import Submodules, check_out
from moot_sandbox.workspace.config import WorkspaceConfig
from moot_sandbox.workspace.dependencies import provide, with_free_place
from moot_sandbox.workspace.files import copy, is_direct
from moot_sandbox.workspace.private_git import create_git_folder, object_mounts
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


async def provision(site: WorkspaceConfig, plot: WorktreeDir, commit: str) -> Provisioned:
    """Fill the empty worktree with `commit` and the dependencies, and return its sandbox.

    With namespaces the worktree appears at the checkout's path, so every path that was installed holds.
    """
    primary, relocated = site.primary, site.mechanism.has_namespaces
    inside = primary.root if relocated else plot.tree
    objects = plot.folder / "objects" if relocated else primary.git_dir / "objects"

    submodules = await check_out(primary, commit, plot)
    dependencies = with_free_place(site.dependencies, plot.tree)
    provided = tuple(each.path for each in dependencies)
    await _create_git(site, plot, commit, objects, provided)
    covers: list[Mount] = []
    for each in dependencies:
        covers += await provide(each, primary.root, plot.tree, inside, overlay=site.overlay)
    if relocated:
        objects.mkdir()  # A program's own mounts may show the folder around it, read-only.
        covers += await _protect(
            plot, (".git", *site.protected), inside, site.dependencies if site.overlay else ()
        )

    outer = [*site.tools.mounts, *object_mounts(primary, objects)]
    writable = [*outer, Mount(plot.git, "write"), Mount(plot.tree, "write", inside), *covers]
    read_only = [*outer, Mount(plot.git), Mount(plot.tree, "read", inside), *covers]
    sandbox = Sandbox(
        site.mechanism,
        cwd=inside,
        mounts=read_only if site.isolation.mode == "read-only" else writable,
        env=_variables(site, dependencies, inside),
        scratch=plot.scratch,
        network=site.isolation.network,
        memory_mb=site.isolation.memory_mb,
    )
    imports, sandbox = await site.imports.steer(sandbox)
    return Provisioned(sandbox, writable, provided, submodules, imports)


async def _create_git(
    site: WorkspaceConfig, plot: WorktreeDir, commit: str, objects: Path, provided: Iterable[str]
) -> None:
    patterns = "".join("\n/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in provided)
    shared = {**site.git_files, "info/exclude": site.git_files["info/exclude"] + os.fsencode(f"{patterns}\n")}
    create_git_folder(plot.git, site.primary, head=commit, index=plot.index, objects=objects, shared=shared)
    (plot.tree / ".git").write_bytes(os.fsencode(f"gitdir: {plot.git}\n"))
    # The git inside has no filters, and would show these files as changed.
    if filtered := [path for path in site.filtered if os.path.lexists(plot.tree / path)]:
        await git(
            site.primary.root,
            *("update-index", "--assume-unchanged", "-z", "--stdin"),
            stdin=join_paths(filtered),
            env={"GIT_INDEX_FILE": str(plot.git / "index")},
            settings=PLAIN,
            ok=(0, 128),
        )


async def _protect(
    plot: WorktreeDir, paths: Sequence[str], inside: Path, overlaid: Sequence[Dependency]
) -> list[Mount]:
    """Cover each path that exists with a read-only copy. A snapshot undoes changes to the others."""
    mounts = []
    for number, path in enumerate(paths):
        if holder := next((each for each in overlaid if is_within(path, [each.path])), None):
            mounts.append(Mount(holder.source / Path(path).relative_to(holder.path), "read", inside / path))
        elif is_direct(plot.tree, path) and (plot.tree / path).exists():
            await copy(plot.tree / path, plot.originals / str(number))
            mounts.append(Mount(plot.originals / str(number), "read", inside / path))
    return mounts


def _variables(site: WorkspaceConfig, dependencies: Sequence[Dependency], inside: Path) -> dict[str, str]:
    """The project's own programs come first on the path."""
    layers = [
        *(each.activate(inside, dependencies, site.primary.prefix) for each in ECOSYSTEMS),
        site.tools.env,
    ]
    path = ":".join(filter(None, (layer.get("PATH") for layer in layers)))
    return {name: value for layer in reversed(layers) for name, value in layer.items()} | {"PATH": path}
