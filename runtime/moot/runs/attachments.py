"""What a Python caller gives a run beside its request: live objects, which cannot be stored or served."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from moot.own_code import OwnCode
from moot_actors.council.tiers import Thresholds

if TYPE_CHECKING:
    from moot.runs.conversation import Conversation
    from moot_actors.arena.implement.contest import ReviewedPatch
    from moot_actors.arena.implement.verification.verifier import Recheck
    from moot_actors.arena.policy import EarlierTask


@dataclass(frozen=True, kw_only=True)
class Attachments:
    own: OwnCode = field(default_factory=OwnCode)
    thresholds: Thresholds = field(default_factory=Thresholds)
    conversation: Conversation | None = None
    has_handle: bool = False
    """Whether a Python caller holds the run's handle, through which a campaign can get more tasks."""

    # A campaign gives the rest to its arenas and reviews.
    outlasts_outages: bool = False
    """See `CallPolicy`."""
    must_examine: bool = False
    """Whether the arena sets money aside for the examiner, and is refused if it cannot."""
    checks_base_first: bool = False
    """Whether the arena calls no contestant if its baseline lets no patch land."""
    earlier_tasks: Sequence[EarlierTask] = ()
    start: ReviewedPatch | None = None
    recheck: Recheck | None = None
    """With this, an implement arena holds no contest, and only verifies one commit."""
    seats_lone_member_twice: bool = False
    """Whether a council with one model asks it twice, in separate conversations, instead of refusing."""
