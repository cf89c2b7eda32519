"""`moot worker`."""

import re
import signal
from pathlib import Path

import click
import trio
from pydantic import ValidationError

from moot._util.extras import require_extra
from moot.config.loading import load_config
from moot.config.schema import Config, WorkersConfig
from moot.errors import UsageError
from moot.reports.text import one_line
from moot.runtime import open_runtime, services_of

# The folder that a worker is started in is no project of its own.
_NO_PROJECT = Path("/")


@click.command("worker")
@click.option("--address", metavar="HOST:PORT", help="The Temporal server, if not the config's.")
@click.option("--task-queue", metavar="NAME", help="The queue to poll, if not the config's or moot.")
@click.option(
    "--config", "path", type=click.Path(path_type=Path), metavar="PATH", help="Use this file, not your own."
)
@click.option("--name", metavar="NAME", help="What reports call this worker. Give each its own.")
@click.option("--slots", type=click.IntRange(1, 64), default=4, metavar="N", help="Contestants at once.")
def worker(
    address: str | None, task_queue: str | None, path: Path | None, name: str | None, slots: int
) -> None:
    """Run the contestants and checks of other machines' arenas.

    The providers, keys, limits and sandbox are those of this machine's config. Stop it with Ctrl-C.
    """
    require_extra("workers", "temporalio")
    if name is not None and not re.fullmatch(r"[\w.-]{1,64}", name):
        raise UsageError("--name takes up to 64 letters, digits, dots, dashes and underscores.")
    loaded = load_config(_NO_PROJECT, path)
    for warning in loaded.warnings:
        _say(f"Warning: {warning}")
    config = loaded.without_untrusted
    trio.run(_work, config, _settings(config, address, task_queue), name, slots)


def _settings(config: Config, address: str | None, task_queue: str | None) -> WorkersConfig:
    fields = config.modes.arena.workers.model_dump() if config.modes.arena.workers else {}
    given = {"address": address, "taskQueue": task_queue}
    try:
        return WorkersConfig.model_validate(fields | {k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("address",):
            raise UsageError("Give the Temporal server as --address HOST:PORT.") from None
        raise UsageError("--task-queue needs a name.") from None


async def _work(config: Config, settings: WorkersConfig, name: str | None, slots: int) -> None:
    from moot.workers.worker.service import default_name, open_worker

    async with open_runtime(project=_NO_PROJECT) as runtime:
        services = services_of(runtime)
        name = name or default_name(services.state.folder)
        async with open_worker(services, config, settings, name=name, slots=slots, log=_say):
            with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
                _say(f"The worker {name} polls {settings.task_queue} at {settings.address}.")
                await anext(signals)
            _say("Stopping. Its jobs go to other workers.")


def _say(line: str) -> None:
    click.echo(one_line(line), err=True)
