"""Record a checkout's files as they are now, without touching its index, stash or branches."""

import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from moot_sandbox.git.program import git, git_text, join_paths
from moot_sandbox.git.staging import make_repeatable_commit
from moot_sandbox.git.user_checkout import UserCheckout


@asynccontextmanager
async def working_index(checkout: UserCheckout, paths: Iterable[str]) -> AsyncIterator[dict[str, str]]:
    """Give the variables for a scratch index of HEAD in which `paths` are as in the working tree."""
    root = checkout.root
    with tempfile.TemporaryDirectory(prefix="moot-index-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        with suppress(FileNotFoundError):  # The copy knows which files a sparse checkout leaves out.
            shutil.copy2(
                root / await git_text(root, "rev-parse", "--git-path", "index"), env["GIT_INDEX_FILE"]
            )
        settings = ["core.splitIndex=false"]
        await git(root, "read-tree", "--reset", checkout.commit, env=env, settings=settings)
        files = join_paths(path for path in paths if not path.endswith("/"))
        updating = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await git(root, *updating, stdin=files, env=env, settings=settings)
        yield env


async def commit_working_state(checkout: UserCheckout, env: dict[str, str]) -> str:
    """Return a commit of a `working_index`, which is on no branch. The same files give the same commit."""
    root = checkout.root
    tree = await git_text(root, "write-tree", "--missing-ok", env=env)
    if tree == await git_text(root, "rev-parse", f"{checkout.commit}^{{tree}}"):
        return checkout.commit
    return await make_repeatable_commit(root, tree, checkout.commit, "Record the uncommitted changes")
