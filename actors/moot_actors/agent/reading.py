"""The `read` and `search` tools of every role. They work on any `Files`: a git tree, or a workspace."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import trio
from pydantic import Field

from moot_actors.agent.assignment import TurnContext
from moot_actors.agent.history import result_limit
from moot_actors.agent.tool import AnyTool, Arguments, Tool, ToolError, clip
from moot_sandbox.git.program import GitError, readable
from moot_sandbox.git.reading import CodeTree
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.secrets.names import is_secret_file

MAX_FOLDER_ENTRIES = 300
MAX_MATCH_CHARACTERS = 300
MAX_FILES_FOUND = 30
MAX_MATCHES_PER_FILE = 20

PAGE_NOTICE = re.compile(r"^\[([\d,]+) lines in all\. Go on with offset \d+\.\]$", re.MULTILINE)
# A line that was cut is followed by the notice of the cut, and then by its own end.
_PAGE_ROW = re.compile(r"^(\d+)\t(.*)(\n\[[\d,]+ characters left out\]\n.*)?", re.MULTILINE)


class FileArguments(Arguments):
    path: str = Field(min_length=1)
    """Relative to the project's root."""

    @property
    def summary(self) -> str:
        return self.path


class ReadArguments(FileArguments):
    """Read a text file, or list a folder. Each line comes after its number and a tab, which are not part of
    the file."""

    offset: int = Field(default=1, ge=0)
    """The number of the first line to show."""
    limit: int = Field(default=2000, gt=0)
    """The most lines to show."""


class SearchArguments(Arguments):
    """Find the lines that match a pattern, in the text files under a path."""

    pattern: str = Field(min_length=1)
    """An extended regular expression, as for grep -E."""
    path: str = "."
    glob: str = ""
    """Only files whose name matches, such as *.py."""

    @property
    def summary(self) -> str:
        return f"{self.pattern} in {self.path}"


class ReadInTree(ReadArguments):
    __doc__ = ReadArguments.__doc__

    tree: str = ""
    """The name of the tree to read, such as `base`."""


class SearchInTree(SearchArguments):
    __doc__ = SearchArguments.__doc__

    tree: str = ""
    """The name of the tree to search, such as `base`."""


class Folder(NamedTuple):
    entries: list[str]
    """The names of subfolders end with a slash."""


class Found(NamedTuple):
    rows: list[str]
    """Each is `path:number:line`."""
    is_complete: bool


class Files(Protocol):
    """Where the reading tools get their text. Both methods hide secrets, and raise `ToolError`."""

    async def open(self, path: str, context: Any) -> list[str] | Folder:
        """Return the lines of a text file, or what is in a folder."""

    async def search(self, arguments: SearchArguments, context: Any) -> Found: ...


def reading_tools(
    sources: Mapping[str, Files], disguise: Callable[[str], str] = str
) -> tuple[AnyTool, AnyTool]:
    """Return `read` and `search`. With several sources they take a `tree`, and the first is the default.

    `disguise` removes from each result whatever the model must not learn, such as an author's name.
    """

    def source(arguments: Arguments) -> Files:
        name = getattr(arguments, "tree", "") or next(iter(sources))
        if name not in sources:
            raise ToolError(f"There is no such tree. Use one of: {', '.join(sources)}.")
        return sources[name]

    async def read(arguments: ReadArguments, context: TurnContext) -> str:
        opened = await source(arguments).open(arguments.path, context)
        if isinstance(opened, Folder):
            return disguise(_listing(opened))
        return disguise(_page(opened, arguments, result_limit(context.member)))

    async def search(arguments: SearchArguments, context: TurnContext) -> str:
        found = await source(arguments).search(arguments, context)
        return disguise(_matches(found, result_limit(context.member)))

    if len(sources) > 1:
        return Tool("read", ReadInTree, read), Tool("search", SearchInTree, search)
    return Tool("read", ReadArguments, read), Tool("search", SearchArguments, search)


def tree_tools(
    trees: Mapping[str, CodeTree], disguise: Callable[[str], str] = str
) -> tuple[AnyTool, AnyTool]:
    """Return `read` and `search` on git trees, by the names that the model knows them by."""
    return reading_tools({name: _TreeFiles(tree) for name, tree in trees.items()}, disguise)


def _page(lines: list[str], arguments: ReadArguments, limit: int) -> str:
    """Number the lines that were asked for, as far as they fit, and say where to continue."""
    if not lines:
        return "[The file is empty.]"
    skipped = max(0, arguments.offset - 1)
    if skipped >= len(lines):
        raise ToolError(f"{arguments.path} has only {len(lines):,} lines.")
    wanted = enumerate(lines[skipped : skipped + arguments.limit], skipped + 1)
    rows = _fitting([f"{number}\t{clip(line, max_line_length(limit))}" for number, line in wanted], limit)
    following = skipped + len(rows) + 1
    if following <= len(lines):
        return "\n".join([*rows, f"[{len(lines):,} lines in all. Go on with offset {following}.]"])
    return "\n".join(rows) + "\n"


def parse_page(page: str) -> tuple[dict[int, str], int]:
    """Return the lines that a result of `read` shows whole, by number, and how many lines the file has."""
    rows = _PAGE_ROW.findall(page)
    whole = {int(number): line for number, line, cut in rows if not cut}
    if notice := PAGE_NOTICE.match(page.rpartition("\n")[2]):
        return whole, int(notice[1].replace(",", ""))
    return whole, int(rows[-1][0]) if rows else 0


def max_line_length(limit: int) -> int:
    """Return the longest line that a result of `limit` characters shows whole."""
    return limit - 300


def _listing(folder: Folder) -> str:
    rows = [readable(entry) for entry in folder.entries[:MAX_FOLDER_ENTRIES]]
    if len(rows) < len(folder.entries):
        rows.append(f"[{len(folder.entries) - len(rows):,} more]")
    return "\n".join(rows) or "[The folder is empty.]"


def _matches(found: Found, limit: int) -> str:
    rows = _fitting(found.rows, limit)
    if len(rows) < len(found.rows) or not found.is_complete:
        rows.append("[There is more. Narrow the search.]")
    return "\n".join(rows) or "[No line matches.]"


def _fitting(rows: Sequence[str], limit: int) -> list[str]:
    """Return the first rows that fit in `limit` characters, with space left for a closing notice."""
    count = sum(size <= limit - 200 for size in accumulate(len(row) + 1 for row in rows))
    return list(rows[:count])


def split_lines(text: str) -> list[str]:
    """Split a file at LF and CRLF only, so that line numbers agree with those of grep and editors."""
    return re.split(r"\r?\n", re.sub(r"\r?\n\Z", "", text))


async def read_hidden(tree: CodeTree, path: str, secrets: SecretFilter) -> list[str] | None:
    """Return a text file's lines without its secrets, or None if there is no such text file."""
    data = await tree.read(path)
    if data is None or b"\0" in data:
        return None
    text = await trio.to_thread.run_sync(
        secrets.hide_file, readable(path), data.decode("utf-8-sig", "replace")
    )
    return split_lines(text)


@dataclass(frozen=True)
class _TreeFiles:
    tree: CodeTree

    async def open(self, path: str, context: TurnContext) -> list[str] | Folder:
        normal = posixpath.normpath(path)
        if (lines := await read_hidden(self.tree, normal, context.run.secrets)) is not None:
            return lines
        prefix = "" if normal == "." else f"{normal}/"
        entries: dict[str, None] = {}
        for each in await self.tree.paths():
            if each.startswith(prefix):
                name, slash, _ = each.removeprefix(prefix).partition("/")
                entries[name + slash] = None
        if not entries:
            raise ToolError(f"There is no text file {path}. Paths start at the repository's root.")
        return Folder(list(entries))

    async def search(self, arguments: SearchArguments, context: TurnContext) -> Found:
        start = posixpath.normpath(arguments.path or ".")
        is_filtered = bool(arguments.glob) and await self.tree.read(start) is None  # A file needs no glob.
        try:
            pathspec = _pathspec(start, arguments.glob if is_filtered else "")
            matches = await self.tree.search(arguments.pattern, pathspec)
        except GitError as error:
            raise ToolError(f"The search failed: {error}") from None
        if not matches.lines and await self.tree.read(start) is None:
            # This raises for a mistaken path, which a reviewer must not take for "nothing uses it".
            await self.open(arguments.path, context)
        # Whether a pattern matches in a file of secrets would itself reveal them.
        paths = [path for path in matches.lines if not is_secret_file(path)]
        rows, is_complete = [], matches.is_whole and len(paths) <= MAX_FILES_FOUND
        for path in paths[:MAX_FILES_FOUND]:
            lines = await read_hidden(self.tree, path, context.run.secrets) or []
            numbers = [number for number in matches.lines[path] if number <= len(lines)]
            for number in numbers[:MAX_MATCHES_PER_FILE]:
                rows.append(f"{readable(path)}:{number}:{clip(lines[number - 1], MAX_MATCH_CHARACTERS)}")
            is_complete &= len(numbers) <= MAX_MATCHES_PER_FILE
        return Found(rows, is_complete)


def _pathspec(folder: str, glob: str) -> str:
    if name := glob.rpartition("/")[2]:
        escaped = re.sub(r"[][*?\\]", r"\\\g<0>", folder)
        return f":(glob)**/{name}" if folder == "." else f":(glob){escaped}/**/{name}"
    return "." if folder == "." else f":(literal){folder}"
