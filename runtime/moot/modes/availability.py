"""The rules of Agent, Council and Arena: which can be used now, how each is shown, and what text becomes.

They are pure, so that every screen that offers the modes says and does the same.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal, get_args

from moot.config.schema import Config
from moot_actors.calls.members import Member
from moot_records import Record
from moot_sandbox.confinement.policy import SandboxMode

Mode = Literal["agent", "council", "arena"]

# A path such as /etc/hosts is not one.
_SLASH_COMMAND = re.compile(r"\s*/([A-Za-z][\w-]*)(?:\s+|$)")
_COMMANDS = (
    *("council", "arena", "campaign", "work-mode", "specialist", "patches"),
    *("report", "undo", "trust", "new", "help", "quit"),
)
_MEANINGS: dict[Mode, str] = {
    "agent": "One model reads, edits and runs commands in this folder.",
    "council": "Several models review independently; findings are tiered by agreement.",
    "arena": "Several models compete on plans, or on patches ranked by your checks.",
}
_NATURES: dict[Mode, str] = {"council": "advisory", "arena": "nothing is merged"}


class ModeAvailability(Record):
    mode: Mode
    available: bool
    members: int
    """How many would take part, within the mode's cap."""
    reason: str
    remedy: str | None = None


class Chip(Record):
    text: str
    hollow: bool


class WorkMode(ModeAvailability):
    """A row of the picker, and what is shown while the mode is selected."""

    label: str
    meaning: str
    cost: str
    """Empty while it is not known."""
    selectable: bool
    """False once it is known to be unavailable, except for Agent, which is the way back."""
    chip: Chip | None
    first_hint: str | None
    """Shown above the prompt until a send has succeeded."""
    blocked: str | None
    """Why free text cannot be sent. It takes the place of `first_hint`, and stays."""


class Posture(Record):
    """What the agent may do, which stays in view in every mode."""

    sandbox: SandboxMode
    network: bool
    autonomous: bool
    local_only: bool


class WorkModes(Record):
    modes: list[WorkMode]
    posture: Posture | None = None
    """Null while the config is being checked, or is wrong."""
    untrusted: str | None = None
    """The project's config file, if parts of it were ignored because they are not trusted."""
    members: list[str] = []
    """Those that can be chosen."""
    max_context_chars: int | None = None

    def __getitem__(self, mode: Mode) -> WorkMode:
        return next(entry for entry in self.modes if entry.mode == mode)


@dataclass(frozen=True)
class Blocked:
    """The text was not sent, and the draft must be kept."""

    reason: str


def slash_command(text: str) -> tuple[str, str] | None:
    """The name of the command that the text starts with, and the rest of it.

    A typo still counts as one, and a word such as /tmp in a sentence does not.
    """
    if (match := _SLASH_COMMAND.match(text)) is None:
        return None
    name, rest = match[1].lower(), text[match.end() :]
    return (name, rest) if not rest or get_close_matches(name, _COMMANDS, cutoff=0.8) else None


def route_text(text: str, armed: WorkMode) -> str | Blocked:
    """What the text becomes: itself, `/council …` or `/arena …`."""
    if slash_command(text):
        return text
    if armed.blocked:
        return Blocked(armed.blocked)
    return text if armed.mode == "agent" else f"/{armed.mode} {text}"


def hint(armed: WorkMode, *, has_sent: bool) -> str | None:
    return armed.blocked or (None if has_sent else armed.first_hint)


def describe_modes(config: Config, selectable: Sequence[Member], untrusted: str | None = None) -> WorkModes:
    isolation = config.isolation
    return WorkModes(
        modes=[_described(found, config) for found in mode_availability(config, selectable)],
        posture=Posture(
            sandbox=isolation.mode,
            network=isolation.network or isolation.mode == "full-access",
            autonomous=config.autonomous,
            local_only=_stays_local(config),
        ),
        untrusted=untrusted,
        members=[member.id for member in selectable],
        max_context_chars=config.modes.max_context_chars,
    )


def modes_being_checked() -> WorkModes:
    """Before the first answer. A prompt for one agent need not wait for it."""
    found = {"available": False, "members": 0, "reason": "checking which models are connected"}
    return WorkModes(
        modes=[
            _work_mode(
                ModeAvailability(mode=mode, **found),
                blocked=None if mode == "agent" else f"{mode.title()} mode · {found['reason']}…",
                being_checked=True,
            )
            for mode in get_args(Mode)
        ]
    )


def modes_without_config() -> WorkModes:
    """While the config cannot be read."""
    found = {
        "available": False,
        "members": 0,
        "reason": "the config has an error",
        "remedy": "fix the config file",
    }
    entries = [ModeAvailability(mode=mode, **found) for mode in get_args(Mode)]
    return WorkModes(modes=[_work_mode(entry, blocked=_obstacle(entry)) for entry in entries])


def _described(found: ModeAvailability, config: Config) -> WorkMode:
    blocked = None if found.available else _obstacle(found)
    if found.mode != "agent":
        first_hint = (
            f"{found.mode.title()} mode · {found.reason} · {_NATURES[found.mode]} · approval on first use"
        )
        return _work_mode(
            found, blocked=blocked, cost=_cost(found, config), first_hint=None if blocked else first_hint
        )
    default = config.modes.default
    if default in _NATURES:
        detour = f"Agent mode · modes.default sends each prompt to the {default}"
        return _work_mode(found, blocked=blocked, cost=f"as the {default}", first_hint=detour)
    # A pinned model may be one that no provider lists, and only a run finds that out.
    return _work_mode(found, blocked=None if config.model else blocked, cost="1 model, a call a step")


def _work_mode(
    found: ModeAvailability,
    *,
    blocked: str | None,
    cost: str = "",
    first_hint: str | None = None,
    being_checked: bool = False,
) -> WorkMode:
    label = found.mode.title()
    suffix = f"· {found.members}" if found.available else "…" if being_checked else "(off)"
    return WorkMode(
        **dict(found),
        label=label,
        meaning=_MEANINGS[found.mode],
        cost=cost,
        selectable=found.available or found.mode == "agent" or being_checked,
        chip=None if found.mode == "agent" else Chip(text=f"{label} {suffix}", hollow=not found.available),
        first_hint=first_hint,
        blocked=blocked,
    )


def _obstacle(found: ModeAvailability) -> str:
    return f"{found.mode.title()} is unavailable: {found.reason} · {found.remedy}"


def _cost(found: ModeAvailability, config: Config) -> str:
    """In calls, without retries. Dollars depend on the text, so it is the approval that gives them."""
    members, council = max(2, found.members), config.modes.council
    if found.mode == "arena":
        return f"about {members + config.modes.arena.judge} calls to plan, {members} agents to implement"
    calls = members * (1 + council.debate_rounds) + (council.matching == "model") + council.chairman
    return f"{members} models, about {calls} calls"


def mode_availability(config: Config, selectable: Sequence[Member]) -> list[ModeAvailability]:
    """Judge each mode by the config and by the members that could be selected."""
    count = len({member.id for member in selectable if member.local or not _stays_local(config)})
    noun = "local model" if _stays_local(config) else "model"
    council, arena = config.modes.council, config.modes.arena
    return [
        _agent(count, noun),
        _ensemble("council", council.enabled, council.max_members, "maxMembers", count, noun),
        _ensemble("arena", arena.enabled, arena.max_contestants, "maxContestants", count, noun),
    ]


def _stays_local(config: Config) -> bool:
    return config.local_only or config.modes.default == "local"


def _agent(count: int, noun: str) -> ModeAvailability:
    if count:
        return ModeAvailability(mode="agent", available=True, members=1, reason="one model works on the task")
    return ModeAvailability(
        mode="agent", available=False, members=0, reason=f"no {noun} is connected", remedy=f"connect a {noun}"
    )


def _ensemble(
    mode: Literal["council", "arena"], enabled: bool, cap: int, cap_key: str, count: int, noun: str
) -> ModeAvailability:
    members = min(cap, count)
    obstacles = {}
    if not enabled:
        obstacles["it is turned off"] = f"set modes.{mode}.enabled to true"
    if cap < 2:
        obstacles["its cap is 1"] = f"raise modes.{mode}.{cap_key} to 2 or more"
    if count < 2:
        obstacles[f"it needs two {noun}s, and {'one' if count else 'none'} is connected"] = (
            f"connect another {noun}" if count else f"connect two {noun}s"
        )
    return ModeAvailability(
        mode=mode,
        available=not obstacles,
        members=members,
        reason="; ".join(obstacles)
        or f"up to {members} {'reviewers' if mode == 'council' else 'contestants'}",
        remedy="; ".join(obstacles.values()) or None,
    )
