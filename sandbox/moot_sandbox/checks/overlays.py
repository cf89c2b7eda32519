"""Build the commit that a check runs on from the files of several."""

from collections.abc import Iterable

from moot_sandbox.check_records import Overlay
from moot_sandbox.checks.inline_tests import with_inline_tests
from moot_sandbox.checks.silencing import without_new_silencers
from moot_sandbox.git.program import readable
from moot_sandbox.git.trees import Trees


def lay(trees: Trees, commit: str, overlays: Iterable[Overlay]) -> str:
    """Return a commit with the overlays laid on it in turn. The same arguments give the same id."""
    for overlay in overlays:
        wanted = set(overlay.paths)
        paths = [path for path in trees.changed_paths(commit, overlay.source) if readable(path) in wanted]
        if overlay.take == "files":
            commit = trees.with_paths(commit, overlay.source, paths, overlay.copies)
            continue
        ours, theirs = trees.files(commit), trees.files(overlay.source)
        contents = {
            path: with_inline_tests(path, ours[path], theirs.get(path, b""))
            if overlay.take == "inline_tests"
            else without_new_silencers(theirs.get(path, b""), ours[path])
            for path in paths
            if path in ours
        }
        commit = trees.with_contents(commit, contents)
    return commit
