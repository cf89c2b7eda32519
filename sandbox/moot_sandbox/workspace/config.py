"""What all the worktrees of one run have in common, and a digest of it for caching check results."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from moot_sandbox.confinement.policy import Grant, Isolation, Mechanism
from moot_sandbox.ecosystems.project import Dependency, ImportGuard, Project
from moot_sandbox.ecosystems.registry import collect
from moot_sandbox.git.filters import filtered_paths
from moot_sandbox.git.program import git_text, resolve
from moot_sandbox.git.user_checkout import UserCheckout, absent_files
from moot_sandbox.workspace.private_git import shared_files
from moot_sandbox.workspace.project import describe_project, grant_tools, guard_imports
from moot_sandbox.workspace.worktree_dir import branch_folders

_LIBRARIES = collect(lambda each: each.toolchain.library_folders)


@dataclass(frozen=True, kw_only=True)
class WorkspaceConfig:
    checkout: UserCheckout
    isolation: Isolation
    mechanism: Mechanism
    environ: Mapping[str, str]
    overlay: bool
    """Whether dependency folders are mounted as overlays rather than copied into the worktree."""
    branch_folder: str
    protected: tuple[str, ...]
    project: Project
    variables: Mapping[str, str]
    """The user's environment variables that the config passes on."""
    absent: Sequence[str]
    """The files that a partial clone lacks and cannot fetch."""
    tools: Grant
    git_files: dict[str, bytes]
    filtered: list[str]
    imports: ImportGuard

    @property
    def dependencies(self) -> list[Dependency]:
        return self.project.dependencies


async def survey(
    checkout: UserCheckout,
    run_id: str,
    isolation: Isolation,
    mechanism: Mechanism,
    environ: Mapping[str, str],
    *,
    overlay: bool,
    commands: Sequence[str],
    variables: Iterable[str],
) -> WorkspaceConfig:
    root = checkout.root
    project = await describe_project(checkout, commands, environ, overlays=mechanism.overlays)
    tools = grant_tools(project)
    usual, other = branch_folders(run_id)
    return WorkspaceConfig(
        checkout=checkout,
        isolation=isolation,
        mechanism=mechanism,
        environ=environ,
        overlay=overlay,
        branch_folder=other if await resolve(root, "refs/heads/moot") else usual,
        protected=_within(root, (*checkout.config_paths, *isolation.protected, *await _hooks(root))),
        project=project,
        variables={name: environ[name] for name in variables if name in environ},
        absent=await absent_files(checkout),
        tools=tools,
        git_files=await shared_files(checkout, environ),
        filtered=await filtered_paths(root),
        imports=await guard_imports(project, tools),
    )


async def _hooks(root: Path) -> list[str]:
    """A hooks folder among the files would have the user's next `git status` run a contestant's script."""
    folder = await git_text(root, "config", "--type=path", "--get-all", "core.hooksPath", ok=(0, 1))
    return [path for path in folder.split("\n") if Path(path).parts[:1] not in ((), (".git",))]


def _within(root: Path, written: Iterable[str]) -> tuple[str, ...]:
    """The paths as git spells them. Those outside the checkout are out of reach anyway."""
    paths = (Path(os.path.normpath(root / path)) for path in written)
    return tuple(sorted({str(path.relative_to(root)) for path in paths if path.is_relative_to(root)}))


def environment_digest(config: WorkspaceConfig) -> str:
    """Return a digest that changes when a dependency, a tool, a variable or the sandbox does."""
    digest = hashlib.sha256()
    settings = (
        version("moot"),
        config.mechanism,
        config.tools,
        config.variables,
        config.absent,
        config.checkout.prefix,
    )
    digest.update(ascii((settings, config.environ.get("CONDA_PREFIX"), config.dependencies)).encode())
    programs = [Path(folder) for folder in config.tools.env["PATH"].split(":")]
    libraries = (
        each for folder in programs for glob in _LIBRARIES for each in sorted(folder.parent.glob(glob))
    )
    # Others write to an overlaid cache all the time, and what is in it changes no outcome.
    shown = (mount.source for mount in config.tools.mounts if mount.access != "overlay")
    within = (path for each in config.dependencies for path in _walk(each.source))
    for path in map(str, (*programs, *libraries, *shown, *config.project.programs, *within)):
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            digest.update(b"%s %d %d\0" % (os.fsencode(path), status.st_size, status.st_ctime_ns))
    return digest.hexdigest()


def _walk(source: Path) -> Iterator[str]:
    if not source.is_dir():
        yield str(source)
    for folder, folders, names in os.walk(source):
        folders[:] = sorted(name for name in folders if name not in ("__pycache__", ".cache", ".vite"))
        yield from (f"{folder}/{name}" for name in sorted(names))
