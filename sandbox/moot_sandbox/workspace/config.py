"""What all the worktrees of one run have in common, found out once."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from moot_sandbox.confinement.policy import Grant, Isolation, Mechanism
from moot_sandbox.ecosystems.project import Dependency, ImportGuard, Project
from moot_sandbox.git.filters import filtered_paths
from moot_sandbox.git.partial import absent_files
from moot_sandbox.git.program import git_text, resolve
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.private_git import shared_files
from moot_sandbox.workspace.project import describe_project, grant_tools, guard_imports
from moot_sandbox.workspace.worktree_dir import branch_folders


@dataclass(frozen=True, kw_only=True)
class WorkspaceConfig:
    checkout: UserCheckout
    isolation: Isolation
    mechanism: Mechanism
    environ: Mapping[str, str]
    overlay: bool
    """Whether dependency folders are laid over the worktree rather than copied into it."""
    branch_folder: str
    protected: tuple[str, ...]
    project: Project
    variables: Mapping[str, str]
    """The user's own that were asked for."""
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
