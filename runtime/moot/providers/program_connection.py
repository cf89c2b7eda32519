"""The members of a provider that is a program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from moot.config.schema import ModelConfig, ProviderConfig
from moot.providers.connection import (
    FREE,
    NotConnected,
    concurrency,
    declared_limits,
    declared_price,
    not_local,
)
from moot.providers.model_names import family_of
from moot.providers.programs.cli_program import CliProgram
from moot.providers.programs.command import CommandProgram
from moot.providers.programs.known import KNOWN_CLIS
from moot.providers.programs.program import Program
from moot.providers.programs.route import NoRoute
from moot_actors.calls.members import Limits, Member
from moot_sandbox.confinement.policy import Isolation


@dataclass(frozen=True, kw_only=True)
class ProgramConnection:
    id: str
    settings: ProviderConfig
    environ: Mapping[str, str] = field(repr=False)
    isolation: Isolation
    local_only: bool
    discovered: bool = False

    @property
    def kind(self) -> str:
        return self.settings.kind

    async def member(self, model_id: str) -> Member:
        settings, cli = self.settings, KNOWN_CLIS.get(self.kind)
        program = program_member(
            self.id,
            model_id,
            kind=settings.kind,
            command=settings.command,
            env=settings.env,
            mounts=[str(mount) for mount in settings.mounts],
            environ=self.environ,
            isolation=self.isolation,
        )
        if problem := program.problem():
            reason, _, remedy = problem.partition(". ")
            raise NotConnected(self.id, reason, remedy)
        # One that the config defines may be logged in through variables that only the user knows of.
        if cli and self.discovered and not cli.has_login(self.environ):
            raise NotConnected(self.id, f"{program.name} is installed, but not logged in", cli.login_hint)
        if isinstance(program, CliProgram):
            try:
                program.route()
            except NoRoute as unsafe:
                reason, _, remedy = str(unsafe).partition(". ")
                raise NotConnected(self.id, reason, remedy) from None
        model, local = settings.models.get(model_id) or ModelConfig(), bool(settings.local)
        return Member(
            model=program,
            command=program.command,
            host=program.name,
            family=model.family or (cli.family if cli else None) or family_of(self.id, model_id),
            local=local,
            reasoning=model.reasoning is not False,
            limits=declared_limits(model, Limits()),
            price=declared_price(model) or (FREE if local else None),
            max_concurrent=concurrency(settings, local),
        )

    async def offer(self) -> list[Member]:
        if self.local_only and not self.settings.local:
            raise not_local(self.id)
        return [await self.member(model_id) for model_id in self.settings.models or ["default"]]

    async def trouble(self) -> str | None:
        cli = KNOWN_CLIS.get(self.kind)
        if cli and not self.settings.env and not cli.has_login(self.environ):
            return f"no login was found. {cli.login_hint}"
        return None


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
