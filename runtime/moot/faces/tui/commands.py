"""The slash commands. `/council` and `/arena` take the options of their namesakes on the command line."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import click

from moot.errors import UsageError
from moot.faces.options import click_parameters, given_arguments, local_only_option
from moot.faces.tui.link import RequestMaker
from moot.operations import load
from moot.reports.document import Block, Code, Heading, Paragraph, Table, codes
from moot.requests import Request
from moot.runs.gathering import with_evidence
from moot.runtime import Runtime, services_of

COMMANDS = {
    "council": "Have several models review a question",
    "arena": "Have several models plan a task; with `--mode implement`, write it",
    "campaign": "Work through the tasks in a file, onto a new branch",
    "work-mode": "Choose what plain text becomes (F2)",
    "specialist": "Choose the agent's role (F3)",
    "patches": "Read and apply the patches of the last implement arena (F4)",
    "report": "Show the last run's whole report",
    "undo": "Put back the files that the agent's last turn changed",
    "trust": "Read the project's config, and decide whether to trust it",
    "new": "Start a new chat, in Agent mode",
    "help": "Show this (F1)",
    "quit": "Quit (Ctrl+Q)",
}
_KEYS = {
    "Enter": "Send",
    "Ctrl+J": "Start a new line",
    "Tab": "Complete a command",
    "Up, Down": "Bring back what you sent",
    "PgUp, PgDn": "Scroll",
    "Esc": "Cancel the run, and keep what it has",
    "Ctrl+C": "Copy, close, cancel, clear the draft or quit: the first that applies",
}

ENSEMBLES = ("council", "arena", "campaign")
_WORD = re.compile(r"""\s*((?:[^\s"']|"[^"]*"|'[^']*')+)(?=\s|$)""")


def completion(draft: str) -> str:
    """What would finish the command that is being typed."""
    matches = (name for name in COMMANDS if f"/{name}".startswith(draft))
    name = next(matches, None) if len(draft) > 1 else None
    return f"/{name}"[len(draft) :] if name else ""


def ensemble_request(tool: str, arguments: str) -> RequestMaker:
    """Raises `UsageError` at once for wrong arguments. Evidence is read when the request is made."""
    flags, text = _split(tool, arguments)
    try:
        given = given_arguments(_command(tool).make_context(tool, [*flags, "--", text]))
    except click.UsageError as error:
        raise UsageError(error.format_message()) from None
    # No shell has expanded a path here.
    given = {name: value.expanduser() if isinstance(value, Path) else value for name, value in given.items()}
    request = load(tool).make_request(given, "cli", Path())

    async def build(runtime: Runtime) -> Request:
        gathered: Request = await with_evidence(request, services_of(runtime))
        return gathered

    return build


@cache
def _command(tool: str) -> click.Command:
    """It has the request's own options. The others, such as --yes and --format, belong to a process."""
    operation = load(tool)
    own = [each for each in click_parameters(operation) if each.name in operation.request.model_fields]
    return click.Command(tool, params=[*own, local_only_option()])


def _options(tool: str) -> dict[str, click.Option]:
    options = [each for each in _command(tool).params if isinstance(each, click.Option)]
    return {flag: option for option in options for flag in (*option.opts, *option.secondary_opts)}


def _split(tool: str, text: str) -> tuple[list[str], str]:
    """The leading options, quoted as in a shell, and the rest as it was typed, apostrophes and all."""
    options, words = _options(tool), []
    # A dash that no letter follows opens a list, not an option.
    while re.match(r"\s*(--?[a-z]|--\s)", text):
        word, text = _take_word(text)
        if word == "--":
            break
        flag, has_value, _ = word.partition("=")
        if flag not in options:
            raise UsageError(f"/{tool} has no option {flag}. See /help, or put -- before the text.")
        if has_value or options[flag].is_flag:
            words.append(word)
        elif flag == "--diff":  # Its revision is optional, so the next word is the question's.
            words += [flag, ""]
        else:
            value, text = _take_word(text, f"{flag} needs a value, with its quotes closed.")
            words += [flag, value]
    return words, text.strip()


def _take_word(text: str, complaint: str = "A quote is not closed.") -> tuple[str, str]:
    if match := _WORD.match(text):
        lexer = shlex.shlex(match[1], posix=True)
        lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
        return "".join(lexer), text[match.end() :]
    raise UsageError(complaint)


def help_blocks() -> Iterator[Block]:
    yield Table(
        ["Command", "What it does"], [[Code(f"/{name}"), meaning] for name, meaning in COMMANDS.items()]
    )
    yield Table(["Key", "What it does"], [[Code(key), meaning] for key, meaning in _KEYS.items()])
    yield Heading(2, "Evidence and options")
    yield Paragraph(
        "Members see only what you give them. Put `--diff` (uncommitted changes), `--diff=main` or "
        "`--file PATH` before the question, also when that mode is selected."
    )
    for tool in ENSEMBLES:
        yield Paragraph([f"/{tool} takes ", codes(_options(tool)), "."], "quiet")
