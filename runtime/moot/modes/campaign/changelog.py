"""Merge a conflict in which both sides only added entries to a changelog."""

import re
import tempfile
from pathlib import Path

from moot_sandbox.git.landing import Combination
from moot_sandbox.git.program import git, git_text, resolve
from moot_sandbox.git.staging import changes_between, make_repeatable_commit, with_contents

_CHANGELOG = re.compile(
    r"(^|/)(change[-_]?log|changes|history|news|release[-_]?notes|releases|unreleased)"
    r"([-_.]v?\d[\d.x]*)?(\.(md|markdown|mdx|rst|txt|adoc))?$",
    re.IGNORECASE,
)
_MARKER_SIZE = 31
# In git's diff3 style, the lines that both sides replaced follow the bars.
_REPLACES_LINES = re.compile(rb"^\|{%d}.*\n(?!={%d})" % (_MARKER_SIZE, _MARKER_SIZE), re.MULTILINE)


async def merge_changelogs(
    root: Path, combination: Combination, tip: str, base: str, commit: str
) -> Combination:
    """Resolve what conflicts can be, of putting `base..commit` on `tip`. The branch's entries come first."""
    merged = {}
    for path in filter(_CHANGELOG.search, combination.conflicts):
        if (content := await _with_both_additions(root, path, tip, base, commit)) is not None:
            merged[path] = content
    if not merged:
        return combination
    holder = await make_repeatable_commit(root, combination.tree, tip, "Hold a merge with conflicts")
    tree = await git_text(root, "rev-parse", f"{await with_contents(root, holder, merged)}^{{tree}}")
    if conflicts := [path for path in combination.conflicts if path not in merged]:
        return Combination(tree, conflicts=conflicts)
    return Combination(tree, await changes_between(root, tip, tree))


async def _with_both_additions(root: Path, path: str, tip: str, base: str, commit: str) -> bytes | None:
    with tempfile.TemporaryDirectory(prefix="moot-merge-") as folder:
        files = []
        for side, revision in (("ours", tip), ("base", base), ("theirs", commit)):
            blob = await resolve(root, f"{revision}:{path}")
            if blob is None and side != "base":
                return None
            content = await git(root, "cat-file", "blob", blob, ok=(0, 128)) if blob else b""
            if b"\0" in content or (blob and not content and side != "base"):
                return None
            # Otherwise adding to a file that lacks its final newline would count as a changed line.
            if content and not content.endswith(b"\n"):
                content += b"\r\n" if b"\r\n" in content else b"\n"
            files.append(Path(folder, side))
            files[-1].write_bytes(content)
        options = ("merge-file", "--stdout", f"--marker-size={_MARKER_SIZE}")
        if _REPLACES_LINES.search(await git(root, *options, "--diff3", *files, ok=tuple(range(128)))):
            return None
        return await git(root, *options, "--union", *files)
