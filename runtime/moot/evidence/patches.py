"""A patch that was saved or piped, as an item for each file."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from moot.errors import UsageError
from moot.evidence.content import decode, is_lfs_pointer, is_named_as_binary
from moot.evidence.items import (
    MAX_LOCK_BYTES,
    SECRET_FILE,
    Item,
    SizeLimits,
    not_shown,
    with_hunks,
    with_lock_summary,
)
from moot.evidence.locks.formats import is_lock_file
from moot.evidence.sections import header_field, lines_of, path_in, read_hunks
from moot_sandbox.git.program import GitError, git, git_text
from moot_sandbox.secrets.filter import SecretFilter

MAX_FILES = 5_000
MAX_LOCK_FILES = 20

_START = re.compile(r"diff |--- |Index: |commit [0-9a-f]{7}|From [0-9a-f]{40}|Binary files |Submodule ")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_HEADER = re.compile(
    r"""\n(?:diff\ --(?:git|cc|combined)\ .*
        (?:\n(?:(?:old|new|deleted\ file|new\ file)\ mode|mode|(?:copy|rename)\ (?:from|to)
            |(?:dis)?similarity\ index|index|Binary\ files|---|\+\+\+)\ .*|\nGIT\ binary\ patch.*)*+
    |---\ .*\n\+\+\+\ .*(?=\n@@\ -)
    |(?:Binary\ f|F)iles\ .{1,999}?\ and\ (?P<binary>.{1,999})\ differ\r?$
    |Submodule\ (?P<submodule>.{1,999}?)\ (?:[0-9a-f]{7,64}\.\.|contains\ ).*)""",
    re.VERBOSE | re.MULTILINE,
)
_OLD_BLOB = re.compile(r"\nindex ([0-9a-f]{7,64})\.\..*\n--- .*\n\+\+\+ ([^\t\r\n]*)")
_END_OF_HUNKS = re.compile(r"\n(?![-+ \\\r\n]|@@)|\n-- \r?\n(?=\d)")
_KEY_LINE = re.compile(r"(?<![\w+/=-])[+-]?([A-Za-z0-9/][A-Za-z0-9+/]{59,75})(?![\w+/=])")
_END_OF_BINARY = re.compile(r"\n(?!(?:literal |delta )?\S*\r?\n)")


def as_patch(name: str, text: str) -> str | None:
    """The text, without any colours, if it is a patch."""
    plain = _COLOUR.sub("", text) if text.startswith("\x1b[") else text
    is_meant = _START.match(plain) or name == "-" or name.endswith((".patch", ".diff"))
    return plain if is_meant and _HEADER.search(f"\n{plain}") else None


async def lock_bases(project: Path, text: str) -> dict[str, str]:
    """The old text of each lock file in a patch, by its blob's id, where the project's repository has it."""
    bases = {}
    blobs = (found[1] for found in _OLD_BLOB.finditer(text) if is_lock_file(found[2]))
    for blob in islice(blobs, MAX_LOCK_FILES):
        with suppress(GitError):
            if int(await git_text(project, "cat-file", "-s", blob)) <= MAX_LOCK_BYTES:
                bases[blob] = decode(await git(project, "cat-file", "blob", blob))
    return bases


@dataclass(frozen=True)
class SavedPatch:
    name: str
    secrets: SecretFilter
    limits: SizeLimits
    is_excluded: Callable[[str], bool]
    bases: Mapping[str, str] = field(default_factory=dict)
    """From `lock_bases`."""

    def items(self, text: str) -> Iterator[Item]:
        """Text that belongs to no file, such as a commit's message, is kept as prose. Raises `UsageError`."""
        text, position = "\n" + text.removesuffix("\n") + "\n", 0
        headers = _HEADER.finditer(text)
        header, count = next(headers, None), 0
        while header:
            if (count := count + 1) > MAX_FILES:
                raise UsageError(f"--file {self.name}: the patch has over {MAX_FILES:,} files. Pass less.")
            following = next(headers, None)
            yield from self._prose(text[position : header.start()])
            stop = following.start() if following else len(text) - 1
            is_packed = "\nGIT binary patch" in header[0]
            end = (_END_OF_BINARY if is_packed else _END_OF_HUNKS).search(text, header.end(), stop + 1)
            position = end.start() if end else stop
            hunks = "" if is_packed else text[header.end() + 1 : position + 1]
            yield self._item(header, hunks if hunks.strip() else "")
            header = following
        yield from self._prose(text[position:])

    def _prose(self, text: str) -> Iterator[Item]:
        if text.strip():
            yield Item(self.name, "prose", body=text.strip("\r\n"))

    def _item(self, found: re.Match[str], hunks: str) -> Item:
        header = found[0][1:]
        item = _bare_item(found["binary"] or found["submodule"] or path_in(header), header)
        if self.is_excluded(item.path):
            return item.left_out_as_asked()
        if found["submodule"] or re.search(r"^(?:index|new file) .* 160000\s*$", header, re.MULTILINE):
            return not_shown(item, "it is a submodule")
        is_binary = found["binary"] or re.search(r"^(?:Binary files |GIT binary patch)", header, re.MULTILINE)
        if is_binary or (len(hunks) < 1_000 and is_lfs_pointer(_side(hunks, "+").encode())):
            if is_named_as_binary(item.path):
                return item.noting("binary: the content is not shown")
            return not_shown(item, "the patch lacks its content, which may be text")
        paths = (item.path, header_field(header, "rename from"), header_field(header, "copy from"))
        for path in filter(None, paths):
            self.secrets.known.add_tracked_file(path, hunks)
        if hunks and (secret := next(filter(self.secrets.is_secret_file, filter(None, paths)), None)):
            return self._without_values(item, secret, hunks)
        sides = self._whole_sides(item, header, hunks) if is_lock_file(item.path) else None
        if sides and (summarised := with_lock_summary(item, *sides, self.limits)):
            return summarised
        item = with_hunks(item, hunks, self.limits)
        if item.size <= self.limits.total:
            _learn_unmarked_keys(self.secrets, item.body)
        return item

    def _whole_sides(self, item: Item, header: str, hunks: str) -> tuple[str, str] | None:
        if item.kind in ("added", "deleted"):
            return _side(hunks, "-"), _side(hunks, "+")
        old = self.bases.get((header_field(header, "index") or "").partition(".")[0])
        return (old, new) if old and (new := _applied(hunks, old)) else None

    def _without_values(self, item: Item, secret: str, hunks: str) -> Item:
        if len(hunks) > self.limits.share:
            return not_shown(item, SECRET_FILE)
        # What follows a hunk's counts is a line of the file too.
        pieces = re.split(r"(?m)^(@@+ [-+\d, ]+ @@+|\\ No newline at end of file).*", hunks)
        pieces[::2] = (self.secrets.hide_file(secret, piece) for piece in pieces[::2])
        item = replace(item, unread=None if item.kind == "deleted" else SECRET_FILE)
        item = item.noting("a file of secrets: its values are withheld")
        return with_hunks(item, "".join(pieces), self.limits)


def _learn_unmarked_keys(secrets: SecretFilter, hunks: str) -> None:
    """Where there is no whole file, take a hunk's rows of base64 for a key, unless it says what they are."""
    for hunk in f"\n{hunks}".split("\n@@"):
        rows = [row for row in _KEY_LINE.findall(hunk) if row != row.lower() and row != row.upper()]
        if len(rows) >= 3 and "-----" not in hunk:
            block = ["-----BEGIN PRIVATE KEY-----", *rows, "-----END PRIVATE KEY-----"]
            secrets.known.add_private_keys("\n".join(block))


def _applied(hunks: str, old: str) -> str | None:
    """The text after these hunks, if they were made from `old`."""
    before, position = lines_of(old), 0
    after: list[str] = []
    parsed, rest = read_hunks(hunks)
    for line in (line for hunk in parsed for line in hunk.lines):
        text = line.text[1:].partition("\n")[0]
        after += before[position : line.old - 1]
        position = max(position, line.old - 1)
        if line.marker != "+":
            if "".join(before[position : position + 1]).rstrip() != text.rstrip():
                return None
            position += 1
        if line.marker != "-":
            after.append(f"{text}\n")
    return None if rest.strip() else "".join(after + before[position:])


def _side(hunks: str, marker: str) -> str:
    return "".join(f"{line}\n" for line in re.findall(rf"\n[ {marker}](.*)", hunks))


def _bare_item(path: str, header: str) -> Item:
    item = Item(path, "modified")
    if header_field(header, "new file mode") or header_field(header, "---") == "/dev/null":
        item = Item(path, "added")
    elif header_field(header, "deleted file mode") or header_field(header, "+++") == "/dev/null":
        item = Item(path, "deleted")
    elif header_field(header, "rename from"):
        item = Item(path, "renamed")
    if source := header_field(header, "rename from") or header_field(header, "copy from"):
        item = item.noting(f"from {source}")
    if old_mode := header_field(header, "old mode"):
        item = item.noting(f"mode {old_mode} becomes {header_field(header, 'new mode')}")
    is_link = re.search(r"^(?:index|new file|deleted file) .* 120000\s*$", header, re.MULTILINE)
    return item.noting("a symbolic link") if is_link else item
