"""Build the commit that a check runs on from the files of several."""

from collections.abc import Iterable

import trio

from moot_sandbox.check_records import Overlay
from moot_sandbox.checks.inline_tests import with_inline_tests
from moot_sandbox.checks.silencing import without_new_silencers
from moot_sandbox.git.program import readable
from moot_sandbox.git.staging import changes_between, with_contents, with_paths
from moot_sandbox.git.trees import Trees
from moot_sandbox.git.user_checkout import UserCheckout


async def lay(checkout: UserCheckout, commit: str, overlays: Iterable[Overlay]) -> str:
    """Return a commit with the overlays laid on it in turn. The same arguments give the same id."""
    root = checkout.root
    for overlay in overlays:
        wanted = set(overlay.paths)
        changes = await changes_between(root, commit, overlay.source)
        paths = [change.path for change in changes if readable(change.path) in wanted]
        if overlay.take == "files":
            commit = await with_paths(root, commit, overlay.source, paths, overlay.copies)
        else:
            contents = await trio.to_thread.run_sync(_merged_files, checkout, commit, overlay, paths)
            commit = await with_contents(root, commit, contents)
    return commit


def _merged_files(
    checkout: UserCheckout, commit: str, overlay: Overlay, paths: list[str]
) -> dict[str, bytes]:
    with Trees(checkout) as trees:
        ours, theirs = trees.files(commit), trees.files(overlay.source)
        return {
            path: with_inline_tests(path, ours[path], theirs.get(path, b""))
            if overlay.take == "inline_tests"
            else without_new_silencers(theirs.get(path, b""), ours[path])
            for path in paths
            if path in ours
        }
