"""Open a run's worktrees, each with its files, its dependencies, a private git folder and a sandbox."""

import re
import secrets
import shlex
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from moot_sandbox.confinement.host import network_settings
from moot_sandbox.confinement.policy import Isolation, Mechanism
from moot_sandbox.confinement.process import Completed
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.git.branches import checked_out_at
from moot_sandbox.git.program import IDENTITY, GitError, git, resolve
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.locks import try_lock
from moot_sandbox.workspace.checkout import check_out
from moot_sandbox.workspace.config import WorkspaceConfig, survey
from moot_sandbox.workspace.dependencies import withheld_paths
from moot_sandbox.workspace.intent import watch_staging
from moot_sandbox.workspace.kept import is_in_use
from moot_sandbox.workspace.provisioning import Provisioned, provision
from moot_sandbox.workspace.removal import hand_over, remove_worktree, set_aside
from moot_sandbox.workspace.snapshot import Draft, Snapshot, commit_tree, is_unsaved, save
from moot_sandbox.workspace.worktree_dir import Manifest, WorktreeDir, slug

WIND_UP_SECONDS = 120


class Workspace:
    def __init__(self, site: WorkspaceConfig, plot: WorktreeDir, furnished: Provisioned) -> None:
        self._site = site
        self._plot = plot
        self._furnished = furnished
        self._imports = furnished.imports
        self._set_up = False
        self.path = plot.tree
        """On the host. Read nothing from it there, since a command may have left links."""
        self.sandbox: Sandbox = furnished.sandbox
        self.notes = furnished.submodules.notes
        self.withheld = withheld_paths(site.primary, site.dependencies)
        """The primary's ignored paths that are not here."""

    def localised(self, command: str) -> str:
        """A command that names the primary checkout means this worktree."""
        root, here = str(self._site.primary.root), str(self.sandbox.cwd)
        if here == root:
            return command
        # What would need quoting cannot be put into a command that may be quoted already.
        place = here if shlex.quote(here) == here else "."
        return re.sub(rf"(?<![\w./-]){re.escape(root)}(?![\w.-])", lambda _: place, command)

    async def setup(self, command: str, timeout: float) -> Completed:
        """Run a shell command with the network. What it installs is there for later commands."""
        sandbox = replace(self.sandbox, network=True, mounts=self._furnished.writable_mounts)
        done = await sandbox.granted(network_settings(self._site.environ)).run(
            ["sh", "-c", self.localised(command)], timeout=timeout, keep=64_000, merge_stderr=True
        )
        self._set_up = True
        await self._plot.mark_set_up()
        self._imports, self.sandbox = await self._imports.steer(self.sandbox)
        return done

    async def import_doubt(self) -> str | None:
        """Why checks here might run code other than this worktree's, if they might."""
        return await self._imports.doubt(self.sandbox, set_up=self._set_up)


class SeatWorkspace(Workspace):
    """A contestant's. Its work is saved however it ends."""

    def __init__(
        self, site: WorkspaceConfig, plot: WorktreeDir, furnished: Provisioned, manifest: Manifest
    ) -> None:
        super().__init__(site, plot, furnished)
        self._manifest = manifest
        self._outcome: Snapshot | GitError | None = None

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

    async def _save(self) -> Snapshot:
        with trio.move_on_after(WIND_UP_SECONDS, shield=True):
            snapshot = await save(self._plot, self._manifest, self._site.mechanism, self._site.environ)
            try:
                await hand_over(self._plot, self._manifest, snapshot)
            except (GitError, OSError) as error:
                note = f"The branch has the work, but its folder could not be made a git worktree: {error}"
                return snapshot.model_copy(update={"notes": [*snapshot.notes, note]})
            return snapshot
        raise GitError(f"it took more than {WIND_UP_SECONDS} s")


@dataclass(kw_only=True)
class Workspaces:
    """The worktrees of one run. Opening one raises `GitError` if it fails, and then leaves nothing."""

    primary: UserCheckout
    run_id: str
    folder: Path
    """The run's own, outside the primary."""
    isolation: Isolation
    mechanism: Mechanism
    environ: Mapping[str, str]
    own_dependencies: bool = False
    """Whether each gets real copies of the dependencies, as `setup` needs. Overlays forget writes."""
    commands: Sequence[str] = ()
    """The checks and setup that the user approved. The programs that they name are shown."""
    _site: WorkspaceConfig | None = field(default=None, init=False)
    _surveying: trio.Lock = field(default_factory=trio.Lock, init=False)

    def __post_init__(self) -> None:
        if self.folder.resolve().is_relative_to(self.primary.root):
            raise GitError(
                f"Worktrees must lie outside the repository, but {self.folder} is inside it. "
                "Set MOOT_STATE_DIR to a folder elsewhere."
            )

    @asynccontextmanager
    async def seat(self, seat: str) -> AsyncIterator[SeatWorkspace]:
        """A worktree of the base commit. What an earlier try left goes onto a branch of its own."""
        site = await self._survey()
        plot = WorktreeDir(self.folder.resolve() / slug(seat))
        branch = f"{site.branch_folder}/{slug(seat)}"
        with _as_git_error():
            notes = await self._clear(site, plot, branch)
        with _claimed(plot):
            async with _removed_on_failure(plot):
                furnished = await provision(site, plot, site.primary.commit)
                manifest = _manifest(site, seat, branch).model_copy(
                    update={"provided": furnished.provided, "submodules": tuple(furnished.submodules.present)}
                )
                watch_staging(plot)
                plot.record(manifest)
            workspace = SeatWorkspace(site, plot, furnished, manifest)
            workspace.notes += notes
            try:
                yield workspace
            finally:
                with suppress(GitError):  # Whoever asks for the snapshot is told.
                    await workspace.snapshot()

    async def adopt(self, seat: str, commit: str) -> Snapshot:
        """Give the files of a commit that was made elsewhere the branch and the worktree of a seat."""
        site = await self._survey()
        plot = WorktreeDir(self.folder.resolve() / slug(seat))
        manifest = _manifest(site, seat, f"{site.branch_folder}/{slug(seat)}")
        with _as_git_error():
            notes = await self._clear(site, plot, manifest.branch)
        with _claimed(plot):
            async with _removed_on_failure(plot):
                snapshot = await commit_tree(plot, manifest, Draft(f"{commit}^{{tree}}", notes))
                submodules = await check_out(site.primary, snapshot.commit, plot)
                manifest = manifest.model_copy(update={"submodules": tuple(submodules.present)})
                await hand_over(plot, manifest, snapshot)
        return snapshot

    @asynccontextmanager
    async def throwaway(self, commit: str) -> AsyncIterator[Workspace]:
        """A worktree with exactly that commit's files, which is removed afterwards."""
        site = await self._survey()
        plot = WorktreeDir(self.folder.resolve() / f"check.{secrets.token_hex(4)}")
        with _claimed(plot):
            async with _removed_on_failure(plot):
                furnished = await provision(site, plot, commit)
            try:
                yield Workspace(site, plot, furnished)
            finally:
                await _discard(plot)

    async def _survey(self) -> WorkspaceConfig:
        async with self._surveying:
            with _as_git_error():
                self._site = self._site or await survey(
                    self.primary,
                    self.run_id,
                    self.isolation,
                    self.mechanism,
                    self.environ,
                    overlay=self.mechanism.overlays and not self.own_dependencies,
                    commands=self.commands,
                )
            return self._site

    async def _clear(self, site: WorkspaceConfig, plot: WorktreeDir, branch: str) -> list[str]:
        """Make room for a seat that a resumed run has tried before, and say where that work went."""
        root, manifest = site.primary.root, plot.manifest()
        in_use = manifest is not None and await is_in_use(plot, manifest)
        if manifest and is_unsaved(plot, manifest):
            await save(plot, manifest, site.mechanism, site.environ)
        if plot.folder.exists() and not in_use:
            await remove_worktree(plot.tree)
        notes = []
        tip = await resolve(root, f"refs/heads/{branch}")
        aside = f"{branch}.earlier-{(tip or site.primary.commit)[:8]}"
        while await resolve(root, f"refs/heads/{aside}"):  # It may have the user's commits by now.
            aside += "+"
        if tip and (tip != site.primary.commit or await checked_out_at(root, branch)):
            await git(root, "branch", "--move", branch, aside, env=IDENTITY)
            notes.append(f"The work of an interrupted try is on the branch {aside}.")
        if manifest and in_use:
            notes.append(
                f"The worktree that you worked in has moved to {await set_aside(plot, manifest, aside)}."
            )
        return notes


def _manifest(site: WorkspaceConfig, seat: str, branch: str) -> Manifest:
    return Manifest(
        root=site.primary.root,
        git_dir=site.primary.git_dir,
        base=site.primary.commit,
        seat=seat,
        branch=branch,
        mode=site.isolation.mode,
        protected=site.protected,
    )


@contextmanager
def _claimed(plot: WorktreeDir) -> Iterator[None]:
    """Make the folder, and hold it so that `moot clean` leaves it alone."""
    with ExitStack() as stack:
        with _as_git_error():
            plot.folder.mkdir(mode=0o700, parents=True)
            stack.enter_context(try_lock(plot.folder))
        yield


@contextmanager
def _as_git_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GitError(f"A worktree could not be made: {error}") from error


@asynccontextmanager
async def _removed_on_failure(plot: WorktreeDir) -> AsyncIterator[None]:
    try:
        with _as_git_error():
            yield
    except BaseException:
        await _discard(plot)
        raise


async def _discard(plot: WorktreeDir) -> None:
    # What cannot be removed now is left for `moot clean`.
    with trio.move_on_after(WIND_UP_SECONDS, shield=True), suppress(GitError, OSError):
        await remove_worktree(plot.tree)
