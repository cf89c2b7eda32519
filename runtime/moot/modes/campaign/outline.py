"""Parse a Markdown task list into an outline of headings, list items and text, with line numbers.

markdown-it finds where each block starts. Nesting goes by indentation, because people indent less than
CommonMark requires. A line that was meant as an item, but that Markdown reads as something else, is refused.
"""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

# These bound the parser's memory. A list of 1,000 detailed tasks stays well below them.
MAX_LINES = 400_000
MAX_TOKENS = 200_000
MAX_NESTING = 30
MAX_LABEL_WORDS = 5

_BOLD_HEADING_LEVEL = 7
_FRONT_MATTER = re.compile(r"(--- *\n(?=[\w-]+:)|\+\+\+ *\n).*?\n(---|\.\.\.|\+\+\+) *(\n|\Z)", re.DOTALL)
_MAY_HAVE_CODE = re.compile(r"```|~~~| {4}|\t")
_MARKER = r"(?:[-*+]|\d{1,9}[.)])"
_MARKERS = re.compile(rf"\s*(?:{_MARKER}(?:\s+|$))+")
_BOX = re.compile(r"\[(\s*+(?:[xX]+|[^\]\s\d]\ufe0f?)?\s*+)\](?![(\[:])|([☐☑☒])\ufe0f?")
_PASTED_BULLET = re.compile(r"^(\s*)(?:[•◦▪‣●]\s|(?=[☐☑☒]))")
_STRUCK_BULLET = re.compile(rf"^(\s*)~~({_MARKER}\s+)")
_CODE_SPAN_OR_COMMENT = re.compile(r"`[^`]*`|<!--")
_SUMMARY = re.compile(r"^(\s*)(?:<details[^<>]*>\s*)?<summary>(.*)</summary>$")
_LAYOUT_TAGS = re.compile(r"\s*(?:</?(?:details|div|br|p)\b[^<>]*>\s*)+")
_BOLD_LINE = re.compile(r"(\*\*|__)[^*_]+\1:?")
_BOXED_ITEM = re.compile(rf"\s*{_MARKER}\s+\[[ xX]?\](?![(\[:])")
_TYPOS = {
    rf"\s*{_MARKER}\[.?\](?![(\[])": "needs a space before its checkbox",
    r"\s*\[ ?\]\s+\S|\[[xX]\]\s+\S": "has a checkbox but no bullet",
    r"\s*+\\?[-*+]?\s*\\\[.?\\?\]|\s*(?:[–—]|--|\\-)\s*\[.?\]": "has a mistyped bullet or checkbox",
    rf"\s*{_MARKER}\s+(?:\[[ xX]?\s[^\]]*$|[ xX]?\]\s|\([ xX]\)\s|\{{[ xX]\}}\s)": "has a mistyped checkbox",
    rf"\s*{_MARKER}\s+[*_]+\[[ xX]?\]\s": "has its checkbox inside emphasis",
    r"-[^\W\d]\w\w|\d{1,3}[.)][^\W\d]\w": "needs a space after its bullet or number",
    r"\s*\|(?:[^|]*\|)*?\s*(?:- )?\[ ?\]": "has a checkbox in a table, and tables are not read as tasks",
}


class LineError(ValueError):
    """A task list cannot be read. `line` counts from 1."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}{problem if problem.startswith(':') else ' ' + problem}")


@dataclass(eq=False)
class Block:
    kind: Literal["heading", "label", "item", "text"]
    """A label is the line that introduces a list, such as "Out of scope:"."""
    start: int
    """The index of its first line."""
    body: int
    """The index of the first line after its title."""
    end: int
    """The index of the first line after it and its children."""
    title: str = ""
    """Its first line, without the bullet, the hash signs and the checkbox."""
    box: str | None = None
    """What is in its checkbox, if it has one."""
    depth: int = 0
    """A heading's level, or an item's indentation."""
    children: list["Block"] = field(default_factory=list)

    @property
    def line(self) -> int:
        return self.start + 1

    def descendants(self) -> Iterator["Block"]:
        for child in self.children:
            yield child
            yield from child.descendants()


class Outline:
    """Raises `LineError` for a line that is mistyped, or that hides the rest of the file."""

    def __init__(self, text: str) -> None:
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        if text.count("\n") > MAX_LINES:
            raise LineError(MAX_LINES + 1, f"is past the limit of {MAX_LINES:,} lines. Split the list.")
        if front_matter := _FRONT_MATTER.match(text):
            text = "\n" * front_matter[0].count("\n") + text[front_matter.end() :]
        self._lines = [line.rstrip() for line in textwrap.dedent(text).split("\n")]
        self._hidden: set[int] = set()
        self._code: set[int] = set()
        self.root = Block("heading", 0, 0, len(self._lines))

        if _MAY_HAVE_CODE.search(text):
            self._find_code(_parse(self._lines, strictly=True))
        self._remove_html()
        self._refuse_typos()
        self._nest(_parse(self._with_items_unindented(), strictly=False))
        self._attach_labels(self.root)

    def text(self, start: int, end: int) -> str:
        """Return these lines as they were written, without HTML comments and common indentation."""
        lines = (self._lines[index] for index in range(start, end) if index not in self._hidden)
        return textwrap.dedent("\n".join(lines)).rstrip()

    def _find_code(self, tokens: list[Token]) -> None:
        for previous, token in zip([None, *tokens], tokens, strict=False):
            # What is indented right under a heading is a list that was typed with tabs.
            is_under_heading = previous is not None and previous.type == "heading_close"
            is_indented_code = token.type == "code_block" and not is_under_heading
            if not token.map or not (token.type == "fence" or is_indented_code):
                continue
            start, end = token.map
            self._code.update(range(start, end))
            if token.level > 0:
                continue
            boxes = [index for index in range(start, end) if _BOXED_ITEM.match(self._lines[index])]
            if is_indented_code and boxes:
                raise LineError(
                    boxes[0] + 1, "is indented so far that Markdown reads it as code. Unindent it."
                )
            is_closed = end - start > 1 and self._lines[end - 1].strip().startswith(token.markup)
            if token.type == "fence" and not is_closed:
                raise LineError(start + 1, "opens a code block that is never closed.")

    def _remove_html(self) -> None:
        """Remove comments and layout tags, and normalise the bullets and spaces of pasted text."""
        comment_start: int | None = None
        for index, written in enumerate(self._lines):
            if index in self._code and comment_start is None:
                continue
            line, position = written.replace("\u00a0", " ").lstrip("\u200b\ufeff"), 0
            if comment_start is not None:
                _, closed, line = line.partition("-->")
                comment_start = None if closed else comment_start
            while found := _CODE_SPAN_OR_COMMENT.search(line, position):
                position = found.end()
                if found[0] == "<!--":
                    _, closed, rest = line[position:].partition("-->")
                    line, position = line[: found.start()] + rest, found.start()
                    comment_start = None if closed else index
            if summary := _SUMMARY.match(line):
                line = f"{summary[1]}**{re.sub('<[^<>]*>', '', summary[2]).strip()}**"
            line = _STRUCK_BULLET.sub(r"\1\2~~", line)
            line = "" if _LAYOUT_TAGS.fullmatch(line) else _PASTED_BULLET.sub(r"\1- ", line).rstrip()
            if written and not line:
                self._hidden.add(index)
            self._lines[index] = line
        if comment_start is not None:
            raise LineError(comment_start + 1, "opens an HTML comment that is never closed.")

    def _refuse_typos(self) -> None:
        typos = re.compile("|".join(f"({pattern})" for pattern in _TYPOS))
        for index, line in enumerate(self._lines):
            if index in self._code:
                continue
            if found := typos.match(line):
                problem = list(_TYPOS.values())[(found.lastindex or 1) - 1]
                raise LineError(index + 1, f"{problem}. Write a task as `- [ ] Fix the date format`.")
            if re.match(r"#{2,6}[^\W\d]", line):
                raise LineError(index + 1, "needs a space after its # signs to be a heading.")

    def _with_items_unindented(self) -> list[str]:
        """Markdown takes a deeply indented item for more of the paragraph above it, and people do not."""
        return [
            line.lstrip() if index not in self._code and _MARKERS.match(line) else line
            for index, line in enumerate(self._lines)
        ]

    def _nest(self, tokens: list[Token]) -> None:
        headings, items = [self.root], list[Block]()
        for block, is_fence in self._blocks(tokens):
            indent = _indentation(self._lines[block.start])
            if items and block.start == items[-1].start:  # The text on the bullet's own line.
                self._refuse_swallowed_lines(block, indent)
            else:
                # One stray space does not make a sub-item, and an unindented fence stays with its item.
                needed = 2 if block.kind == "item" else 0 if is_fence else 1
                while items and indent < items[-1].depth + needed:
                    items.pop()
                if not items and block.kind == "heading":
                    while headings[-1].depth >= block.depth:
                        headings.pop()
                elif block.kind == "heading":
                    block.kind = "text"
                elif block.kind == "text" and not items:
                    self._refuse_swallowed_lines(block, None)
                (items or headings)[-1].children.append(block)
                if block.kind != "text":
                    (items if block.kind == "item" else headings).append(block)
                if len(items) > MAX_NESTING:
                    raise LineError(block.line, f"is nested more than {MAX_NESTING} levels deep.")
            for parent in (*headings, *items):
                parent.end = max(parent.end, block.end)

    def _blocks(self, tokens: list[Token]) -> Iterator[tuple[Block, bool]]:
        """Yield each block in order, and whether it is fenced code. A quotation is one block of text."""
        quoted_until, item_start = 0, -1
        for position, token in enumerate(tokens):
            if not token.map or token.map[0] < quoted_until or token.type.endswith(("inline", "list_open")):
                continue
            start, end = token.map
            line = self._lines[start]
            if token.type == "list_item_open":
                if start != item_start and (start not in self._code or _is_fence_item(line)):
                    item_start = start
                    title, box = _split_box(_MARKERS.sub("", line, count=1))
                    yield Block("item", start, start + 1, start + 1, title, box, _indentation(line)), False
            elif token.type == "heading_open" and start not in self._code:
                title, box = _split_box(tokens[position + 1].content.replace("\n", " "))
                yield Block("heading", start, end, end, title, box, int(token.tag[1])), False
            elif token.type == "paragraph_open" and _BOLD_LINE.fullmatch(line):
                yield Block("heading", start, start + 1, start + 1, line, None, _BOLD_HEADING_LEVEL), False
                if end > start + 1:
                    yield Block("text", start + 1, start + 1, end), False
            elif token.type != "hr":
                quoted_until = end
                yield Block("text", start, start, end), token.type == "fence"

    def _refuse_swallowed_lines(self, paragraph: Block, item_indent: int | None) -> None:
        """Without a blank line above it, Markdown takes a label or a list for more of the paragraph."""
        for index in range(paragraph.start + 1, paragraph.end):
            line = self._lines[index]
            if index in self._code or (item_indent is not None and _indentation(line) > item_indent):
                continue
            is_last = index == paragraph.end - 1
            is_label = line.endswith(":") or _BOLD_LINE.fullmatch(line)
            following = next((each for each in self._lines[index + 1 : index + 3] if each), "")
            if item_indent is not None and is_last and is_label and re.match(rf"{_MARKER}\s", following):
                raise LineError(index + 1, "continues the item above it. Put a blank line before it.")
            if item_indent is None and re.match(r"\d{1,3}[.)] ", line):
                raise LineError(index + 1, "continues the paragraph above it. Put a blank line before it.")

    def _attach_labels(self, section: Block) -> None:
        """Make the items of a list the children of the line that introduces it."""
        children: list[Block] = []
        for block in section.children:
            if block.kind == "heading":
                self._attach_labels(block)
            if block.kind == "item" and children and children[-1].kind == "text":
                children[-1:] = self._split_off_label(children[-1])
            if block.kind == "item" and children and children[-1].kind == "label":
                children[-1].children.append(block)
                children[-1].end = block.end
            else:
                children.append(block)
        section.children = children

    def _split_off_label(self, text: Block) -> list[Block]:
        last = text.end - 1
        line = self._lines[last].strip()
        is_short = len(line.split()) <= MAX_LABEL_WORDS and not line.endswith(".")
        if last in self._code or line.startswith(("|", ">")) or not (is_short or line.endswith(":")):
            return [text]
        label = Block("label", last, text.end, text.end, line)
        return [label] if last == text.start else [Block("text", text.start, text.start, last), label]


def _parse(lines: list[str], *, strictly: bool) -> list[Token]:
    """A strict parse finds the code. The other finds lists, also after an HTML tag or deeply indented."""
    parser = MarkdownIt("commonmark", {"html": strictly, "maxNesting": 2 * MAX_NESTING})
    parser.disable(["inline", "reference"] if strictly else ["inline", "reference", "code"])
    parser.block.ruler.before("table", "limit", _stop_at_token_limit)
    return parser.parse("\n".join(lines))


def _stop_at_token_limit(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    if len(state.tokens) > MAX_TOKENS:
        raise LineError(line + 1, "is past the limit on items and paragraphs. Split the list.")
    return False


def _split_box(text: str) -> tuple[str, str | None]:
    if found := _BOX.match(text):
        box = found[2] or found[1].strip().removesuffix("\ufe0f")
        return text[found.end() :].strip(), box.replace("☐", "")
    return text.strip(), None


def _is_fence_item(line: str) -> bool:
    return _MARKERS.sub("", line, count=1).startswith(("```", "~~~"))


def _indentation(line: str) -> int:
    expanded = line.expandtabs(4)
    return len(expanded) - len(expanded.lstrip(" "))
