"""What a reviewer needs beside a diff: whole functions, what they use and who uses them, and the rules."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trio

from moot.evidence.items import Item
from moot.evidence.relations import DEFINES
from moot.evidence.sections import Hunk, read_hunks
from moot.evidence.summary import Excerpt
from moot_actors.agent.reading import read_hidden
from moot_sandbox.git.program import git_head
from moot_sandbox.git.reading import CodeTree
from moot_sandbox.git.staging import folders_of
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.syntax.definitions import Definition, definitions, enclosing
from moot_sandbox.syntax.parsing import is_code

RULE_FILES = ("REVIEW.md", "AGENTS.md", "CLAUDE.md")

_FUNCTION = "a changed function, whole"
_LONGEST_FUNCTION = 250
_LONGEST_NEIGHBOUR = 60
_NEAR_LINES = 8
_LONGEST_LINE = 400
_MOST_FILES = 150
_MOST_NAMES = 60
_MOST_PLACES = {"definition": 2, "caller": 4}
# A name with more uses than this is too common for a few of them to tell anything.
_MOST_USES = 40
_RULE_CHARACTERS = 6_000
_MESSAGE_BYTES = 3_000


@dataclass
class Background:
    root: Path
    base: str
    tree: CodeTree
    base_tree: CodeTree
    secrets: SecretFilter
    _files: dict[str, tuple[list[str], list[Definition]]] = field(default_factory=dict)
    _shown: dict[str, set[int]] = field(default_factory=dict)

    async def excerpts(self, items: Sequence[Item]) -> list[Excerpt]:
        """Return them, the most needed first. Each is shown whole or not at all."""
        readable = [item for item in items if item.form == "hunks" and item.body and not item.unread]
        hunks = {item.path: read_hunks(item.body)[0] for item in readable[:_MOST_FILES]}
        self._shown = {
            path: {line.new for h in each for line in h.lines if line.marker != "-"}
            for path, each in hunks.items()
        }
        functions: list[Excerpt] = []
        changed: dict[str, str] = {}
        used: dict[str, str] = {}
        for path, each in hunks.items():
            if is_code(path):
                functions += await self._functions(path, each, changed)
                added = " ".join(line.text for hunk in each for line in hunk.lines if line.marker == "+")
                used |= dict.fromkeys(re.findall(r"\b([A-Za-z_]\w{2,})\(", added), path)
        return [
            *functions,
            *await self._messages(),
            *await self._rules(hunks),
            *await self._elsewhere("caller", changed),
            *await self._elsewhere("definition", used),
        ]

    async def _functions(self, path: str, hunks: Sequence[Hunk], changed: dict[str, str]) -> list[Excerpt]:
        _, found = await self._file(path)
        lines = [line for hunk in hunks for line in hunk.lines if line.marker != " "]
        # A removed line has the number of the next one, which may lie past the end of its function.
        numbers = dict.fromkeys(n for line in lines for n in (line.new, line.new - (line.marker == "-")))
        around = dict.fromkeys(filter(None, (enclosing(found, n, _LONGEST_FUNCTION) for n in numbers)))
        names = [
            *(each.name for each in around),
            *(name for line in lines for name in DEFINES.findall(line.text)),
        ]
        changed |= dict.fromkeys((name for name in names if re.fullmatch(r"(?!__)\w{3,}", name)), path)
        return [e for each in around for e in await self._excerpt(path, each.lines, _FUNCTION, path)]

    async def _elsewhere(self, kind: str, names: dict[str, str]) -> list[Excerpt]:
        """`names` has, for each name, the changed file that it matters to."""
        if not (wanted := set(list(names)[:_MOST_NAMES])):
            return []
        before = r"(^|[^[:alnum:]_])" if kind == "caller" else r"^[^=(.]*([(][^()]*[)])?[^=(.]*[ *&]"
        matches = await self.tree.search(rf"{before}({'|'.join(sorted(wanted))})([^[:alnum:]_]|$)", ".")
        places: list[tuple[str, str, range]] = []
        paths = sorted(
            filter(is_code, matches.lines), key=lambda path: ("test" in path, path not in names.values())
        )
        for path in paths[:_MOST_FILES]:
            lines, found = await self._file(path)
            if kind == "definition":
                places += [
                    (each.name, path, each.lines[:_LONGEST_NEIGHBOUR])
                    for each in found
                    if each.name in wanted
                ]
                continue
            for row in (row for row in matches.lines[path] if row <= len(lines)):
                function, text = enclosing(found, row, _LONGEST_NEIGHBOUR), lines[row - 1]
                is_whole = function and len(function.lines) <= _LONGEST_NEIGHBOUR
                rows = (
                    function.lines
                    if function and is_whole
                    else range(max(1, row - _NEAR_LINES), row + _NEAR_LINES)
                )
                called = wanted.intersection(re.findall(r"(\w+)\s*[(<!]", text)) - set(DEFINES.findall(text))
                places += [(name, path, rows) for name in sorted(called)]
        uses, taken, excerpts = Counter(name for name, _, _ in places), Counter[str](), []
        most_uses = _MOST_USES if kind == "caller" else _MOST_PLACES[kind]
        for name, path, rows in places:
            if uses[name] <= most_uses and taken[name] < _MOST_PLACES[kind]:
                title = f"a caller of {name}" if kind == "caller" else f"the definition of {name}"
                new = await self._excerpt(path, rows, title, names[name])
                taken[name] += len(new)
                excerpts += [(taken[name], each) for each in new]
        return [excerpt for _, excerpt in sorted(excerpts, key=lambda ranked: ranked[0])]

    async def _excerpt(self, path: str, rows: range, title: str, about: str) -> list[Excerpt]:
        lines, _ = await self._file(path)
        rows = range(rows.start, min(rows.stop, len(lines) + 1))
        # Another changed file may be in another part, so what its hunks show does not count as shown.
        shown = self._shown.setdefault(path if path == about else f"{about}\0{path}", set())
        if shown.issuperset(rows):
            return []
        shown.update(rows)
        body = "".join(f"{row}| {lines[row - 1][:_LONGEST_LINE]}\n" for row in rows)
        return [
            Excerpt(
                about=about, text=f"--- {path!r}: {title} ---\n{body}", is_changed_function=title == _FUNCTION
            )
        ]

    async def _file(self, path: str) -> tuple[list[str], list[Definition]]:
        if path not in self._files:
            # What is only looked through is not reported as withheld.
            lines = await read_hidden(self.tree, path, self.secrets.unrecorded()) or []
            source = "\n".join(lines).encode(errors="replace")
            self._files[path] = lines, await trio.to_thread.run_sync(definitions, path, source)
        return self._files[path]

    async def _messages(self) -> list[Excerpt]:
        asked = ("log", "--no-merges", "--no-show-signature", "--format=%B%x00", f"{self.base}..HEAD", "--")
        printed, _ = await git_head(self.root, *asked, most=_MESSAGE_BYTES * 10, seconds=20)
        whole = printed.decode(errors="replace").split("\0")[:-1]
        text = self.secrets.hide_output("\n".join(each.strip() for each in whole), "a commit message")
        return [_quoted("the messages of its commits", text, _MESSAGE_BYTES)] if text else []

    async def _rules(self, paths: Iterable[str]) -> list[Excerpt]:
        """They are read from the base, so that a change cannot rewrite its own review."""
        folders = dict.fromkeys(["", *(f"{folder}/" for path in paths for folder in folders_of(path))])
        texts: dict[str, str] = {}
        for path in (folder + name for folder in folders for name in RULE_FILES):
            if lines := await read_hidden(self.base_tree, path, self.secrets):
                texts.setdefault("\n".join(lines), path)
        return [
            _quoted(f"{path!r}: the project's rules", text, _RULE_CHARACTERS) for text, path in texts.items()
        ]


def _quoted(title: str, text: str, most: int) -> Excerpt:
    shown = text if len(text) <= most else text[:most].rpartition("\n")[0] + "\n[The rest is left out.]"
    return Excerpt(text=f"--- {title} ---\n" + "".join(f"| {line}\n" for line in shown.split("\n")))
