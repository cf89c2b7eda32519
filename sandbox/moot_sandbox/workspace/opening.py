"""Open a run's worktrees, each with its files, its dependencies, a private git folder and a sandbox."""

import re
import secrets
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from moot_sandbox.confinement.host import network_settings
from moot_sandbox.confinement.policy import Isolation, Mechanism
from moot_sandbox.confinement.process import Completed
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.git.branches import checked_out_at
from moot_sandbox.git.program import IDENTITY, GitError, git, list_paths, resolve
from moot_sandbox.git.staging import with_contents
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.workspace.builds import keep_build, start_from_build
from moot_sandbox.workspace.checkout import Submodules, check_out
from moot_sandbox.workspace.config import WorkspaceConfig, survey
from moot_sandbox.workspace.dependencies import withheld_paths
from moot_sandbox.workspace.installing import Installation, Installer, InstallSettings
from moot_sandbox.workspace.intent import watch_staging
from moot_sandbox.workspace.kept import is_in_use
from moot_sandbox.workspace.lifecycle import (
    MAX_CLEANUP_SECONDS,
    as_git_error,
    claimed,
    discard,
    hand_over,
    refresh,
    remove_worktree,
    removed_on_failure,
    set_aside,
)
from moot_sandbox.workspace.pool import fill, give_back
from moot_sandbox.workspace.provisioning import Provisioned, provision
from moot_sandbox.workspace.shared import SharedFolder
from moot_sandbox.workspace.snapshot import Draft, Snapshot, commit_tree, is_unsaved, save
from moot_sandbox.workspace.worktree_dir import Manifest, WorktreeDir, slug


class Workspace:
    def __init__(
        self,
        config: WorkspaceConfig,
        worktree_dir: WorktreeDir,
        provisioned: Provisioned,
        installation: Installation | None = None,
    ) -> None:
        self.installation = installation or Installation(config)
        self._config = config
        self._worktree_dir = worktree_dir
        self._provisioned = provisioned
        self._imports = provisioned.imports
        self._set_up = False
        self.path = worktree_dir.tree
        """The path on the host. Do not read files from it, since a command may have left symlinks."""
        self.sandbox: Sandbox = provisioned.sandbox
        self.notes = provisioned.submodules.notes
        if config.absent:
            self.notes.append(
                f"This partial clone could not fetch some files, so the checks ran without "
                f"{list_paths(config.absent, 5)}."
            )
        self.outdated = provisioned.outdated
        """The checkout's built files that are not here, since this commit changes their source."""
        self.withheld = withheld_paths(config.checkout, config.dependencies)
        """The checkout's ignored paths that are not here."""

    def localised(self, command: str) -> str:
        """Return the command with the path of the user's checkout replaced by this worktree's."""
        root, here = str(self._config.checkout.root), str(self.sandbox.cwd)
        if here == root:
            return command
        # A path that needs quoting cannot be inserted, since the command may already quote it.
        place = here if shlex.quote(here) == here else "."
        return re.sub(rf"(?<![\w./-]){re.escape(root)}(?![\w.-])", lambda _: place, command)

    async def setup(self, command: str, timeout: float) -> Completed:
        """Run a shell command with the network. What it installs is there for later commands."""
        sandbox = replace(self.sandbox, network=True, mounts=self._provisioned.writable_mounts)
        done = await sandbox.granted(network_settings(self._config.environ)).run(
            ["sh", "-c", self.localised(command)], timeout=timeout, keep=64_000, merge_stderr=True
        )
        self._set_up = True
        await self._worktree_dir.mark_set_up()
        self._imports, self.sandbox = await self._imports.steer(self.sandbox)
        return done

    async def start_from_build(self, store: Path) -> None:
        await start_from_build(self._worktree_dir, self._config.checkout.prefix, store)

    async def keep_build(self, store: Path) -> None:
        await keep_build(self._worktree_dir, self._config.checkout.prefix, store, self._provisioned.provided)

    async def import_doubt(self) -> str | None:
        """Why checks here might run code other than this worktree's, if they might."""
        return await self._imports.doubt(self.sandbox, set_up=self._set_up)


class SeatWorkspace(Workspace):
    """A contestant's worktree. Its work is saved however the contestant ends."""

    def __init__(
        self, config: WorkspaceConfig, worktree_dir: WorktreeDir, provisioned: Provisioned, manifest: Manifest
    ) -> None:
        super().__init__(config, worktree_dir, provisioned)
        self._manifest = manifest
        self._outcome: Snapshot | GitError | None = None

    async def go_on_from(self, commit: str) -> None:
        """Apply and stage an earlier snapshot, as the contestant would. Call this after `setup`."""
        checkout = self._config.checkout
        diff = await git(checkout.root, "diff-tree", "-p", "--binary", checkout.commit, commit, "--")
        done = await self.sandbox.run(
            ["git", "apply", "--index", "--whitespace=nowarn"], stdin=diff, timeout=120
        )
        if not done.ok:
            said = " ".join(done.stderr.decode(errors="replace").split())[-400:]
            raise GitError(f"its earlier patch could not be applied: {done.limit_message or said}")

    async def snapshot(self) -> Snapshot:
        """End the work and commit it, even under cancellation. Later calls give the same answer."""
        if self._outcome is None:
            try:
                self._outcome = await self._save()
            except (GitError, OSError) as error:
                self._outcome = GitError(
                    f"The work could not be saved: {error}. Its files are still in {self.path}; "
                    "`moot clean` will try again."
                )
        if isinstance(self._outcome, GitError):
            raise self._outcome
        return self._outcome

    async def amend(self, contents: Mapping[str, bytes]) -> Snapshot:
        """Add these files to the snapshot, on its branch and in its worktree."""
        with trio.CancelScope(shield=True):
            snapshot = await self.snapshot()
            edited = await with_contents(self._manifest.root, snapshot.commit, contents)
            draft = Draft(f"{edited}^{{tree}}", snapshot.notes, left_out=snapshot.left_out)
            self._outcome = amended = await commit_tree(self._worktree_dir, self._manifest, draft)
            with as_git_error():
                await refresh(self._worktree_dir, amended, contents)
        return amended

    async def _save(self) -> Snapshot:
        with trio.move_on_after(MAX_CLEANUP_SECONDS, shield=True):
            snapshot = await save(
                self._worktree_dir, self._manifest, self._config.mechanism, self._config.environ
            )
            try:
                await hand_over(self._worktree_dir, self._manifest, snapshot)
            except (GitError, OSError) as error:
                note = f"The work is on the branch, but its folder is not a git worktree: {error}"
                return snapshot.model_copy(update={"notes": [*snapshot.notes, note]})
            return snapshot
        raise GitError(f"it took more than {MAX_CLEANUP_SECONDS} s")


@dataclass(kw_only=True)
class Workspaces:
    """The worktrees of one run. Opening one raises `GitError` if it fails, and then leaves nothing."""

    checkout: UserCheckout
    run_id: str
    folder: Path
    """The run's own folder, outside the checkout."""
    isolation: Isolation
    mechanism: Mechanism
    environ: Mapping[str, str]
    own_dependencies: bool = False
    """Whether each gets real copies of the dependencies, as `setup` needs. Overlays discard writes."""
    commands: Sequence[str] = ()
    """The checks and setup that the user approved. The programs that they name are shown."""
    variables: Sequence[str] = ()
    """The names of the user's variables that are passed on."""
    installs: InstallSettings = field(default_factory=InstallSettings)
    checkout_seconds: float = field(default=0, init=False)
    """How long it last took to write all the files for a check."""
    _config: WorkspaceConfig | None = field(default=None, init=False)
    _installer: Installer | None = field(default=None, init=False)
    _surveying: trio.Lock = field(default_factory=trio.Lock, init=False)

    def __post_init__(self) -> None:
        if self.folder.resolve().is_relative_to(self.checkout.root):
            raise GitError(
                f"Worktrees must be outside the repository, but {self.folder} is inside it. "
                "Set MOOT_STATE_DIR to a folder elsewhere."
            )
        self.shared = SharedFolder(self.folder)

    @asynccontextmanager
    async def seat(self, seat: str, installed_for: str | None = None) -> AsyncIterator[SeatWorkspace]:
        """Open a worktree of the base commit. The work of an earlier attempt is moved to its own branch."""
        config = await self.config()
        worktree_dir = WorktreeDir(self.folder.resolve() / slug(seat))
        branch = f"{config.branch_folder}/{slug(seat)}"
        with as_git_error():
            notes = await self._clear(config, worktree_dir, branch)
        async with self.shared.kept():
            shared = await self.shared.files(config)
            config = (await self.installation(installed_for or config.checkout.commit)).config
            with claimed(worktree_dir):
                async with removed_on_failure(worktree_dir):
                    base = config.checkout.commit
                    submodules = await fill(config, base, worktree_dir, for_contestant=True) or Submodules()
                    provisioned = await provision(config, worktree_dir, base, shared, submodules)
                    manifest = _manifest(config, seat, branch).model_copy(
                        update={
                            "provided": provisioned.provided,
                            "submodules": tuple(provisioned.submodules.present),
                        }
                    )
                    watch_staging(worktree_dir)
                    worktree_dir.record(manifest)
                workspace = SeatWorkspace(config, worktree_dir, provisioned, manifest)
                workspace.notes += notes
                try:
                    yield workspace
                finally:
                    with suppress(GitError):  # A later call of `snapshot` raises it.
                        await workspace.snapshot()

    async def adopt(self, seat: str, commit: str) -> Snapshot:
        """Create a seat's branch and worktree from a commit that was made elsewhere, such as on a worker."""
        config = await self.config()
        worktree_dir = WorktreeDir(self.folder.resolve() / slug(seat))
        manifest = _manifest(config, seat, f"{config.branch_folder}/{slug(seat)}")
        with as_git_error():
            notes = await self._clear(config, worktree_dir, manifest.branch)
        with claimed(worktree_dir):
            async with removed_on_failure(worktree_dir):
                snapshot = await commit_tree(worktree_dir, manifest, Draft(f"{commit}^{{tree}}", notes))
                submodules = await check_out(config.checkout, snapshot.commit, worktree_dir, config.absent)
                manifest = manifest.model_copy(update={"submodules": tuple(submodules.present)})
                await hand_over(worktree_dir, manifest, snapshot)
        return snapshot

    @asynccontextmanager
    async def throwaway(self, commit: str, installed_for: str | None = None) -> AsyncIterator[Workspace]:
        """Open a worktree with exactly that commit's files. Changes in it are discarded.

        It has the dependencies of the commit `installed_for`, which is by default the same.
        """
        config = await self.config()
        worktree_dir = WorktreeDir(self.folder.resolve() / f"check.{secrets.token_hex(4)}")
        async with self.shared.kept():
            shared = await self.shared.files(config)
            installation = await self.installation(installed_for or commit)
            config = installation.config
            with claimed(worktree_dir):
                async with removed_on_failure(worktree_dir):
                    began = trio.current_time()
                    if submodules := await fill(config, commit, worktree_dir):
                        self.checkout_seconds = trio.current_time() - began
                    submodules = submodules or Submodules()
                    provisioned = await provision(config, worktree_dir, commit, shared, submodules)
                try:
                    yield Workspace(config, worktree_dir, provisioned, installation)
                    await give_back(worktree_dir, provisioned.provided)
                finally:
                    await discard(worktree_dir)

    async def installation(self, commit: str, *, relock: bool = False) -> Installation:
        """Install the commit's dependencies if the checkout's differ. They last as long as `shared` does."""
        config = await self.config()
        async with self.shared.kept():
            shared = await self.shared.files(config)
            if self._installer is None or self._installer.shared is not shared:
                self._installer = Installer(config, shared, self.installs)
            return await self._installer.installation(commit, relock=relock)

    async def config(self) -> WorkspaceConfig:
        """Return what all these worktrees have in common. The first call computes it."""
        async with self._surveying:
            with as_git_error():
                self._config = self._config or await survey(
                    self.checkout,
                    self.run_id,
                    self.isolation,
                    self.mechanism,
                    self.environ,
                    overlay=self.mechanism.overlays and not self.own_dependencies,
                    commands=self.commands,
                    variables=self.variables,
                )
            return self._config

    async def _clear(self, config: WorkspaceConfig, worktree_dir: WorktreeDir, branch: str) -> list[str]:
        """Move aside what an earlier attempt at this seat left, and return notes that say where it went."""
        root, manifest = config.checkout.root, worktree_dir.manifest()
        in_use = manifest is not None and await is_in_use(worktree_dir, manifest)
        if manifest and is_unsaved(worktree_dir, manifest):
            await save(worktree_dir, manifest, config.mechanism, config.environ)
        if worktree_dir.folder.exists() and not in_use:
            await remove_worktree(worktree_dir.tree)
        notes = []
        tip = await resolve(root, f"refs/heads/{branch}")
        aside = f"{branch}.earlier-{(tip or config.checkout.commit)[:8]}"
        while await resolve(root, f"refs/heads/{aside}"):  # It may have the user's commits by now.
            aside += "+"
        if tip and (tip != config.checkout.commit or await checked_out_at(root, branch)):
            await git(root, "branch", "--move", branch, aside, env=IDENTITY)
            notes.append(f"The work of an interrupted attempt is on the branch {aside}.")
        if manifest and in_use:
            moved_to = await set_aside(worktree_dir, manifest, aside)
            notes.append(f"The worktree that you worked in has moved to {moved_to}.")
        return notes


def _manifest(config: WorkspaceConfig, seat: str, branch: str) -> Manifest:
    return Manifest(
        root=config.checkout.root,
        git_dir=config.checkout.git_dir,
        base=config.checkout.commit,
        seat=seat,
        branch=branch,
        mode=config.isolation.mode,
        protected=config.protected,
    )
