"""How an implement arena verifies patches. Each of its options is declared here, and only here."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator
from pydantic.fields import FieldInfo

from moot_records import Record
from moot_sandbox.check_records import CheckSpec, Overlay
from moot_sandbox.confinement.policy import Isolation, Port, Service

MAX_REPAIRS = 5
_VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_Repairs = Annotated[int, Field(ge=0, le=MAX_REPAIRS)]


@dataclass(frozen=True)
class PerRun:
    """This marks an option that one run may override, from the command line and from Python."""

    flag: str | None = None
    """The flag, where it is not the option's name with dashes."""
    metavar: str | None = None
    """What the help calls the flag's value."""
    remote: Any = None
    """The type of the values that HTTP and MCP callers may give. None of them may loosen a check."""


class VerificationOptions(Record):
    """Each field is a key under `modes.arena`. Its description is also the help of its flag."""

    adaptive: Annotated[bool | None, PerRun(remote=bool)] = Field(
        default=None,
        description="Start one contestant. The others join only if its patch is not accepted. "
        "By default, a campaign does this, and a single arena does not.",
    )
    cross_tests: bool = Field(
        default=True, description="Run each contestant's new tests on the other patches."
    )
    patch_judge: bool = Field(
        default=True,
        description="Have a judge rank the passing patches, and an examiner rule on them. "
        "If false, the checks alone decide.",
    )
    repair_rounds: Annotated[int, Field(ge=0, le=MAX_REPAIRS), PerRun("--repair", "N", _Repairs)] = Field(
        default=1, description="Rounds in which contestants fix what the checks or the examiner found."
    )
    allow_check_changes: Annotated[bool, PerRun()] = Field(
        default=False,
        description="The task is to change the tests, so a patch's own version counts.",
    )
    allow_known_failures: Annotated[bool, PerRun()] = Field(
        default=False,
        description="Tests that fail on the base may still fail, with no ruling by the examiner.",
    )
    require_fix: Annotated[bool, PerRun(remote=Literal[True])] = Field(
        default=False, description="A winner must fix a failing test, or add one that fails without it."
    )
    services: tuple[Service, ...] = Field(
        default=(), description="Servers of which each contestant and each check gets its own."
    )
    host_ports: tuple[Port, ...] = Field(
        default=(), description="The loopback ports of this machine that contestants and checks may reach."
    )
    env: tuple[_VariableName, ...] = Field(
        default=(), description="The names of your variables that contestants and checks get."
    )
    install_dependencies: Annotated[bool, PerRun()] = Field(
        default=True,
        description="Update the lock file of a patch that changes a manifest, and install its packages.",
    )
    install_env: tuple[_VariableName, ...] = Field(
        default=(), description="The names of your variables that only the package manager gets."
    )

    @model_validator(mode="after")
    def _ports_are_distinct(self) -> Self:
        ports = [*self.host_ports, *(service.port for service in self.services)]
        if twice := [port for port in ports if ports.count(port) > 1]:
            raise ValueError(f"port {twice[0]} is named more than once in services and hostPorts")
        return self


class VerificationPolicy(VerificationOptions):
    """A run's options and commands. The result keeps it, so `moot apply --verify` runs what was approved."""

    checks: list[CheckSpec] = []
    functions: list[str] = []
    """The names of the checks that are functions of a host program."""
    setup: list[str] = []
    """These run first in each worktree, with the network."""
    install_dependencies: bool = False
    """A stored run that does not say so was not approved for it."""
    timeout_ms: int = 300_000
    """No command on the base commit runs for longer."""
    derives_limits: bool = False
    """Whether a check's limits on a patch follow from its time on the base. If not, they are `timeout_ms`."""
    isolation: Isolation = Field(default_factory=Isolation)
    acceptance: Overlay | None = None
    """These tests are added to whatever is checked. No contestant sees them."""

    @property
    def visible(self) -> Self:
        """Return the policy as contestants may know it, which is without the acceptance tests."""
        checks = [check for check in self.checks if not check.hidden]
        return self.model_copy(update={"checks": checks, "acceptance": None})

    @property
    def has_checks(self) -> bool:
        return bool(self.checks or self.functions)

    @property
    def commands(self) -> list[str]:
        return [
            *self.setup,
            *(each.command for each in self.services),
            *(each.command for each in self.checks),
        ]

    @property
    def approvals(self) -> list[str]:
        """Return a line for each thing that the user must approve."""
        installing = [
            "the project's package manager, if a patch changes dependencies (with the network)",
            *(f"with your variable {name} for the package manager (installEnv)" for name in self.install_env),
        ]
        return [
            *(installing if self.install_dependencies else ()),
            *(f"{command} (setup, with the network)" for command in self.setup),
            *(f"{service.command} (a service on port {service.port})" for service in self.services),
            *(f"a forward to port {port} of this machine (hostPorts)" for port in self.host_ports),
            *(f"with your variable {name} (env)" for name in self.env),
            *(check.command for check in self.checks),
        ]


class EarlierTask(Record):
    """A task that has landed in a campaign. Later patches must still pass its acceptance tests."""

    id: str
    task: str
    checks: list[CheckSpec]
    acceptance: Overlay


def per_run_options() -> dict[str, tuple[FieldInfo, PerRun]]:
    """Return the options that a run may override, by name."""
    return {
        name: (field, mark)
        for name, field in VerificationOptions.model_fields.items()
        for mark in field.metadata
        if isinstance(mark, PerRun)
    }


def overrides_in(request: BaseModel) -> dict[str, Any]:
    """Return the options that a request sets."""
    return {name: value for name in per_run_options() if (value := getattr(request, name, None)) is not None}


def chosen_options(configured: VerificationOptions, request: BaseModel) -> dict[str, Any]:
    """Return every option's value for one run."""
    return {name: getattr(configured, name) for name in VerificationOptions.model_fields} | overrides_in(
        request
    )
