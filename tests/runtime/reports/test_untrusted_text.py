"""Text from outside stays text: it never changes the structure that a real parser finds."""

import json
import re
import unicodedata
from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from moot.reports.document import Bullets, Code, Heading, Label, Listing, Paragraph, Table, pieces
from moot.reports.markdown import to_markdown
from moot.reports.render import render
from moot.reports.text import one_line, printable
from support import results

FRAGMENTS = [
    *"`*_~|\\[]()<>!#&$@:-+=.\n\r\t ax1é",
    *[
        "```",
        "~~~",
        "**",
        "\n\n",
        "    ",
        "\n# Consensus\n",
        "\n---\n",
        "1. ",
        "- [ ] ",
        "&amp;",
        "&#27;",
        "[^1]",
    ],
    *[
        "[a](b)",
        "![a](b)",
        "[a]: b",
        "<img src=x>",
        "</pre>",
        "<!--",
        '"><script>',
        "{{ 7 * 7 }}",
        "<1@a.test>",
    ],
    *["https://a.test/x", "www.a.test", "a@a.test", "mailto:", "[red]"],
    *["\x1b[2J", "\x1b[31m", "\x1b]0;t\x07", "\x9b", "\x00", "\u202e", "\u2066", "\u2028", "\ud800"],
]
hostile = st.lists(st.sampled_from(FRAGMENTS) | st.characters(), min_size=1, max_size=10).map("".join)

FREE_TEXT = {
    *("summary", "category", "location", "suggested_fix", "overall", "error", "message", "notes", "question"),
    *("verdict", "dissent", "recommended_actions", "hunks", "task", "reasons", "approach", "steps", "risks"),
    *("name", "command", "detail", "failed", "fixed", "broke", "output_tail", "diff", "text", "worktree"),
    *(
        "branch",
        "commit_range",
        "unprotected",
        "id",
        "member",
        "members",
        "author",
        "winner",
        "phase",
        "hosts",
    ),
}
SAMPLES = [
    results.council,
    results.split_council,
    results.refusal,
    results.plan_arena,
    results.implement_arena,
]


def tainted(value, text, free=False):
    """The result with `text` after every string that comes from outside."""
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: tainted(held, text, name in FREE_TEXT) for name, held in value})
    if isinstance(value, list):
        return [tainted(item, text, free) for item in value]
    return value + text if free and isinstance(value, str) else value


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_comment(self, data):
        self.tags.append("comment")

    def handle_data(self, data):
        self.text += data

    def tags_but(self, *ignored):
        return [tag for tag in self.tags if tag not in ignored]


def as_github_shows(markdown):
    options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
    extensions = ["table", "autolink", "strikethrough", "tasklist"]
    return Parsed(cmarkgfm.markdown_to_html_with_extensions(markdown, options, extensions))


def assert_safe_on_a_terminal(report):
    for character in set(report) - {"\n", "\t"}:
        assert unicodedata.category(character) not in ("Cc", "Cs", "Zl", "Zp")
        assert unicodedata.bidirectional(character) not in ("RLO", "LRO", "RLE", "LRE", "RLI", "LRI", "FSI")


@settings(max_examples=400)
@given(hostile, hostile)
@example(" * not a bullet", "x")
def test_markdown_shows_text_as_written_wherever_it_stands(first, second):
    text = [first, Code(second), second, first, "."]
    blocks = [Heading(2, text), Paragraph(text), Bullets([text]), Table([text], [[text]])]
    shown = as_github_shows(to_markdown(blocks))
    written = "".join(piece if isinstance(piece, str) else piece.text for piece in pieces(text))
    assert shown.tags_but("code") == [
        "h2",
        "p",
        "ul",
        "li",
        "table",
        "thead",
        "tr",
        "th",
        "tbody",
        "tr",
        "td",
    ]
    assert "".join(shown.text.split()) == "".join(written.split()) * 5


@given(hostile)
def test_a_listing_cannot_be_closed_or_pass_for_a_heading(text):
    markdown = to_markdown([Bullets(["x"]), Listing(text), Paragraph(Label("End"))])
    shown = as_github_shows(markdown)
    assert shown.tags_but("p") == ["ul", "li", "pre", "code", "strong"]
    assert shown.text.split() == ["x", *printable(text).split(), "End"]
    assert not re.search("^#", markdown, re.M)


@pytest.mark.parametrize("sample", SAMPLES)
@settings(max_examples=12)
@given(text=hostile)
def test_no_field_changes_the_structure_of_a_report(sample, text):
    clean, result = sample(), tainted(sample(), text)
    markdown, page = render(result, "markdown"), render(result, "html")
    assert_safe_on_a_terminal(markdown + page)
    # A new line in a passage makes another paragraph, and long ids bring a key to the grid's columns.
    loose = "p", "code", "pre"
    assert as_github_shows(markdown).tags_but(*loose) == as_github_shows(render(clean)).tags_but(*loose)
    expected = Parsed(render(clean, "html"))
    assert Parsed(page).tags_but(*loose, "span") == expected.tags_but(*loose, "span")
    assert Parsed(page).attributes == expected.attributes


@given(hostile)
def test_json_and_sarif_are_safe_to_print_and_json_loses_nothing(text):
    result = tainted(results.council(), text)
    assert_safe_on_a_terminal(render(result, "json") + render(result, "sarif"))
    assert json.loads(render(result, "json"))["question"] == re.sub(
        "[\ud800-\udfff]", "\ufffd", result.question
    )


@pytest.mark.parametrize(
    "text",
    [
        "Call load_user() when a < b && n <= 2 * m.",
        "Read items[0] from C:\\temp, at $5 (or #3).",
        "Use `a|b` & `*p`.",
    ],
)
def test_ordinary_prose_is_not_cluttered_with_escapes(text):
    assert to_markdown([Paragraph(text)]) == text + "\n"


def test_addresses_and_mentions_become_code_so_that_github_leaves_them_alone():
    markdown = to_markdown([Paragraph("Ask @someone, or see https://a.test/x.")])
    assert markdown == "Ask `@someone`, or see `https://a.test/x`.\n"


def test_hidden_characters_are_spelled_out_and_colours_dropped():
    assert printable("\x1b[31mred\x1b[0m\r\n\x1b[2J\u202eab") == "red\n\\x1b[2J\\u202eab"
    assert one_line("one\n two  three", limit=8) == "one two…"
