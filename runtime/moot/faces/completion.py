"""What a shell offers after Tab. Nothing here contacts a provider, or fails."""

import os
import re
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from moot.errors import MootError


def run_ids(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
    import trio

    from moot.reports.text import one_line
    from moot.state.folder import open_state, state_folder

    async def stored() -> list[CompletionItem]:
        async with open_state(state_folder(os.environ)) as state:
            entries = await state.store.entries(limit=200)
        return [
            CompletionItem(each.run_id, help=one_line(f"{each.tool}: {each.title}", 60)) for each in entries
        ]

    offers = [CompletionItem("last")]
    with suppress(MootError, OSError):
        offers += trio.run(stored)
    return [offer for offer in offers if offer.value.startswith(begun)]


def member_ids(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    """Offer the members that the config names, and those that have been called before."""
    from moot.config.loading import load_config
    from moot.state.folder import state_folder
    from moot.state.ledger import read_ledger

    ids: list[str] = []
    with suppress(MootError, OSError):
        config = load_config(Path.cwd(), context.params.get("config")).without_untrusted
        for name, provider in config.provider.items():
            ids += [f"{name}/{model}" for model in provider.models] or [name]
        ids += [line.member for line in read_ledger(state_folder(os.environ)).lines]
    # A shell would act on any other character.
    return [id for id in dict.fromkeys(ids) if id.startswith(begun) and re.fullmatch(r"[\w./:@+-]+", id)]
