"""A diagnosis as plain text."""

from collections.abc import Iterator, Sequence

from moot.faces.doctor.diagnosis import (
    ConfigDiagnosis,
    Diagnosis,
    ModelDiagnosis,
    ProviderDiagnosis,
    SandboxDiagnosis,
)
from moot.reports.text import printable
from moot_actors.fan_out.probe import ProbeResult
from moot_actors.kernel.results import MemberOutcome
from moot_records.wording import dollars, duration


def as_text(diagnosis: Diagnosis) -> str:
    providers = diagnosis.providers
    missing = [(p.id, f"{p.reason}. {p.remedy}") for p in providers if not p.connected]
    modes = [
        (
            m.mode,
            f"available: {m.reason}" if m.available else f"unavailable: {m.reason}. To use it, {m.remedy}.",
        )
        for m in diagnosis.modes
    ]
    sections = {
        "Config": list(_config(diagnosis.config)),
        "Connected": [line for p in providers if p.connected for line in _connected(p)] or ["nothing"],
        "Not connected": _columns(missing),
        "Modes": _columns(modes),
        "Sandbox": list(_sandbox(diagnosis.sandbox)),
        "Workers": list(_workers(diagnosis.workers)),
        "Git": [] if diagnosis.git else ["not on PATH. Install it for --diff and implement arenas."],
    }
    blocks = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
    return printable("\n\n".join(filter(None, [*blocks, diagnosis.advice])))


def probe_text(result: ProbeResult) -> str:
    def describe(name: str, call: MemberOutcome | None) -> str:
        if call is None:
            return f"{name}: not tried"
        return f"{name}: {'works' if call.status == 'ok' else 'FAILED'} ({duration(call.duration_ms)})"

    rows = [
        (
            member.id,
            describe("structured reply", member.structured),
            describe("tool call", member.tools),
            "cost unknown" if member.cost.usd is None else dollars(member.cost.usd),
        )
        for member in result.members
    ]
    lines = [result.message]
    for row, member in zip(_columns(rows), result.members, strict=True):
        errors = (call.error for call in (member.structured, member.tools) if call and call.error)
        lines += [row, *(f"  {error}" for error in dict.fromkeys(errors))]
    return printable("\n  ".join(["Probe", *lines, *result.notes]))


def _config(config: ConfigDiagnosis) -> Iterator[str]:
    yield from config.files or [f"no file; yours would be {config.user_file}"]
    yield from (f"warning: {warning}" for warning in config.warnings)
    if config.untrusted:
        yield "left out, because the project's file is not trusted (pass --trust-project if you trust it):"
        yield from (f"  {line}" for line in config.untrusted)
    if not config.discover:
        yield '"discover" is false: keys, local servers and agent programs are not looked for'
    if config.local_only:
        yield '"localOnly" is true: only local providers are contacted'


def _connected(provider: ProviderDiagnosis) -> Iterator[str]:
    host = provider.models[0].host
    yield f"{provider.id}: {provider.reason}; {provider.kind}, {host}, {provider.max_concurrent} at once"
    if provider.warning:
        yield f"  warning: {provider.warning}"
    yield from (f"  {line}" for line in _columns([_model(model) for model in provider.models]))


def _model(model: ModelDiagnosis) -> tuple[str, ...]:
    limits = ", ".join(f"{name} {tokens:,}" for name, tokens in model.limit.items() if tokens)
    cost = model.cost and "${input:g} in, ${output:g} out per million tokens".format_map(model.cost)
    traits = [trait for trait, has_it in (("local", model.local), ("reasoning", model.reasoning)) if has_it]
    return (
        model.id,
        f"family: {model.family}",
        limits or "limits unknown",
        cost or "price unknown",
        ", ".join(traits),
    )


def _sandbox(sandbox: SandboxDiagnosis) -> Iterator[str]:
    if sandbox.mechanism is None:
        yield "none, so agents and checks are refused; councils and plan arenas still run"
    else:
        yield f"{sandbox.mechanism}, in {sandbox.mode} mode"
    yield from sandbox.reasons
    yield from (f"not protected: {gap}" for gap in sandbox.unprotected)


def _workers(address: str | None) -> Iterator[str]:
    if address:
        yield f"implement arenas run through {address}, with the workers' own providers and sandbox"
        yield "`moot arena TASK --mode implement --dry-run` asks them what they offer"


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
