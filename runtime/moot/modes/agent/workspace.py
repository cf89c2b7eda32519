"""The sandbox in which the single agent works on the user's own folder."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from moot.config.files import PROJECT_FILE_NAMES, user_file
from moot.config.loading import LoadedConfig
from moot.modes.agent.protection import Protection
from moot.state.folder import state_folder
from moot_actors.kernel.results import IsolationReport
from moot_sandbox.confinement.host import network_settings
from moot_sandbox.confinement.mechanisms import choose_mechanism
from moot_sandbox.confinement.policy import Grant, Isolation, Mount
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.project import INCLUDE_FILE
from moot_sandbox.ecosystems.registry import collect
from moot_sandbox.ecosystems.toolchains import installation, toolchains
from moot_sandbox.git.program import GitError, git, git_text, split_paths
from moot_sandbox.workspace.hidden import Hidden, find_hidden

_TOOL_FOLDERS = collect(lambda ecosystem: ecosystem.layout.tool_folders)


@dataclass(frozen=True)
class AgentWorkspace:
    isolation: Isolation
    protection: Protection
    outside_access: Grant
    """What commands see beside the workspace."""

    @property
    def has_network(self) -> bool:
        return self.isolation.network or self.isolation.mode == "full-access"

    def sandbox(self, scratch: Path) -> Sandbox:
        workspace = self.protection.workspace
        mounts = [Mount(workspace)]
        if self.isolation.mode != "read-only":
            mounts = [Mount(workspace, "write"), *self.protection.mounts()]
        mechanism, memory_mb = self.protection.mechanism, self.isolation.memory_mb
        bare = Sandbox(
            mechanism, workspace, mounts, {}, scratch, self.has_network, memory_mb, self.protection.hidden
        )
        return bare.granted(self.outside_access)

    def report(self) -> IsolationReport:
        mechanism = self.protection.mechanism
        gaps = [] if self.isolation.mode == "read-only" else self.protection.gaps()
        return IsolationReport(
            mode=self.isolation.mode,
            mechanism=mechanism.name,
            network=self.has_network,
            unprotected=[*gaps, *mechanism.unprotected],
            standing_limits=mechanism.standing_limits,
        )


async def inspect_workspace(
    project: Path, isolation: Isolation, loaded: LoadedConfig, environ: Mapping[str, str]
) -> AgentWorkspace:
    """Work out what the agent may see and change. Writes nothing. Raises `SandboxUnavailable`."""
    mechanism = await choose_mechanism(isolation.mode)
    root, git_dirs, submodules = await _repository(project)
    configs = [*loaded.files, loaded.editable, user_file(), *(project / name for name in PROJECT_FILE_NAMES)]
    protected = [project / ".git", *(Path(os.path.normpath(root / name)) for name in isolation.protected)]
    state = state_folder(environ).resolve()
    if not project.is_relative_to(state):  # An arena's worktrees are in there.
        protected.append(state)
    # Git needs the rest of the checkout, unless that is the home folder, as with a repository of dot files.
    readable = [] if Path.home().is_relative_to(root) else [root, *git_dirs]
    hidden = Hidden({}, [])
    if mechanism.confines:
        hidden = await find_hidden(root if readable else project, readable[1:])
        # By editing the include file, an agent could make the next run show it any secret.
        protected += [*hidden.repositories, root / INCLUDE_FILE]
    protection = Protection(
        workspace=project,
        mechanism=mechanism,
        config_files=tuple(dict.fromkeys(configs)),
        others=tuple(dict.fromkeys((*protected, *git_dirs, *submodules))),
        hidden=hidden.substitutes,
    )
    grants = [_tools(project, root, environ), *([network_settings(environ)] if isolation.network else [])]
    mounts = (*map(Mount, readable), *(mount for grant in grants for mount in grant.mounts))
    env = {name: value for grant in grants for name, value in grant.env.items()}
    return AgentWorkspace(isolation, protection, Grant(mounts, env))


async def _repository(project: Path) -> tuple[Path, list[Path], list[Path]]:
    """The checkout's root, its git folders and its submodules' `.git`. The project need not be in one."""
    with suppress(GitError):
        found = await git_text(project, "rev-parse", "--show-toplevel", "--git-common-dir")
        root, git_dir = (Path(os.path.normpath(project / line)) for line in found.split("\n", 1))
        listing = ("config", "--file", ".gitmodules", "-z", "--get-regexp", r"\.path$")
        entries = split_paths(await git(root, *listing, ok=(0, 1, 128)))
        links = (root / entry.partition("\n")[2] / ".git" for entry in entries)
        return root, [git_dir], [link for link in links if os.path.lexists(link)]
    return project, [], []


def _tools(project: Path, root: Path, environ: Mapping[str, str]) -> Grant:
    """The user's toolchains, with the project's own environment first on PATH."""
    users = toolchains(environ, project=root)
    own = [
        top / name
        for top in dict.fromkeys((project, root))
        for name in _TOOL_FOLDERS
        if (top / name).is_dir()
    ]
    links = [folder / "python" for folder in own if _leads_to_an_installed_python(folder / "python", root)]
    pythons = [mount for link in links for mount in installation(link, environ).mounts]
    path = ":".join([*map(str, own), users.env["PATH"]])
    return Grant((*users.mounts, *pythons), {**users.env, "PATH": path})


def _leads_to_an_installed_python(link: Path, root: Path) -> bool:
    """The agent can write this link, so it must not be able to expose any other file."""
    real = Path(os.path.realpath(link))
    is_python = real.name.startswith(("python", "pypy")) and real.is_file() and os.access(real, os.X_OK)
    return is_python and not real.is_relative_to(root)
