"""The tools with which a judge or a fact checker looks at code. They run nothing and write nothing."""

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import trio
from pydantic import Field

from moot_actors.agent.assignment import TurnContext
from moot_actors.agent.files import ReadArguments, SearchArguments, numbered_lines
from moot_actors.agent.tool import AnyTool, ToolError, clip
from moot_actors.agent.window import result_limit
from moot_sandbox.git.program import GitError, readable
from moot_sandbox.git.reading import CodeTree
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.secrets.names import is_secret_file

MOST_FILES_FOUND = 30
MOST_LINES_A_FILE = 20
MOST_ENTRIES = 300


class ReadInTree(ReadArguments):
    """Read a text file, or list a folder. Each line comes after its number and a tab."""

    tree: str = Field(default="")
    """`base`, which is the default, or a patch's label."""


class SearchInTree(SearchArguments):
    """Find the lines that match a pattern, in the text files under a path."""

    tree: str = Field(default="")
    """`base`, which is the default, or a patch's label."""


async def read_hidden(tree: CodeTree, path: str, secrets: SecretFilter) -> list[str] | None:
    """Return a text file's lines without its secrets, or None if there is no such text file."""
    data = await tree.read(path)
    if data is None or b"\0" in data:
        return None
    text = await trio.to_thread.run_sync(
        secrets.hide_file, readable(path), data.decode("utf-8-sig", "replace")
    )
    return re.split(r"\r?\n", text.removesuffix("\n"))


@dataclass(frozen=True)
class Browser:
    """A browser gives a model `read` and `search` on one or more trees."""

    trees: Mapping[str, CodeTree]
    """By the names that the model knows them by. The first is the default."""
    disguise: Callable[[str], str] = str
    """This takes out of a result whatever the model must not learn."""

    @property
    def tools(self) -> tuple[AnyTool, ...]:
        several = len(self.trees) > 1
        return (
            _Read(self, ReadInTree if several else ReadArguments),
            _Search(self, SearchInTree if several else SearchArguments),
        )

    def tree(self, arguments: object) -> CodeTree:
        name = getattr(arguments, "tree", "") or next(iter(self.trees))
        if name not in self.trees:
            raise ToolError(f"There is no such tree. Use one of: {', '.join(self.trees)}.")
        return self.trees[name]


@dataclass
class _Read:
    browser: Browser
    arguments: type[ReadArguments]
    name: str = "read"

    async def use(self, arguments: ReadArguments, context: TurnContext) -> str:
        tree, path = self.browser.tree(arguments), posixpath.normpath(arguments.path)
        if (lines := await read_hidden(tree, path, context.run.secrets)) is not None:
            return self.browser.disguise(numbered_lines(lines, arguments, result_limit(context.member)))
        folder = "" if path == "." else f"{path}/"
        within = (each.removeprefix(folder) for each in await tree.paths() if each.startswith(folder))
        if entries := list(dict.fromkeys("".join(each.partition("/")[:2]) for each in within)):
            rest = len(entries) - MOST_ENTRIES
            shown = [*map(readable, entries[:MOST_ENTRIES]), *[f"[{rest:,} more]"] * (rest > 0)]
            return self.browser.disguise("\n".join(shown))
        raise ToolError(f"There is no text file {arguments.path}. Paths start at the repository's root.")


@dataclass
class _Search:
    browser: Browser
    arguments: type[SearchArguments]
    name: str = "search"

    async def use(self, arguments: SearchArguments, context: TurnContext) -> str:
        tree, folder = self.browser.tree(arguments), posixpath.normpath(arguments.path or ".")
        glob = arguments.glob.rpartition("/")[2]
        pathspec = f":(glob){folder}/**/{glob}".replace(")./", ")") if glob else f":(literal){folder}"
        try:
            matches = await tree.search(arguments.pattern, "." if pathspec == ":(literal)." else pathspec)
        except GitError as error:
            raise ToolError(f"The search failed: {error}") from None
        # Whether a pattern matches in a file of secrets would itself tell of them.
        found = {path: rows for path, rows in matches.lines.items() if not is_secret_file(path)}
        shown, is_whole = [], matches.is_whole and len(found) <= MOST_FILES_FOUND
        for path, rows in list(found.items())[:MOST_FILES_FOUND]:
            lines = await read_hidden(tree, path, context.run.secrets) or []
            rows = [row for row in rows if row <= len(lines)]
            shown += [
                f"{readable(path)}:{row}:{clip(lines[row - 1], 300)}" for row in rows[:MOST_LINES_A_FILE]
            ]
            is_whole &= len(rows) <= MOST_LINES_A_FILE
        closing = (
            ["[There is more. Narrow the search.]"]
            if not is_whole
            else []
            if shown
            else ["[No line matches.]"]
        )
        return self.browser.disguise("\n".join(shown + closing))
