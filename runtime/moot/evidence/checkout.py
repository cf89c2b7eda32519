"""The changes of a git checkout, as an item for each file."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from moot.evidence.content import (
    SAMPLE_BYTES,
    decode,
    encoding_of,
    is_binary,
    is_lfs_pointer,
    is_named_as_binary,
    may_be_code,
)
from moot.evidence.items import (
    SECRET_FILE,
    Item,
    SizeLimits,
    max_bytes,
    not_shown,
    with_hunks,
    with_lock_summary,
)
from moot.evidence.notebooks import AS_CELLS, ONLY_OUTPUTS, cell_sources, is_notebook
from moot_sandbox.git.changes import (
    LINK,
    SUBMODULE,
    Change,
    diff_texts,
    keeps_content,
    list_changes,
    read_start,
    read_versions,
)
from moot_sandbox.git.program import readable
from moot_sandbox.secrets.filter import SecretFilter

_BATCH_BYTES = 2 << 20
_BINARY = "binary: the content is not shown"
_VALUE_LINE = re.compile(
    r"""\s*(?:\#.*|-----[A-Z\d ]+-----|[\w+/=]*|[{}\[\],]+|\[[\w .-]+\]
    |(?:export\s+)?"?[\w./@-]+"?\s*[=:]\s*(?:"[^"`]*"?|'[^']*'?|[^\s;|`(]*),?(?:\s+\#.*)?)\s*""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class _Texts:
    """A file that is still to be compared."""

    item: Item
    old: str
    new: str


@dataclass(frozen=True)
class CheckoutEvidence:
    root: Path
    secrets: SecretFilter
    limits: SizeLimits
    is_excluded: Callable[[str], bool]

    async def batches(self, revision: str | None) -> Iterator[list[Change]]:
        """The changes, a few at a time, so that a caller can stop at its limit. Raises `GitError`."""
        changes = await list_changes(self.root, revision)
        return _batches([part for change in changes for part in self._split_if_unexcluded(change)])

    def _split_if_unexcluded(self, change: Change) -> list[Change]:
        """A file that moves out of an excluded place has never been read, so it counts as new."""
        if change.old and self.is_excluded(change.old.path) and not self.is_excluded(change.path):
            return [Change(change.old, None), replace(change, old=None)]
        return [change]

    async def items(self, changes: list[Change]) -> list[Item]:
        """An item for each of these that proves to be a change. Raises `GitError`."""
        found: dict[Change, Item | _Texts] = {}
        for change in changes:
            if item := await self._without_reading(change):
                found[change] = item
        wanted = [change for change in changes if change not in found]
        contents = await read_versions(self.root, [v for change in wanted for v in change.versions])
        for change in wanted:
            old, new = (contents[version] if version else b"" for version in (change.old, change.new))
            found[change] = self._from_contents(change, old, new)
        pending = {change: texts for change, texts in found.items() if isinstance(texts, _Texts)}
        hunks = await diff_texts([(texts.old.encode(), texts.new.encode()) for texts in pending.values()])
        for (change, texts), each in zip(pending.items(), hunks, strict=True):
            found[change] = with_hunks(texts.item, each.decode(errors="replace"), self.limits)
        items = (found[change] for change in changes)
        return [item for item in items if isinstance(item, Item) and _is_a_change(item)]

    async def _without_reading(self, change: Change) -> Item | None:
        item, new = _bare_item(change), change.new
        if any(version.mode == SUBMODULE for version in change.versions):
            ids = (version and version.object_id for version in (change.old, new))
            item = item.noting(
                "a repository of its own, from commit {} to {}".format(*(i or "none" for i in ids))
            )
            if self.is_excluded(change.path) or self.is_excluded(f"{change.path}/"):
                return item.left_out_as_asked()
            return not_shown(item, "it is a submodule or another repository")
        largest = max(version.size for version in change.versions)
        is_excluded = self.is_excluded(change.path)
        if not is_excluded and largest <= max_bytes(change.path):
            return None
        if await keeps_content(self.root, change):
            return item
        if is_excluded:
            return item.left_out_as_asked()
        start = read_start(self.root, new, SAMPLE_BYTES) if new and new.on_disk else b""
        if is_binary(start) and not may_be_code(change.path, start):
            return item.noting(_BINARY)
        return not_shown(
            item, f"it has {largest:,} bytes, and the limit is {max_bytes(change.path) >> 20} MB"
        )

    def _from_contents(self, change: Change, old: bytes, new: bytes) -> Item | _Texts:
        item = _bare_item(change)
        if change.new and change.new.crlf_is_lf and b"\r\n" not in old and b"\0" not in new:
            new = new.replace(b"\r\n", b"\n")
        if old == new:
            return item
        if change.versions[-1].mode == LINK:
            item = item.noting("a symbolic link")
        if is_lfs_pointer(new):
            pointer = "only its Git LFS pointer is here"
            return item.noting(_BINARY) if is_named_as_binary(item.path) else item.left_out(pointer)
        if is_binary(new):
            if change.new and change.new.filtered:
                return item.left_out("a git filter stores it encrypted or packed")
            if may_be_code(item.path, new) or (old and b"\0" not in old and not is_lfs_pointer(old)):
                return item.left_out("it should be text, but holds binary data")
            return item.noting(_BINARY)
        if is_binary(old) or is_lfs_pointer(old):
            item, old = item.noting("the old content was binary or in Git LFS, and is not shown"), b""
        if old and new and encoding_of(old) != encoding_of(new):
            item = item.noting(f"encoding {encoding_of(old)} becomes {encoding_of(new)}".replace("-sig", ""))
        return self._from_texts(change, item, decode(old), decode(new))

    def _from_texts(self, change: Change, item: Item, old: str, new: str) -> Item | _Texts:
        if old == new:
            return item.noting("only the encoding or the line endings changed")
        if not change.untracked:
            for version in change.versions:
                self.secrets.known.add_tracked_file(version.path, f"{old}\n{new}")
        paths = (version.path for version in reversed(change.versions))
        if secret := next(filter(self.secrets.is_secret_file, paths), None):
            if max(len(old), len(new)) > self.limits.share:
                return not_shown(item, SECRET_FILE)
            # The user's own untracked settings are not part of what will be merged.
            if change.new and not (change.untracked and _holds_only_values(new)):
                item = replace(item, unread=SECRET_FILE)
            old, new = (self.secrets.hide_file(readable(secret), text) for text in (old, new))
            return _Texts(item.noting("a file of secrets: its values are withheld"), old, new)
        if is_notebook(item.path) and (new_cells := cell_sources(new)) is not None:
            # An old version that is no notebook has nothing to compare, so all cells count as new.
            old, new = cell_sources(old) or "", new_cells
            if old == new:
                return item.noting(ONLY_OUTPUTS)
            item = item.noting(AS_CELLS)
        if summarised := with_lock_summary(item, old, new, self.limits):
            return summarised
        for text in (old, new):  # A hunk may begin inside a key.
            self.secrets.known.add_private_keys(text)
        return _Texts(item, old, new) if old and new else with_hunks(item, _whole(old, new), self.limits)


def _holds_only_values(text: str) -> bool:
    """Whether each line is a setting or a piece of a key, so that no command hides among them."""
    return "$(" not in text and all(_VALUE_LINE.fullmatch(line.strip()) for line in text.splitlines())


def _batches(changes: list[Change]) -> Iterator[list[Change]]:
    batch: list[Change] = []
    size = 0
    for change in changes:
        batch.append(change)
        size += sum(v.size for v in change.versions if v.size <= max_bytes(v.path))
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _bare_item(change: Change) -> Item:
    old, new = change.old, change.new
    item = Item(readable(change.path), "added" if old is None else "deleted" if new is None else "modified")
    if change.staged_otherwise:
        remark = f"{item.path} was read from the working tree. Git's index has another version of it."
        item = replace(item, remark=remark)
    if old and new and old.path != new.path:
        item = replace(item, kind="renamed").noting(f"from {readable(old.path)}")
    if old and new and old.mode != new.mode:
        item = item.noting(f"mode {old.mode} becomes {new.mode}")
    return item


def _is_a_change(item: Item) -> bool:
    """Git also lists a file of which only the timestamp changed."""
    return item.kind != "modified" or bool(item.notes or item.body)


def _whole(old: str, new: str) -> str:
    """The one hunk of a file that had or has no lines."""
    text, marker = (new, "+") if new else (old, "-")
    count = text.count("\n") + (not text.endswith("\n"))
    side = "1" if count == 1 else f"1,{count}"
    header = f"@@ -0,0 +{side} @@" if new else f"@@ -{side} +0,0 @@"
    lines = f"\n{text}".removesuffix("\n").replace("\n", f"\n{marker}")
    return f"{header}{lines}\n" + ("" if text.endswith("\n") else "\\ No newline at end of file\n")
