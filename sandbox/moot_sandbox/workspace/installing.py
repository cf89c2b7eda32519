"""Lock and install the dependencies of a commit that differ from those of the user's checkout.

The package manager has the network, so it never sees a contestant's files. It runs in a worktree of the
user's own commit, to which only manifests that passed `DependencyChange.refusal` are added. What it installs
is then given to that commit's worktrees, in place of the checkout's own dependencies.
"""

import re
import secrets
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from moot_sandbox.confinement.host import network_settings
from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.confinement.sandbox import Sandbox
from moot_sandbox.ecosystems.project import Dependency, Files
from moot_sandbox.git.program import readable, resolve
from moot_sandbox.git.staging import ABSENT, edit_tree, is_within, make_repeatable_commit, with_contents
from moot_sandbox.git.trees import Trees
from moot_sandbox.packages.changes import DependencyChange, dependency_changes
from moot_sandbox.packages.manager import Manager, sources_in, within
from moot_sandbox.workspace.checkout import check_out
from moot_sandbox.workspace.config import WorkspaceConfig
from moot_sandbox.workspace.files import is_direct, is_plain_file
from moot_sandbox.workspace.lifecycle import as_git_error, claimed, discard
from moot_sandbox.workspace.provisioning import provision
from moot_sandbox.workspace.shared import SharedFiles
from moot_sandbox.workspace.worktree_dir import WorktreeDir

MAX_STEP_SECONDS = 900
MAX_ERROR_CHARS = 4_000

_HAS_CREDENTIALS = re.compile(r"https?://[^/\s]*@")


@dataclass(frozen=True)
class InstallSettings:
    is_allowed: bool = False
    variables: Sequence[str] = ()
    """The names of the user's variables that only the package manager gets."""


@dataclass
class _Installed:
    """The outcome of running the package managers on one set of manifests."""

    dependencies: list[Dependency] | None = None
    grant: Grant = field(default_factory=Grant)
    locked: dict[str, bytes] = field(default_factory=dict)
    """The files that locking wrote."""
    problems: list[str] = field(default_factory=list)
    identity: str = ""


@dataclass(frozen=True)
class Installation:
    """How one commit's dependencies stand."""

    config: WorkspaceConfig
    """For the commit's worktrees."""
    lock_updates: Mapping[str, bytes] = field(default_factory=dict)
    """The files that must change for the commit's lock files to be up to date."""
    stale_locks: Sequence[str] = ()
    """Those files, and the lock files that are out of date and could not be updated."""
    problem: str | None = None
    """Why they are not installed. It may quote the package manager, and no secret in it is hidden yet."""
    identity: str = ""
    """This is the same for two installs of the same manifests, and empty if nothing was installed."""


@dataclass
class Installer:
    """Installs each set of manifests once, for as long as the run's shared folder lasts."""

    config: WorkspaceConfig
    shared: SharedFiles
    settings: InstallSettings
    _done: dict[str, _Installed] = field(default_factory=dict)
    """By the tree in which the package managers ran."""
    _trusted: str | None = None
    _turn: trio.Lock = field(default_factory=trio.Lock)

    async def installation(self, commit: str, *, relock: bool = False) -> Installation:
        """With `relock`, a lock file whose manifest the commit changes is made again from the base's."""
        checkout = self.config.checkout
        self._trusted = trusted = self._trusted or await self._trusted_commit()
        if commit == trusted == checkout.commit:
            return Installation(self.config)
        with Trees(checkout) as trees:

            def changes_since(old: str) -> list[DependencyChange]:
                return dependency_changes(
                    trees.files(old), trees.files(commit), trees.changed_paths(old, commit)
                )

            changes = await trio.to_thread.run_sync(changes_since, trusted)
            own = (
                changes
                if trusted == checkout.commit
                else await trio.to_thread.run_sync(changes_since, checkout.commit)
            )
            outdated = {each.lock for each in own if each.outdates_lock and each.lock}
            # These are not staged, so they need not keep the project's other package managers from running.
            unsupported = [each.refusal for each in changes if not each.manager.is_supported]
            changes = [each for each in changes if each.manager.is_supported]
            refused = [each.refusal for each in changes if each.refusal]
            if changes and not self.settings.is_allowed:
                installed = _Installed(problems=["modes.arena.installDependencies is false"])
            elif refused or not changes:
                installed = _Installed(problems=refused)
            else:
                staged = await self._stage(trees, trusted, commit, changes, outdated if relock else set())
                installed = await self._install_once(trees, staged, changes)

            files = trees.files(commit)
            updates = {
                path: content
                for path, content in installed.locked.items()
                if any(path in _written_by(each) for each in own)
                and content.splitlines() != files.get(path, b"").splitlines()
            }
            not_updated = [
                each.lock for each in own if each.has_stale_lock and each.lock not in installed.locked
            ]
        return Installation(
            self._config_with(installed),
            updates,
            [readable(path) for path in (*updates, *not_updated) if path],
            "; ".join(dict.fromkeys(filter(None, [*installed.problems, *unsupported]))) or None,
            installed.identity,
        )

    async def _trusted_commit(self) -> str:
        """Return the commit that the user's own dependencies were installed for.

        That is not the base if the base is on a campaign's branch, whose manifests contestants wrote.
        """
        checkout = self.config.checkout
        head = await resolve(checkout.root, "HEAD^{commit}")
        if head in (None, checkout.commit):
            return checkout.commit
        assert head

        def base_is_on_disk() -> bool:
            """It is, if it records the user's uncommitted changes."""
            with Trees(checkout) as trees, suppress(OSError):
                base, changed = trees.files(checkout.commit), trees.changed_paths(head, checkout.commit)
                on_disk = {path: checkout.root / path for path in changed}
                return all(
                    base.get(path) == (file.read_bytes() if is_plain_file(file) else None)
                    for path, file in on_disk.items()
                )
            return False

        return checkout.commit if await trio.to_thread.run_sync(base_is_on_disk) else head

    async def _stage(
        self, trees: Trees, trusted: str, commit: str, changes: Sequence[DependencyChange], relock: set[str]
    ) -> str:
        """Return the trusted commit with what the package managers need of `commit`."""
        checkout = self.config.checkout
        suffixes = tuple(suffix for each in changes for suffix in each.manager.source_suffixes)
        paths = [path for path in trees.changed_paths(trusted, commit) if path.endswith(suffixes)]
        paths += [path for each in changes for path in each.manifests]
        # A symlink is not among the files, and could stand for anything.
        files, before = trees.files(commit), trees.files(trusted)
        gone = [path for path in paths if path not in files and path in before]
        contents = {path: files[path] for path in paths if path in files}
        for change in changes:
            if change.lock:
                start = trees.files(checkout.commit) if change.lock in relock else files
                known = change.manager.locked_sources(before, change.lock) | self._own_sources(change.manager)
                if change.lock in start and change.manager.locked_sources(start, change.lock) <= known:
                    contents[change.lock] = start[change.lock]
        tree = await edit_tree(checkout.root, trusted, dict.fromkeys(gone, ABSENT))
        staged = await make_repeatable_commit(checkout.root, tree, trusted, "Install dependencies")
        return await with_contents(checkout.root, staged, contents)

    async def _install_once(
        self, trees: Trees, staged: str, changes: Sequence[DependencyChange]
    ) -> _Installed:
        async with self._turn:
            if (key := trees.tree_of(staged)) not in self._done:
                self._done[key] = installed = await self._install(staged, changes)
                # The patch is about to get these lock files, and will then be checked.
                relocked = await with_contents(self.config.checkout.root, staged, installed.locked)
                installed.identity = trees.tree_of(relocked)
                self._done.setdefault(installed.identity, installed)
            return self._done[key]

    async def _install(self, staged: str, changes: Sequence[DependencyChange]) -> _Installed:
        name = f"install.{secrets.token_hex(4)}"
        worktree_dir = WorktreeDir(self.shared.folder.with_name(name))
        cache, kept = self.shared.folder / f"{name}.cache", self.shared.folder / name / "tree"
        config = replace(self.config, overlay=False)  # Overlays would discard the install.
        installed, env = _Installed(), dict[str, str]()
        with claimed(worktree_dir):
            try:
                with as_git_error():
                    cache.mkdir()
                    submodules = await check_out(config.checkout, staged, worktree_dir, config.absent)
                    provisioned = await provision(config, worktree_dir, staged, self.shared, submodules)
                mounts = [Mount(cache, "write"), *provisioned.writable_mounts]
                sandbox = replace(provisioned.sandbox, network=True, mounts=mounts)
                for change in changes:
                    try:
                        await self._lock_and_install(
                            change, sandbox, worktree_dir.tree, cache, installed.locked
                        )
                        env |= change.manager.cache_variables(cache)
                    except _NotInstalled as error:
                        installed.problems.append(str(error))
                if not installed.problems:
                    with as_git_error():
                        kept.parent.mkdir()
                        worktree_dir.tree.rename(kept)
                    installed.dependencies = list(self._dependencies(changes, kept, worktree_dir.tree))
                    installed.grant = Grant((Mount(cache, "overlay"),), env)
            finally:
                await discard(worktree_dir)
        return installed

    async def _lock_and_install(
        self, change: DependencyChange, sandbox: Sandbox, tree: Path, cache: Path, locked: dict[str, bytes]
    ) -> None:
        manager = change.manager
        env = {
            "CI": "true",
            "NO_COLOR": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "USERS_GOMODCACHE": sandbox.env.get("GOMODCACHE", ""),
            # A package could depend on a git repository, whose scripts some tools run in any case.
            **({} if change.needs_git else {"GIT_ALLOW_PROTOCOL": "none"}),
            **manager.variables(),
            **self._users_variables(manager),
            **manager.cache_variables(cache),
        }
        sandbox = sandbox.granted(network_settings(self.config.environ), Grant(env=env))
        if manager.lock_script:
            await self._run(change, sandbox, manager.lock_script)
            paths = [path for path in _written_by(change) if is_plain_file(tree / path)]
            written = {path: (tree / path).read_bytes() for path in paths}
            self._require_known_sources(change, written)
            locked |= written
        await self._run(change, sandbox, manager.install_script(change.request(locked)))

    def _require_known_sources(self, change: DependencyChange, written: Files) -> None:
        """A lock file that moves to another registry may name a stranger's package, or hold a password."""
        manager, lock = change.manager, change.lock
        if lock is None:
            return
        new = manager.locked_sources(written, lock) - manager.locked_sources(change.before, lock)
        if any(map(_HAS_CREDENTIALS.search, new)):
            raise _NotInstalled(f"{manager.name} would write a registry's credentials into {readable(lock)}")
        if (unknown := new - self._own_sources(manager)) and manager.locked(change.before, lock):
            raise _NotInstalled(
                f"{manager.name} would take packages from {min(unknown)}, which {readable(lock)} does not "
                "use. If the project has its own registry, name its variables in modes.arena.installEnv"
            )

    async def _run(self, change: DependencyChange, sandbox: Sandbox, script: str) -> None:
        whole = f"{change.manager.prelude}\ncd {shlex.quote(f'./{change.folder}')}\n{script}"
        ended = await sandbox.run(["sh", "-ec", whole], timeout=MAX_STEP_SECONDS, merge_stderr=True)
        if ended.ok:
            return
        said = ended.stdout.decode(errors="replace")
        for name in self.settings.variables:
            if value := self.config.environ.get(name):
                said = said.replace(value, f"${name}")
        said = " ".join(_HAS_CREDENTIALS.sub("//", said).split())[-MAX_ERROR_CHARS:]
        raise _NotInstalled(f"{change.manager.name} {ended.limit_message or 'failed'}: {said}")

    def _users_variables(self, manager: Manager) -> dict[str, str]:
        """A registry's address is passed on unasked only if it holds no credentials."""
        environ = self.config.environ
        public = [name for name in manager.registry_variables if "@" not in environ.get(name, "")]
        named = [name for name in (*self.config.variables, *self.settings.variables) if name != "PATH"]
        return {name: environ[name] for name in (*public, *named) if name in environ}

    def _own_sources(self, manager: Manager) -> set[str]:
        """Return the registries that the user's variables name."""
        named = " ".join(self._users_variables(manager).values())
        return sources_in(re.sub(r"://[^/\s]*@", "://", named))

    def _dependencies(
        self, changes: Sequence[DependencyChange], tree: Path, former: Path
    ) -> Iterator[Dependency]:
        """Yield the checkout's dependencies as they are after the install, and then the new ones."""
        yield from (each for each in self.config.dependencies if each.is_built)
        paths = [each.path for each in self.config.dependencies if not each.is_built]
        for change in changes:
            outputs = change.manager.outputs(change.after, change.folder)
            paths += [path for path in outputs if not is_within(path, paths)]
        for path in paths:
            if is_direct(tree, path) and (tree / path).exists():
                yield Dependency(path, tree / path, installed_in=(tree, former))

    def _config_with(self, installed: _Installed) -> WorkspaceConfig:
        config = self.config
        if installed.dependencies is None:
            return config
        return replace(
            config,
            project=replace(config.project, dependencies=installed.dependencies),
            tools=Grant(
                (*config.tools.mounts, *installed.grant.mounts), {**config.tools.env, **installed.grant.env}
            ),
        )


class _NotInstalled(Exception):
    pass


def _written_by(change: DependencyChange) -> list[str]:
    """Return the tracked files that locking may change."""
    others = [within(change.folder, name) for name in change.manager.rewrites]
    return [change.lock, *others] if change.lock else []
