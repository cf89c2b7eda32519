"""The README and docs/ point only at pages, headings, commands and flags that exist."""

import re
from pathlib import Path

import click
import pytest

from moot.faces.cli import moot

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").glob("*.md"))
FENCED = re.compile(r"^```.*?^```", re.M | re.S)
CODE_SPAN = re.compile(r"`([^`\n]+)`")
QUOTED = re.compile(r'"[^"\n]*"')
INVOCATION = re.compile(r"(?:^\s*|[;&|]\s+|\s--\s)(?:moot|scripts/run) +([a-z]+)([^|;&#\n]*)", re.M)

each_page = pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", CODE_SPAN.sub("", prose(page)))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def invocations(page):
    """Each subcommand in a code block or a code span, with its flags."""
    code = "\n".join([*FENCED.findall(page.read_text()), *CODE_SPAN.findall(prose(page))])
    for name, rest in INVOCATION.findall(QUOTED.sub('""', code.replace("\\\n", " "))):
        yield name, set(re.findall(r"[ \[](--?[a-z][a-z-]*)", rest))


@each_page
def test_links_resolve(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_commands_and_flags_exist(page):
    for name, flags in invocations(page):
        command = moot.get_command(click.Context(moot), name)
        assert command, f"moot {name}"
        assert flags <= {"--help", *(flag for param in command.params for flag in param.opts)}, f"moot {name}"


def test_the_readme_lists_every_page():
    assert set(DOCS) <= {ROOT / path for path, _ in links(README)}


def test_every_command_is_shown():
    shown = {name for page in [README, *DOCS] for name, _ in invocations(page)}
    assert shown == set(moot.list_commands(click.Context(moot)))
