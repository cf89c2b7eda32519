"""`moot doctor`."""

import os
from pathlib import Path

import click
import trio

from moot.config.loading import load_config
from moot.faces.cli.session import Session
from moot.faces.doctor.diagnosis import Diagnosis, diagnose
from moot.faces.doctor.text import as_text, probe_text
from moot.faces.options import config_options, format_option, member_ids
from moot.reports.text import printable_json
from moot.state.folder import open_state, state_folder
from moot_actors.fan_out.probe import ProbeResult


@click.command("doctor", params=[*config_options(), format_option()])
@click.option("--probe", is_flag=True, help="Also make two tiny calls to each member that Moot would choose.")
@click.option(
    "-m",
    "--member",
    "members",
    multiple=True,
    metavar="ID",
    shell_complete=member_ids,
    help="Probe this one. Repeatable.",
)
@click.option("--yes", "-y", is_flag=True, help="Approve the probe without asking.")
@click.pass_context
def doctor(
    ctx: click.Context,
    probe: bool,
    members: tuple[str, ...],
    yes: bool,
    config: Path | None,
    trust_project: bool,
    format: str,
) -> None:
    """Show what is connected, and how to fix what is not.

    It asks servers for their lists of models. Without --probe it calls no model, and writes nothing.
    """
    if members and not probe:
        raise click.UsageError("--member names whom to probe, so it needs --probe.")
    diagnosis = trio.run(_diagnose, config, trust_project)
    if format != "json":
        click.echo(as_text(diagnosis))
    probed = trio.run(_probe, members, yes, config, trust_project) if probe else None
    if format == "json":
        more = {"probe": probed.model_dump(mode="json")} if probed else {}
        click.echo(printable_json(diagnosis.model_dump() | more))
    elif probed:
        click.echo(f"\n{probe_text(probed)}")
    ctx.exit(Session().exit_code(probed.status) if probed else 0)


async def _diagnose(config: Path | None, trusted: bool) -> Diagnosis:
    project = Path.cwd()
    loaded = load_config(project, config)
    if loaded.trust and not trusted:
        async with open_state(state_folder(os.environ)) as state:
            trusted = state.approvals.is_trusted(project, loaded.trust.digest)
    return await diagnose(loaded, os.environ, trusted=trusted)


async def _probe(members: tuple[str, ...], yes: bool, config: Path | None, trusted: bool) -> ProbeResult:
    async with Session(yes=yes, trust_project=trusted, config=config).open_runtime() as runtime:
        return await runtime.probe(members=members)
