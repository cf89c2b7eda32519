"""What a reviewer needs beside a diff: whole functions, what they use and who uses them, and the rules."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trio

from moot.evidence.items import Item
from moot.evidence.sections import DEFINES, Hunk, read_hunks
from moot.evidence.summary import Excerpt
from moot.evidence.usages import Usage, Usages, find_usages
from moot_actors.agent.reading import read_hidden
from moot_sandbox.git.program import git_head
from moot_sandbox.git.reading import CodeTree
from moot_sandbox.git.staging import folders_of
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.syntax.definitions import Definition, definitions, enclosing
from moot_sandbox.syntax.parsing import is_code

RULE_FILES = ("REVIEW.md", "AGENTS.md", "CLAUDE.md")

MAX_FUNCTION_LINES = 250
MAX_NEIGHBOUR_LINES = 60
MAX_LINE = 400
MAX_FILES = 150
MAX_NAMES = 60
MAX_CALLERS = 4
MAX_DEFINITIONS = 2
# Of the unchanged files that are parsed for callers, and again for definitions. It bounds the time taken.
MAX_PARSED_BYTES = 1 << 20
MAX_RULE_CHARACTERS = 6_000
MAX_MESSAGE_CHARACTERS = 3_000

_FUNCTION = "a changed function, whole"
_NEAR_LINES = 8


@dataclass
class Background:
    root: Path
    base: str
    tree: CodeTree
    base_tree: CodeTree
    secrets: SecretFilter
    _files: dict[str, tuple[list[str], list[Definition]]] = field(default_factory=dict)
    _shown: dict[tuple[str, str], set[int]] = field(default_factory=dict)
    """The lines shown of a file, for each changed file. Two changed files may be in different parts."""
    _parsed_bytes: int = 0

    async def excerpts(self, items: Sequence[Item]) -> list[Excerpt]:
        """Return them, the most needed first. Each is shown whole or not at all."""
        readable = [item for item in items if item.form == "hunks" and item.body and not item.unread]
        hunks = {item.path: read_hunks(item.body)[0] for item in readable[:MAX_FILES]}
        functions: list[Excerpt] = []
        # For each name, the changed file that it matters to.
        changed: dict[str, str] = {}
        used: dict[str, str] = {}
        for path in filter(is_code, hunks):
            lines = [line for hunk in hunks[path] for line in hunk.lines]
            self._shown[path, path] = {line.new for line in lines if line.marker != "-"}
            around = await self._changed_functions(path, hunks[path])
            for function in around:
                functions += await self._excerpt(path, function.lines, _FUNCTION, path)
            edited = " ".join(line.text for line in lines if line.marker != " ")
            names = [*(function.name for function in around), *DEFINES.findall(edited)]
            changed |= {name: path for name in names if re.fullmatch(r"(?!__)\w{3,}", name)}
            added = " ".join(line.text for line in lines if line.marker == "+")
            used |= dict.fromkeys(re.findall(r"\b([A-Za-z_]\w{2,})\(", added), path)
        changed, used = dict([*changed.items()][:MAX_NAMES]), dict([*used.items()][:MAX_NAMES])
        usages = await find_usages(self.root, {*changed, *used}, set(await self.tree.paths()))
        return [
            *functions,
            *await self._messages(),
            *await self._rules(hunks),
            *await self._callers(changed, usages),
            *await self._definitions(used, usages),
        ]

    async def _changed_functions(self, path: str, hunks: Sequence[Hunk]) -> list[Definition]:
        _, found = await self._file(path)
        numbers: list[int] = []
        for line in (line for hunk in hunks for line in hunk.lines if line.marker != " "):
            numbers.append(line.new)
            if line.marker == "-":  # It has the number of the next line, which may lie past its function.
                numbers.append(line.new - 1)
        around = (enclosing(found, number, MAX_FUNCTION_LINES) for number in dict.fromkeys(numbers))
        return list(dict.fromkeys(filter(None, around)))

    async def _callers(self, names: Mapping[str, str], usages: Mapping[str, Usages]) -> list[Excerpt]:
        """Each name gets one caller before any gets a second. Tests come last, and changed files first."""
        self._parsed_bytes = 0
        waiting = {}
        for name in names:
            calls = usages[name].telling_calls(name)
            waiting[name] = iter(sorted(calls, key=lambda c: ("test" in c.path, c.path not in self._files)))
        excerpts: list[Excerpt] = []
        for _ in range(MAX_CALLERS):
            for name, calls_left in waiting.items():
                for call in calls_left:
                    if new := await self._caller(name, call, names[name]):
                        excerpts += new
                        break
        return excerpts

    async def _caller(self, name: str, call: Usage, about: str) -> list[Excerpt]:
        if not self._may_parse(call.path):
            return []
        _, found = await self._file(call.path)
        if any(each.name == name and each.lines.start == call.line for each in found):
            return []
        function = enclosing(found, call.line, MAX_NEIGHBOUR_LINES)
        if function and len(function.lines) <= MAX_NEIGHBOUR_LINES:
            rows = function.lines
        else:
            rows = range(max(1, call.line - _NEAR_LINES), call.line + _NEAR_LINES)
        return await self._excerpt(call.path, rows, f"a caller of {name}", about)

    async def _definitions(self, names: Mapping[str, str], usages: Mapping[str, Usages]) -> list[Excerpt]:
        self._parsed_bytes = 0
        excerpts: list[Excerpt] = []
        for name, about in names.items():
            places: list[tuple[str, range]] = []
            for path in dict.fromkeys(usage.path for usage in usages[name].likely_definitions()):
                if self._may_parse(path):
                    _, found = await self._file(path)
                    places += [(path, each.lines) for each in found if each.name == name]
            if len(places) <= MAX_DEFINITIONS:
                for path, rows in places:
                    title = f"the definition of {name}"
                    excerpts += await self._excerpt(path, rows[:MAX_NEIGHBOUR_LINES], title, about)
        return excerpts

    async def _excerpt(self, path: str, rows: range, title: str, about: str) -> list[Excerpt]:
        """Return one, or none if all of these lines are shown already."""
        lines, _ = await self._file(path)
        rows = range(rows.start, min(rows.stop, len(lines) + 1))
        shown = self._shown.setdefault((about, path), set())
        if shown.issuperset(rows):
            return []
        shown.update(rows)
        body = "".join(f"{row}| {lines[row - 1][:MAX_LINE]}\n" for row in rows)
        text = f"--- {path!r}: {title} ---\n{body}"
        return [Excerpt(about=about, text=text, is_changed_function=title == _FUNCTION)]

    def _may_parse(self, path: str) -> bool:
        return path in self._files or self._parsed_bytes < MAX_PARSED_BYTES

    async def _file(self, path: str) -> tuple[list[str], list[Definition]]:
        if path not in self._files:
            # What is only looked through is not reported as withheld.
            lines = await read_hidden(self.tree, path, self.secrets.unrecorded()) or []
            source = "\n".join(lines).encode(errors="replace")
            self._parsed_bytes += len(source)
            self._files[path] = lines, await trio.to_thread.run_sync(definitions, path, source)
        return self._files[path]

    async def _messages(self) -> list[Excerpt]:
        asked = ("log", "--no-merges", "--no-show-signature", "--format=%B%x00", f"{self.base}..HEAD", "--")
        printed, _ = await git_head(self.root, *asked, most=MAX_MESSAGE_CHARACTERS * 10, seconds=20)
        whole = printed.decode(errors="replace").split("\0")[:-1]
        text = self.secrets.hide_output("\n".join(each.strip() for each in whole), "a commit message")
        return [_quoted("the messages of its commits", text, MAX_MESSAGE_CHARACTERS)] if text else []

    async def _rules(self, paths: Iterable[str]) -> list[Excerpt]:
        """They are read from the base, so that a change cannot rewrite its own review."""
        folders = dict.fromkeys(["", *(f"{folder}/" for path in paths for folder in folders_of(path))])
        texts: dict[str, str] = {}
        for path in (folder + name for folder in folders for name in RULE_FILES):
            if lines := await read_hidden(self.base_tree, path, self.secrets):
                texts.setdefault("\n".join(lines), path)
        return [
            _quoted(f"{path!r}: the project's rules", text, MAX_RULE_CHARACTERS)
            for text, path in texts.items()
        ]


def _quoted(title: str, text: str, most: int) -> Excerpt:
    shown = text if len(text) <= most else text[:most].rpartition("\n")[0] + "\n[The rest is left out.]"
    return Excerpt(text=f"--- {title} ---\n" + "".join(f"| {line}\n" for line in shown.split("\n")))
