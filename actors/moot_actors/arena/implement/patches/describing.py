"""Work out all that the rules need to know of a patch from its commit."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from itertools import chain
from pathlib import PurePosixPath

import trio

from moot_actors.arena.implement.patches.agreement import fingerprint, footprint
from moot_actors.arena.implement.patches.gaming import gaming_flags
from moot_actors.arena.implement.patches.hunks import FileDiff, read_diff
from moot_actors.arena.implement.patches.patch import ChangedFile, Effect, Patch
from moot_sandbox.check_records import CheckSpec
from moot_sandbox.checks.detection import declared_tests
from moot_sandbox.checks.overlays import inline_tests, without_inline_tests, without_new_silencers
from moot_sandbox.checks.paths import (
    check_scripts,
    is_self_contained,
    is_test,
    may_hold_tests,
    only_registers_tests,
    role_of,
)
from moot_sandbox.ecosystems.project import Files
from moot_sandbox.git.program import readable
from moot_sandbox.git.trees import Trees, line_counts, patch
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.packages.changes import new_packages
from moot_sandbox.syntax.meaning import means_the_same
from moot_sandbox.syntax.parsing import is_code, is_prose

MAX_ASSERTION_LINES = 80

# Padding must not push the rest of a patch out of the rules' sight.
_READ_BYTES = 4 << 20
_SHOWN_BYTES = 200_000


async def describe_patch(
    checkout: UserCheckout, base: str, commit: str, branch: str, checks: Sequence[CheckSpec], task: str
) -> Patch:
    """Describe the difference between two commits. Raises `GitError`."""
    counts = await line_counts(checkout, base, commit)
    diff = await patch(checkout, base, commit, max_bytes=_READ_BYTES)

    def read() -> Patch:
        with Trees(checkout) as trees:
            before, after = trees.files(base), trees.files(commit)
            change = PatchReader(counts.by_path, before, after, diff, checks, task, counts.unreadable)
            return change.describe(commit, trees.tree_of(commit), branch)

    return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


@dataclass(frozen=True)
class PatchReader:
    counts: Mapping[str, tuple[int, int]]
    """The lines added to and removed from each changed path."""
    base: Files
    patched: Files
    diff: str
    checks: Sequence[CheckSpec] = ()
    task: str = ""
    unreadable: Collection[str] = ()
    """The binary and huge files, whose contents the rules do not look at."""

    def describe(self, commit: str, tree: str, branch: str) -> Patch:
        hunks = read_diff(self.diff)
        files = dict(zip(self.counts, self._files(hunks), strict=True))
        source = {path: file for path, file in files.items() if file.role == "source"}
        code = {file.path: path for path, file in source.items() if file.effect != "none"}
        code_hunks = [self._without_tests(each, code[each.path]) for each in hunks if each.path in code]
        cut = len(self.diff) - _SHOWN_BYTES
        return Patch(
            commit=commit,
            tree=tree,
            branch=branch,
            files=list(files.values()),
            # Of the source alone, if any changed, so that one fix with different tests is one fix.
            fingerprint=fingerprint((readable(path), *self._versions(path)) for path in source or files),
            footprint=footprint(each for each in code_hunks if files[code[each.path]].effect == "code"),
            flags=gaming_flags((each for each in code_hunks if is_code(each.path)), self._tests),
            new_packages=new_packages(self.base, self.patched, self.counts),
            diff=self.diff[:_SHOWN_BYTES] + (f"\n[cut: {cut:,} more bytes]\n" if cut > 0 else ""),
            diff_is_cut=cut > 0,
            changed_assertions=self._changed_assertions(files),
        )

    def _files(self, hunks: list[FileDiff]) -> Iterator[ChangedFile]:
        scripts = check_scripts(self.base, self.checks)
        added = {each.path: "\n".join(each.texts("+")) for each in hunks if each.path in self.base}
        for path, (added_lines, removed_lines) in self.counts.items():
            role, (before, after) = role_of(path, self.base, self.patched, scripts), self._versions(path)
            old, new = (
                Counter(_bare(inline_tests(path, v)) if role == "source" else ()) for v in (before, after)
            )
            mentions = chain([self.task], (text for other, text in added.items() if not is_test(other)))
            versions = (self.base, self.patched) if self._is_read(path) else self._unread(path)
            holds_tests = role == "test" or may_hold_tests(path)
            old_tests, new_tests = (declared_tests(path, v if holds_tests else b"") for v in (before, after))
            yield ChangedFile(
                path=readable(path),
                role=role,
                new=path not in self.base and path in self.patched,
                added_lines=added_lines,
                removed_lines=removed_lines,
                effect=effect_of(path, *versions, mentions),
                adds_inline_tests=bool(new - old),
                changes_inline_tests=bool(old - new) and path in self.patched,
                added_tests=list((new_tests - old_tests).elements()),
                removed_tests=list((old_tests - new_tests).elements()),
                silences=role == "source" and is_code(path) and without_new_silencers(before, after) != after,
                registers_tests=role == "source" and only_registers_tests(path, *versions),
                is_self_contained=role == "test" and is_self_contained(path, self.base, self.patched),
            )

    def _is_read(self, path: str) -> bool:
        return any(self.counts[path]) and path not in self.unreadable

    def _versions(self, path: str) -> tuple[bytes, bytes]:
        if not self._is_read(path):
            return b"", b""
        return self.base.get(path, b""), self.patched.get(path, b"")

    def _unread(self, path: str) -> tuple[Files, Files]:
        before, after = ({path: b""} if path in files else {} for files in (self.base, self.patched))
        return before, after

    def _without_tests(self, hunks: FileDiff, path: str) -> FileDiff:
        tests = {
            line.decode(errors="replace") for v in self._versions(path) for line in inline_tests(path, v)
        }
        return FileDiff(hunks.path, hunks.new, [line for line in hunks.lines if line.text not in tests])

    def _tests(self) -> Iterator[str]:
        for path in self.patched:
            if is_test(path) and is_code(path):
                yield self.patched[path].decode(errors="replace")
            elif path in self.counts:
                yield b"\n".join(inline_tests(path, self._versions(path)[1])).decode(errors="replace")

    def _changed_assertions(self, files: Mapping[str, ChangedFile]) -> str:
        shown: list[str] = []
        for path, file in files.items():
            if not (file.changes_inline_tests or (file.role == "test" and file.removed_lines)):
                continue
            texts = (
                v if file.role == "test" else b"\n".join(inline_tests(path, v)) for v in self._versions(path)
            )
            old, new = (text.decode(errors="replace").splitlines() for text in texts)
            diff = "\n".join(unified_diff(old, new, f"a/{file.path}", f"b/{file.path}", n=2, lineterm=""))
            names, *hunks = diff.split("\n@@")
            if changing := [f"@@{hunk}" for hunk in hunks if "\n-" in hunk]:
                shown += "\n".join([f"diff --git a/{file.path} b/{file.path}", names, *changing]).split("\n")
        rest = len(shown) - MAX_ASSERTION_LINES
        if rest > 0:
            shown[MAX_ASSERTION_LINES:] = [f"[{rest:,} more lines]"]
        return "\n".join(shown)


def _bare(lines: list[bytes]) -> list[bytes]:
    return [b"".join(line.split()) for line in lines if line.strip()]


def effect_of(path: str, base: Files, patched: Files, mentions: Iterable[str]) -> Effect:
    """Tell whether a change can alter what the project does.

    `mentions` are the task and what the patch adds to its other source files.
    """
    if is_prose(path):
        return "none"
    before, after = base.get(path), patched.get(path)
    if before is not None and after is not None:
        code = (without_inline_tests(path, version) for version in (before, after))
        # With equal contents, it is the file's mode that changed.
        return "none" if before != after and means_the_same(path, *code) else "code"
    if after is None:
        return "code"
    file = PurePosixPath(path)
    if is_code(path) and file.stem != "__init__" and means_the_same(path, b"", after):
        return "none"
    name = re.compile(rf"(?<!\w){re.escape(file.stem if is_code(path) else file.name)}(?!\w)")
    if any(map(name.search, mentions)):
        return "code"
    # A package, a build or a framework may pick up whatever lies beside files of its kind.
    has_similar_siblings = (len(file.parts) > 1 or file.suffix == ".go") and any(
        other.endswith(file.suffix) and other.rpartition("/")[0] == path.rpartition("/")[0] for other in base
    )
    return "code" if has_similar_siblings and file.suffix not in ("", ".txt") else "stray"
