"""Decide which parts of a Markdown outline are tasks. The rest, except finished work, is their context."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from moot.modes.campaign.list_words import (
    is_instruction,
    is_numbered_task,
    may_not_be_work,
    meaning,
    names_a_file,
)
from moot.modes.campaign.outline import MAX_LABEL_WORDS, Block, LineError, Outline

Style = Literal["checkboxes", "items", "headings"]
"""What a task is in this file."""
Vote = Literal["items", "headings", "unclear"] | None

_USE_CHECKBOXES = "Put a checkbox on each task, as in `- [ ] Fix the dates` or `## [ ] Fix the dates`."
_NOT_WORK = ("done", "dropped", "notes", "criteria")


@dataclass
class Group:
    """The tasks under one heading, label or parent item, and the text that applies to them."""

    context: list[str] = field(default_factory=list)
    entries: list["str | Group"] = field(default_factory=list)

    def tasks(self, inherited: str = "") -> Iterator[tuple[str, str]]:
        """Yield each task's text and context."""
        context = "\n\n".join(filter(None, [inherited, *self.context]))
        for entry in self.entries:
            if isinstance(entry, Group):
                yield from entry.tasks(context)
            else:
                yield entry, context


class MarkdownList:
    """Raises `LineError` if the list is mistyped or ambiguous."""

    def __init__(self, text: str) -> None:
        self._outline = Outline(text)
        root = self._outline.root
        self._title = _title_of(root)
        self.name = self._title.title if self._title else ""
        self.passed_over: list[int] = []
        """The lines of the items that could have been taken for tasks, and are not."""
        self._has_own_boxes = any(block.box is not None for block in _outside_criteria(root))
        self.style = self._choose_style(root)
        self.group = self._gather(root)
        # Text that applies to every task is kept once, however many tasks there are.
        self.shared_context = _take_shared_context(self.group)

    def _choose_style(self, root: Block) -> Style:
        if self._has_own_boxes:
            return "checkboxes"
        sections = list(self._sections(root))
        listing = [section for section in sections if _items_of(section)]
        if boxes := [block for block in root.descendants() if block.box is not None]:
            if any(meaning(section) == "tasks" for section in listing):
                problem = "is ambiguous: only this checklist has checkboxes, and the list of tasks has none."
                raise LineError(boxes[0].line, f"{problem} {_USE_CHECKBOXES}")
            return "checkboxes"
        for section in listing:
            _refuse_yaml(_items_of(section)[0])
        if not listing:
            return "headings"
        if self._has_a_tasks_section(listing):
            self._refuse_doubtful_lists(listing)
            return "items"
        votes = dict(reversed(list(self._votes(root))))
        if "headings" not in votes and "unclear" not in votes:
            self._refuse_doubtful_lists(listing)
            return "items"
        if "headings" in votes and "items" not in votes:
            return "headings"
        heading = votes.get("headings") or votes["unclear"]
        item = self._items_within(votes.get("items") or heading)[0]
        raise LineError(
            heading.line,
            f"is ambiguous: the tasks could be the headings, or list items like line {item.line}. "
            + _USE_CHECKBOXES,
        )

    def _sections(self, section: Block) -> Iterator[Block]:
        """Yield the sections that may be tasks or may list them."""
        yield section
        for child in self._subsections(section):
            yield from self._sections(child)

    def _subsections(self, section: Block) -> list[Block]:
        headings = [child for child in section.children if child.kind == "heading"]
        return [heading for heading in headings if self._meaning(heading) not in _NOT_WORK]

    def _items_within(self, section: Block) -> list[Block]:
        return [item for each in self._sections(section) for item in _items_of(each)]

    def _votes(self, section: Block) -> Iterator[tuple[Vote, Block]]:
        """Yield what each section suggests: that its heading is a task, or that its items are."""
        if section is not self._title and _names_a_task(section):
            yield self._vote(section, self._items_within(section)), section
            return
        yield self._vote(section, _items_of(section)), section
        for child in self._subsections(section):
            yield from self._votes(child)

    def _vote(self, section: Block, listed: list[Block]) -> Vote:
        items = [item.title for item in listed]
        if section is self._outline.root or meaning(section) in ("tasks", "work"):
            return "items" if items else None
        if items and all(map(names_a_file, items)):
            return "headings" if section is not self._title or is_instruction(section.title) else "items"
        if section is self._title:
            return "items" if items else None
        if is_numbered_task(section.title):
            return "headings"
        items_instruct = any(map(is_instruction, items))
        if is_instruction(section.title):
            return "unclear" if items_instruct else "headings"
        if not items:
            return None
        is_sentence = len(section.title.split()) >= MAX_LABEL_WORDS
        return "unclear" if is_sentence and not items_instruct else "items"

    def _has_a_tasks_section(self, listing: list[Block]) -> bool:
        """Beside a section called "Tasks", a list with an unknown name may be anything, so it is refused."""
        labels = [child for section in listing for child in section.children if child.kind == "label"]
        known = [each for each in (*listing, *labels) if meaning(each) in ("tasks", "work")]
        named = [each for each in known if meaning(each) == "tasks" and each is not self._title]
        if not named:
            return False
        known_lines = {line for each in known for line in range(each.start, each.end)}
        for section in listing:
            for item in _items_of(section):
                if item.start not in known_lines:
                    problem = f"is ambiguous: it is a list item outside the tasks at line {named[0].line}."
                    raise LineError(item.line, f"{problem} {_USE_CHECKBOXES}")
        return True

    def _refuse_doubtful_lists(self, listing: list[Block]) -> None:
        """Among several lists, one under "Things to avoid" is neither surely tasks nor surely context."""
        labels = [child for section in listing for child in section.children if child.kind == "label"]
        lists = [each for each in (*listing, *labels) if any(child.kind == "item" for child in each.children)]
        candidates = [each for each in lists if meaning(each) not in _NOT_WORK or each is self._title]
        if len(candidates) < 2:
            return
        for block in (*self._sections(self._outline.root), *labels):
            is_unknown = block is not self._title and meaning(block) is None
            has_a_list = any(block.start <= each.start < block.end for each in candidates)
            if is_unknown and may_not_be_work(block.title) and has_a_list:
                problem = "is ambiguous: it is not clear whether the items below it are to be done."
                raise LineError(block.line, f"{problem} {_USE_CHECKBOXES}")

    def _meaning(self, block: Block) -> str | None:
        found = meaning(block)
        return None if block is self._title and found in ("notes", "criteria") else found

    def _gather(self, parent: Block) -> Group:
        group = Group()
        may_list_tasks = parent.kind != "item" and self._meaning(parent) not in _NOT_WORK
        for block in parent.children:
            found = None if block.kind == "text" else self._meaning(block)
            if found == "done":
                group.entries += self._open_parts_of(block)
            elif found == "dropped":
                # Contestants should know what is out of scope, but a single dropped task would distract them.
                if block.kind != "item" or (block.box is None and block.children):
                    self._pass_over(block, group)
            elif block.kind == "text" or (found in ("notes", "criteria") and not self._may_hold_tasks(found)):
                self._pass_over(block, group)
            elif self._is_task(block):
                if text := f"{block.title}\n{self._outline.text(block.body, block.end)}".strip():
                    group.entries.append(text)
            else:
                is_plain_item = block.kind == "item" and all(each.box is None for each in block.descendants())
                if is_plain_item and may_list_tasks and self.style == "checkboxes":
                    self.passed_over.append(block.line)
                self._descend(block, group)
        return group

    def _may_hold_tasks(self, section: str) -> bool:
        """A checkbox is a task even under "Notes". Acceptance criteria are tasks only if nothing else is."""
        return self.style == "checkboxes" and (section == "notes" or not self._has_own_boxes)

    def _is_task(self, block: Block) -> bool:
        if self.style == "checkboxes":
            return block.box == ""
        if self.style == "items":
            return block.kind == "item" and meaning(block) != "tasks"
        if block.kind != "heading" or meaning(block) in ("tasks", "work"):
            return False
        if block is self._title:
            return not self._subsections(block) and is_instruction(block.title) and bool(block.children)
        if _names_a_task(block):
            return True
        if self._subsections(block):
            return False
        if len(block.title.split()) < 2 and not _items_of(block):
            problem = "is ambiguous: a heading of one word could be a task or only a section."
            raise LineError(block.line, f"{problem} {_USE_CHECKBOXES}")
        return True

    def _descend(self, block: Block, group: Group) -> None:
        inner = self._gather(block)
        own_end = block.children[0].start if block.children else block.end
        own_text = "" if block is self._title else self._outline.text(block.start, own_end)
        if not inner.entries:
            if inner.context or not block.children:
                group.context.append("\n".join(filter(None, [own_text, *inner.context])))
        elif block.kind == "label" and len(block.title.split()) > MAX_LABEL_WORDS:
            # A whole sentence above a list is prose, which also applies to the lists after it.
            group.context.append(own_text)
            group.entries.append(inner)
        else:
            inner.context.insert(0, f"This is a part of: {block.title}" if block.kind == "item" else own_text)
            group.entries.append(inner)

    def _open_parts_of(self, finished: Block) -> list[Group]:
        """A ticked item may have parts that are still open."""
        still_open = [block for block in finished.descendants() if block.box == "" and not meaning(block)]
        if not still_open:
            return []
        if finished.kind != "item" or finished.box is None:
            raise LineError(
                still_open[0].line,
                f"is an open task, but line {finished.line} marks it as done. Tick it, or move it.",
            )
        parts = self._gather(finished)
        parts.context.insert(0, f"This is a part of: {finished.title}")
        return [parts]

    def _pass_over(self, block: Block, group: Group) -> None:
        group.context.append(self._outline.text(block.start, block.end))
        if self.style == "checkboxes":
            self.passed_over += [each.line for each in block.descendants() if each.box == ""]
        else:
            self.passed_over += [each.line for each in block.children if each.kind == "item"]


def _title_of(root: Block) -> Block | None:
    """The first heading is the list's name if everything else is under it."""
    if len(root.children) == 1 and root.children[0].kind == "heading" and root.children[0].box is None:
        return root.children[0]
    return None


def _names_a_task(heading: Block) -> bool:
    return is_instruction(heading.title) or is_numbered_task(heading.title)


def _items_of(section: Block) -> list[Block]:
    """Return a section's own list items, without those that a label sets aside."""
    items = []
    for block in section.children:
        if block.kind == "item" and meaning(block) != "notes":
            items.append(block)
        elif block.kind == "label" and meaning(block) not in _NOT_WORK:
            items += block.children
    return items


def _outside_criteria(parent: Block) -> Iterator[Block]:
    for block in parent.children:
        if block.kind != "text":
            yield block
            if block.box is None and meaning(block) != "criteria":
                yield from _outside_criteria(block)


def _refuse_yaml(item: Block) -> None:
    if re.match(r"(?:task|title|name|id): ", item.title):
        raise LineError(item.line, "looks like YAML. Put a YAML list in a file whose name ends in .yaml.")


def _take_shared_context(group: Group) -> str:
    shared, group.context = group.context, []
    if len(group.entries) == 1 and isinstance(group.entries[0], Group):
        shared.append(_take_shared_context(group.entries[0]))
    return "\n\n".join(filter(None, shared))
