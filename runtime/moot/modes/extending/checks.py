"""Give a caller's check functions the patch between two commits."""

from collections.abc import Mapping
from functools import partial

import trio

from moot.own_code import CheckFunction, Patch, call_own
from moot_actors.calls.context import PatchCheck
from moot_sandbox.git import trees
from moot_sandbox.git.user_checkout import UserCheckout


def checks_on_commits(
    functions: Mapping[str, CheckFunction], checkout: UserCheckout
) -> dict[str, PatchCheck]:
    return {name: partial(_check, function, checkout) for name, function in functions.items()}


async def _check(function: CheckFunction, checkout: UserCheckout, base: str, commit: str) -> object:
    diff = await trees.patch(checkout, base, commit, max_bytes=None)

    def content(path: str) -> bytes | None:
        with trees.Trees(checkout) as objects:
            return objects.files(commit).get(path)

    def changed_and_deleted() -> tuple[list[str], list[str]]:
        with trees.Trees(checkout) as objects:
            changed, before, after = objects.changed_paths(base, commit), *map(objects.files, (base, commit))
            return changed, [path for path in changed if path in before and path not in after]

    files, deleted = await trio.to_thread.run_sync(changed_and_deleted)
    return await call_own(function, Patch(diff, files, deleted, content))
