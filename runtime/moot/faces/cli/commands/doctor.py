"""`moot doctor`."""

import os
from pathlib import Path

import click
import trio

from moot.config.loading import load_config
from moot.faces.doctor.diagnosis import Diagnosis, diagnose
from moot.faces.doctor.text import as_text
from moot.faces.options import config_options, format_option
from moot.reports.text import printable_json
from moot.state.folder import open_state, state_folder


@click.command("doctor")
@config_options
@format_option()
def command(config: Path | None, trust_project: bool, format: str) -> None:
    """Show what is connected, and how to mend what is not.

    It asks servers for their lists of models. It calls no model, and writes nothing.
    """
    diagnosis = trio.run(_diagnose, config, trust_project)
    click.echo(printable_json(diagnosis.model_dump()) if format == "json" else as_text(diagnosis))


async def _diagnose(config: Path | None, trusted: bool) -> Diagnosis:
    project = Path.cwd()
    loaded = load_config(project, config)
    if loaded.trust and not trusted:
        async with open_state(state_folder(os.environ)) as state:
            trusted = state.approvals.is_trusted(project, loaded.trust.digest)
    return await diagnose(loaded, os.environ, trusted=trusted)
