"""Every config key, with its default and its bounds."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    Field,
    SecretStr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from moot.config import values as v
from moot_actors.arena.policy import VerificationOptions
from moot_records import Record
from moot_sandbox.confinement.policy import Isolation

HttpKind = Literal["openai-compatible", "openai", "anthropic", "gemini", "ollama"]
ProgramKind = Literal["command", "claude-code", "codex", "gemini-cli", "opencode", "qwen-code"]
# Providers with these ids count as local unless they say otherwise.
LOCAL_SERVERS = ("ollama", "llama.cpp", "vllm", "lmstudio")


class ModelLimit(Record):
    """In tokens. Null or 0 leaves a limit to be looked up."""

    context: v.Tokens | None = None
    """Prompt and reply together."""
    input: v.Tokens | None = None
    """The prompt alone."""
    output: v.Tokens | None = None
    """The reply alone, reasoning included."""


class ModelCost(Record):
    """In USD per million tokens."""

    input: v.Usd
    """For the prompt."""
    output: v.Usd
    """For the reply, reasoning included."""
    cache_read: v.Usd | None = None
    """For input read from the provider's cache; null is the input price."""
    cache_write: v.Usd | None = None
    """For input written to the provider's cache; null is the input price."""


class ModelConfig(Record):
    reasoning: bool | None = None
    """Whether it thinks before it answers, which scales its timeout. Agent programs do unless set."""
    limit: ModelLimit = Field(default_factory=ModelLimit)
    cost: ModelCost | None = None
    family: v.Text | None = None
    """The model's maker, if the provider and the model's id do not show it."""


class ProviderOptions(Record):
    base_url: v.Url | None = Field(default=None, alias="baseURL")
    """Where requests go. Null is the vendor's own address, for a kind or an id that has one."""
    api_key: v.HeaderValue | None = None
    """Null is the vendor's usual variable if there is no `baseURL`, and otherwise no key."""
    api_key_command: v.ShellCommand | tuple[v.Argument, ...] | None = None
    """A shell command, or a program and its arguments, that prints the key. It is run again after a 401."""
    headers: Mapping[v.HeaderName, v.HeaderValue] = {}
    """Sent with every request."""

    @field_validator("api_key_command", mode="wrap")
    @classmethod
    def _is_a_command(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        with suppress(ValidationError):  # A union's own error has one entry for each alternative.
            if (command := validate(value)) != ():
                return command
        raise ValueError("should be a shell command, or a list of a program and its arguments")

    @model_validator(mode="after")
    def _one_source_of_the_key(self) -> Self:
        if self.api_key and self.api_key_command:
            raise ValueError('set "apiKey" or "apiKeyCommand", not both')
        return self


class ProviderConfig(Record):
    kind: Literal[HttpKind, ProgramKind] = "openai-compatible"
    """The wire format, or the agent program."""
    options: ProviderOptions = Field(default_factory=ProviderOptions)
    local: bool | None = None
    """Whether text stays on your own machines. Null is false, even on loopback, but true for Ollama."""
    max_concurrent: v.Count | None = None
    """The limit on concurrent calls, over all runs. Null is 64, or 1 for a local provider."""
    command: tuple[v.Argument, ...] = ()
    """The program and its arguments. A known CLI needs this only if it is not on PATH."""
    env: tuple[v.VariableName, ...] = ()
    """The variables that the program may see."""
    mounts: tuple[Path, ...] = ()
    """The folders that the program may read."""
    models: Mapping[v.ModelId, ModelConfig] = {}
    """In order of preference. With none, the server is asked for its list."""

    @property
    def is_program(self) -> bool:
        return self.kind in get_args(ProgramKind)

    @model_validator(mode="after")
    def _command_goes_with_kind(self) -> Self:
        if self.kind == "command" and not self.command:
            raise ValueError('kind "command" needs "command": the program and its arguments, as a list')
        if self.command and not self.is_program:
            raise ValueError('"command" needs "kind": "command", or the kind of a known agent program')
        return self


class McpServerConfig(Record):
    """An MCP server whose tools the built-in agent may call. It runs outside the sandbox."""

    type: Literal["stdio", "http"] | None = None
    """Optional, since `command` or `url` already says which it is."""
    command: v.ShellCommand | None = None
    """The program to start, in the project's folder."""
    args: tuple[v.Argument, ...] = ()
    """Its arguments."""
    env: Mapping[v.VariableName, SecretStr] = {}
    """Its variables. Of yours it gets only HOME, LOGNAME, PATH, SHELL, TERM and USER."""
    url: v.Url | None = None
    """The address of a Streamable HTTP server, in place of `command`."""
    headers: Mapping[v.HeaderName, v.HeaderValue] = {}
    """Sent with every request to `url`."""
    tools: tuple[v.Text, ...] | None = None
    """The tools to offer. Null is all of them."""
    auto_approve: bool | tuple[v.Text, ...] = False
    """The tools that may be called without asking, or true for all. A read-only tool never asks."""
    local: bool = False
    """Whether what it receives stays on your own machines, so that a local-only run may use it."""
    enabled: bool = True
    """Whether it is used."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('needs either "command" or "url"')
        return self


class HybridConfig(Record):
    prefer_local_when_available: bool = True
    """Whether a single agent runs on the local provider when that has a model."""
    escalate_on_high_complexity: bool = True
    """Whether a task of high complexity goes to the cloud anyway."""
    local_provider_id: v.ProviderId = Field(default="ax-engine", alias="localProviderID")
    """If there is none by this id, the first provider that is local."""


class CouncilConfig(Record):
    enabled: bool = True
    """Whether councils may run."""
    max_members: v.Cap = 3
    """A longer list of members is cut to this."""
    timeout_ms: v.Milliseconds = 180_000
    """Each member's deadline for a round, retries included."""
    reasoning_timeout_scale: v.Factor = 3
    """Multiplies the deadline of a reasoning model."""
    member_timeout_ms: Mapping[v.MemberId, v.Milliseconds] = {}
    """Deadlines by `provider/model` or by `provider`, which are not scaled."""
    debate_rounds: v.Rounds = 0
    """Rounds after the first, in which members see an anonymous synthesis."""
    chairman: bool = False
    """Whether one more call gives a verdict."""
    fact_check: bool = True
    """Whether each finding is checked against the repository, where the evidence comes from there."""
    adaptive: bool = False
    """Whether to start with two members, and add more only while they disagree."""
    matching: Literal["model", "local"] = "model"
    """How duplicate findings are merged: by one more model call, or locally by their wording."""
    straggler_grace_ms: v.Delay | None = None
    """How much longer to wait once a quorum has answered. Null waits for every member."""
    hedge_after_ms: v.Delay | Literal["auto", False] | None = "auto"
    """When a silent request is sent a second time. `auto` adapts the wait; null or false turns it off."""
    standby: bool = False
    """Whether a spare member replaces one that failed."""
    exclude: tuple[v.Text, ...] = ()
    """Files to leave out of a diff without failing a gate, as globs that are written as in a .gitignore."""


class TlsConfig(Record):
    ca_file: Path | None = None
    """The authority that signed the server's certificate, in PEM. Null is the system's."""
    cert_file: Path | None = None
    """A client certificate, in PEM."""
    key_file: Path | None = None
    """Its private key, in PEM."""
    server_name: v.Text | None = None
    """The name on the server's certificate, if not the host in `address`."""

    @model_validator(mode="after")
    def _certificate_goes_with_key(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("certFile and keyFile go together")
        return self


class WorkersConfig(Record):
    address: v.Address
    """The Temporal server."""
    task_queue: v.Text = "moot"
    """The queue that the workers poll."""
    namespace: v.Text = "default"
    """The Temporal namespace."""
    tls: TlsConfig | None = None
    """Null connects without encryption; `{}` uses TLS with the system's authorities."""
    local: bool = False
    """Whether the server and its workers are all your own machines, so that a local-only run may use them."""
    timeout_ms: Annotated[v.Milliseconds, Field(ge=2_000)] = 20_000
    """How long the server, a worker or the coordinator may be silent before it counts as lost."""


class ArenaConfig(VerificationOptions):
    enabled: bool = False
    """Whether arenas may run."""
    max_contestants: v.Cap = 3
    """A longer list of contestants is cut to this."""
    strategy: Literal["verify_first", "diversity", "hybrid_score"] = "verify_first"
    """How contestants are ordered within a verification tier."""
    judge: bool = True
    """Whether a blind judge scores plans. Without one, self-assessed risk ranks them."""
    judges: tuple[v.MemberId, ...] = ()
    """The members that judge patches. With none, Moot prefers a model that wrote none of them."""
    timeout_ms: v.Milliseconds = 180_000
    """Each contestant's deadline for a plan, and a patch judge's for a ballot."""
    implement_timeout_ms: v.Milliseconds = 720_000
    """Each contestant's deadline for a patch."""
    verify_timeout_ms: v.Milliseconds | None = None
    """A fixed time limit for each check. Null gives the base an hour, and derives a patch's from its time."""
    reasoning_timeout_scale: v.Factor | None = None
    """Null uses the council's value."""
    member_timeout_ms: Mapping[v.MemberId, v.Milliseconds] = {}
    """Deadlines by `provider/model` or `provider`. Members not named here use the council's entries."""
    setup: tuple[v.ShellCommand, ...] = ()
    """Shell commands that prepare a worktree."""
    verify: tuple[v.ShellCommand, ...] | None = None
    """Shell commands that a patch must pass. Null detects them from the base commit."""
    extra_checks: tuple[v.ShellCommand, ...] = ()
    """Shell commands that a patch must pass as well as the detected checks, or those in `verify`."""
    keep_worktrees: Literal["all", "winner", "none"] = "all"
    """Which worktrees stay after a run. Branches always do."""
    workers: WorkersConfig | None = None
    """Where contestants run. Null is this machine."""


class BudgetConfig(Record):
    """In USD. A cap that is null does not apply."""

    max_estimated_usd: v.Usd | None = None
    """Caps a run's worst case, before it starts."""
    estimated_usd_per_member: v.Usd | None = None
    """The cost of one call in that estimate. Null uses the models' prices."""
    max_spend_usd: v.Usd | None = None
    """Caps what a run actually spends."""
    max_daily_usd: v.Usd | None = None
    """Caps what all runs of the last 24 hours spend."""


class ModesConfig(Record):
    default: Literal["local", "cloud", "hybrid", "council", "arena"] | None = None
    """Null is `hybrid` when the local provider has a model, else `cloud`."""
    hybrid: HybridConfig = Field(default_factory=HybridConfig)
    council: CouncilConfig = Field(default_factory=CouncilConfig)
    arena: ArenaConfig = Field(default_factory=ArenaConfig)
    budget: BudgetConfig = Field(default_factory=BudgetConfig)
    max_context_chars: v.Count = 24_000
    """In UTF-16 code units. A longer context is refused, never shortened."""
    max_prompt_bytes: v.Count = 128_000
    """The limit on one whole prompt, in UTF-8 bytes."""
    bytes_per_token: v.Factor = 1
    """For checking a prompt against a model's window. The default overestimates tokens on purpose."""
    stall_timeout_ms: v.Milliseconds = 120_000
    """Output that stops for this long is retried."""
    ensemble_ledger: bool = True
    """Whether each generation gets a line in the ledger."""
    run_store: bool = True
    """Whether runs are stored, so that they can be shown, resumed and applied later."""
    retention_days: v.Days = 30
    """How long a stored run is kept."""
    notify: v.ShellCommand | None = None
    """A shell command that gets one JSON event on standard input when a campaign ends, waits or asks."""


class Config(Record):
    version: Literal[1] = 1
    """The file's format. A file without one is of format 1."""
    discover: bool = True
    """Whether to look for API keys, local servers and agent programs."""
    provider: Mapping[v.ProviderId, ProviderConfig] = {}
    """By id, in order of preference."""
    mcp_servers: Mapping[v.ProviderId, McpServerConfig] = {}
    """By name."""
    model: v.MemberId | None = None
    """Pins the single agent's model."""
    small_model: v.MemberId | None = Field(default=None, alias="small_model")
    """For tasks of low complexity, when `autoRoute` is on."""
    auto_route: bool = False
    """Whether tasks of low complexity go to `small_model`."""
    local_only: bool = False
    """Whether text may go to local members alone. A project or a request cannot turn this off."""
    autonomous: bool = True
    """Whether the single agent writes and runs commands without asking."""
    isolation: Isolation = Field(default_factory=Isolation)
    modes: ModesConfig = Field(default_factory=ModesConfig)

    unconnected: SkipJsonSchema[Mapping[str, str]] = Field(default={}, exclude=True)
    """Not a key. The providers left out of `provider` because they read an unset variable, and why."""
