"""What a worker's own config allows whatever an order asks for, and what must stay on a machine."""

import json
import re
from collections.abc import Mapping

from moot.config.schema import Config
from moot.providers.programs.secrets import Secrets
from moot.workers.errors import Declined
from moot.workers.messages import Card
from moot_actors.members import Member
from moot_sandbox.confinement.policy import Isolation

_STRICTEST_FIRST = ("read-only", "workspace-write", "full-access")
_KEY_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


def bounded(asked: Isolation, allowed: Isolation) -> Isolation:
    """Raises `Declined` rather than run a job on other terms than its rivals."""
    if _STRICTEST_FIRST.index(asked.mode) > _STRICTEST_FIRST.index(allowed.mode):
        raise Declined(f"the run asks for the sandbox {asked.mode}, and its isolation.mode is {allowed.mode}")
    if asked.network and not allowed.network and allowed.mode != "full-access":
        raise Declined("the run asks for the network, and its isolation.network is false")
    return asked.model_copy(
        update={
            "protected": (*asked.protected, *allowed.protected),
            "memory_mb": min(asked.memory_mb, allowed.memory_mb),
        }
    )


def card_of(member: Member) -> Card:
    return Card(
        id=member.id,
        family=member.family,
        host=member.host,
        is_program=bool(member.command),
        local=member.local,
        reasoning=member.reasoning,
        limits=member.limits,
        price=member.price,
    )


def credentials(config: Config, environ: Mapping[str, str]) -> Secrets:
    """Those that this machine holds, as they are and as JSON spells them."""
    options = [provider.options for provider in config.provider.values()]
    values = [
        *(each.api_key.get_secret_value() for each in options if each.api_key),
        *(
            value.get_secret_value()
            for each in options
            for name, value in each.headers.items()
            if _KEY_VARIABLE.search(name) or name.lower() == "authorization"
        ),
        *(value.strip() for name, value in environ.items() if _KEY_VARIABLE.search(name)),
    ]
    return Secrets([*values, *(json.dumps(value, ensure_ascii=False)[1:-1] for value in values)])
