"""The slash commands. `/council` and `/arena` take the options of their namesakes on the command line."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from moot.errors import UsageError
from moot.faces.options import arena_options, campaign_options, council_options
from moot.faces.tui.link import RequestMaker
from moot.modes.campaign.task_file import read_tasks
from moot.reports.document import Block, Code, Heading, Paragraph, Table, codes
from moot.requests import ArenaRequest, CampaignRequest, CouncilRequest, Request, make_request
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
    "new": "Begin a new chat, in Agent mode",
    "help": "Show this (F1)",
    "quit": "Leave (Ctrl+Q)",
}
_KEYS = {
    "Enter": "Send",
    "Ctrl+J": "Begin a new line",
    "Tab": "Complete a command",
    "Up, Down": "Bring back what you sent",
    "PgUp, PgDn": "Scroll",
    "Esc": "Cancel the run, and keep what it has",
    "Ctrl+C": "Copy; else close or cancel; else clear the draft; else leave",
}

_ENSEMBLES: dict[str, tuple[click.Command, type[CouncilRequest | ArenaRequest | CampaignRequest]]] = {
    "council": (
        click.command("council")(click.argument("question")(council_options(lambda: None))),
        CouncilRequest,
    ),
    "arena": (click.command("arena")(click.argument("task")(arena_options(lambda: None))), ArenaRequest),
    "campaign": (
        click.command("campaign")(click.argument("file")(campaign_options(lambda: None))),
        CampaignRequest,
    ),
}
# These belong to the whole process.
_NOT_HERE = ("yes", "trust_project", "config")
_WORD = re.compile(r"""\s*((?:[^\s"']|"[^"]*"|'[^']*')+)(?=\s|$)""")


def completion(draft: str) -> str:
    """What would finish the command that is being typed."""
    matches = (name for name in COMMANDS if f"/{name}".startswith(draft))
    name = next(matches, None) if len(draft) > 1 else None
    return f"/{name}"[len(draft) :] if name else ""


def ensemble_request(tool: str, arguments: str) -> RequestMaker:
    """Raises `UsageError` at once for wrong arguments. Evidence is read when the request is made."""
    command, kind = _ENSEMBLES[tool]
    flags, text = _split(tool, arguments)
    try:
        parsed = command.make_context(tool, [*flags, "--", text]).params
    except click.UsageError as error:
        raise UsageError(error.format_message()) from None
    options: dict[str, Any] = {
        name: value for name, value in parsed.items() if name not in _NOT_HERE and value != ()
    }
    if kind is CampaignRequest:
        listed = read_tasks(Path(options.pop("file")).expanduser())
        options |= {"tasks": listed.tasks, "name": listed.name}
    request = make_request(kind, **options)

    async def build(runtime: Runtime) -> Request:
        return await with_evidence(request, services_of(runtime))

    return build


def _options(tool: str) -> dict[str, click.Option]:
    return {
        flag: parameter
        for parameter in _ENSEMBLES[tool][0].params
        if isinstance(parameter, click.Option) and parameter.name not in _NOT_HERE
        for flag in parameter.opts
    }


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
        "`--file PATH` before the question, in an armed mode too."
    )
    for tool in _ENSEMBLES:
        yield Paragraph([f"/{tool} takes ", codes(_options(tool)), "."], "quiet")
