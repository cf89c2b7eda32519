"""Turn a provider's settings into the program that stands for one of its models."""

from collections.abc import Mapping, Sequence
from functools import partial

from moot.providers.programs.cli_program import CliProgram
from moot.providers.programs.command import CommandProgram
from moot.providers.programs.known import KNOWN_CLIS
from moot.providers.programs.program import Program
from moot_sandbox.confinement.policy import Isolation


def program_member(
    provider_id: str,
    model_id: str,
    *,
    kind: str,
    command: Sequence[str] = (),
    env: Sequence[str] = (),
    mounts: Sequence[str] = (),
    environ: Mapping[str, str],
    isolation: Isolation | None = None,
) -> Program:
    """`kind` is "command" or a key of `KNOWN_CLIS`, for which `command` defaults to the usual name."""
    cli = None if kind == "command" else KNOWN_CLIS[kind]
    build = partial(CliProgram, cli=cli) if cli else CommandProgram
    return build(
        provider_id=provider_id,
        model_id=model_id,
        command=tuple(command or ([cli.executable] if cli else [])),
        variables=tuple(env),
        mounts=tuple(mounts),
        environ=environ,
        isolation=isolation or Isolation(),
    )
