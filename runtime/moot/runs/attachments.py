"""What a Python caller gives a run beside its request: live objects, which cannot be stored or served."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pydantic import BaseModel

from moot.errors import UsageError
from moot.providers.model_names import family_of
from moot_actors.calls.members import Member
from moot_actors.calls.model import Model
from moot_actors.council.tiers import Thresholds

if TYPE_CHECKING:
    from moot.runs.conversation import Conversation
    from moot_actors.arena.implement.contest import ReviewedPatch
    from moot_actors.arena.implement.verification.verifier import Recheck
    from moot_actors.arena.policy import EarlierTask


@dataclass(frozen=True, kw_only=True)
class Attachments:
    members: Mapping[str, Member] = field(default_factory=dict)
    """The caller's own, by the ids that stand for them in the request."""
    thresholds: Thresholds = field(default_factory=Thresholds)
    schema: type[BaseModel] = BaseModel
    """Of a fan-out's replies."""
    conversation: Conversation | None = None

    # A campaign gives the rest to its arenas and reviews.
    outlasts_outages: bool = False
    """See `CallPolicy`."""
    must_examine: bool = False
    """Whether the arena sets money aside for the examiner, and is refused if it cannot."""
    earlier_tasks: Sequence[EarlierTask] = ()
    start: ReviewedPatch | None = None
    recheck: Recheck | None = None
    """With this, an implement arena holds no contest, and only verifies one commit."""
    seats_lone_member_twice: bool = False
    """Whether a council with one model asks it twice, in separate conversations, instead of refusing."""


def as_member(model: Model | Member) -> Member:
    if isinstance(model, Member):
        return model
    if not (isinstance(getattr(model, "id", None), str) and hasattr(model, "generate")):
        raise UsageError(f"{model!r} is neither a member id nor a Model, which has `id` and `generate`.")
    provider, _, name = model.id.partition("/")
    return Member(model=model, family=family_of(provider, name), host=f"{provider} (the caller's own object)")
