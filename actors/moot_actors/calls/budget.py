"""The worst-case price of a run, and who can take part within a cap."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal

from moot_actors.calls.members import Member
from moot_actors.calls.prompt_budget import PromptLimits

IMPLEMENT_CALLS = 12
# The fewest calls in which an examiner can use its tools and then answer.
EXAMINATION_CALLS = 3
OVER_BUDGET = "it would exceed modes.budget.maxEstimatedUsd"


@dataclass(frozen=True, kw_only=True)
class Workload:
    """The most calls that a run may make. Each is its prompt's bytes, or None if not yet known."""

    per_member: tuple[int | None, ...]
    closing: int = 0
    """Calls by one member for all: a chairman or a judge."""

    def calls(self, members: int) -> int:
        return members * len(self.per_member) + self.closing


def council_workload(prompt_sizes: Sequence[int], debate_rounds: int, chairman: bool) -> Workload:
    """For one council, or for the parts of a split one."""
    first, later = tuple(prompt_sizes), (None,) * debate_rounds * len(prompt_sizes)
    return Workload(per_member=(first + later) * 2, closing=chairman * len(prompt_sizes))


def plan_workload(prompt_size: int, judge: bool) -> Workload:
    return Workload(per_member=(prompt_size,) * 2, closing=int(judge))


def implement_workload() -> Workload:
    return Workload(per_member=(None,) * IMPLEMENT_CALLS)


@dataclass(frozen=True)
class Pricing:
    per_call: Decimal | None = None
    """The user's flat figure. Without one, model prices are used."""
    prompts: PromptLimits = PromptLimits()

    def of_calls(self, member: Member, prompt_sizes: Sequence[int | None]) -> Decimal | None:
        """None if unknown. A prompt of unknown size is taken to be the largest allowed."""
        if self.per_call is not None:
            return self.per_call * len(prompt_sizes)
        if member.price is None:
            return None
        largest = max(0, self.prompts.largest_prompt([member]))
        usd = Decimal(0)
        for size in prompt_sizes:
            read = self.prompts.tokens(largest if size is None else size)
            price = member.price.at(read)
            usd += read * price.input + member.output_tokens * price.output
        return usd / 1_000_000

    def of_run(self, members: Sequence[Member], workload: Workload) -> Decimal | None:
        own = [self.of_calls(member, workload.per_member) for member in members]
        if None in own:
            return None
        # Any member may end up making the closing calls.
        closing = (self.of_calls(member, (None,) * workload.closing) or Decimal(0) for member in members)
        return sum((cost for cost in own if cost), max(closing, default=Decimal(0)))


@dataclass
class Headroom:
    """The budget that is left for optional calls, which the estimate does not include."""

    pricing: Pricing = Pricing()
    usd: Decimal | None = None
    """None if there is no cap."""

    def calls(self, member: Member, most: int, sharers: int = 1) -> int:
        """Return how many calls of any size, up to `most`, each of so many sharers could make."""
        if self.usd is None:
            return most
        cost = self.pricing.of_calls(member, [None] * sharers)
        return 0 if cost is None else min(most, int(self.usd / cost)) if cost else most

    def take(self, member: Member, prompt_sizes: Sequence[int | None]) -> bool:
        if self.usd is None:
            return True
        cost = self.pricing.of_calls(member, prompt_sizes)
        if cost is None or cost > self.usd:
            return False
        self.usd -= cost
        return True

    @contextmanager
    def kept_back(self, member: Member, calls: int) -> Iterator[None]:
        """Keep the cost of this many calls, or all that is left, from being spent inside the block."""
        if self.usd is None:
            yield
            return
        kept = min(self.usd, self.pricing.of_calls(member, [None] * calls) or Decimal(0))
        self.usd -= kept
        try:
            yield
        finally:
            self.usd += kept


def usd(amount: Decimal) -> str:
    cents = amount.quantize(Decimal("0.01"))
    return f"${cents if cents == amount else amount.normalize():f}"


@dataclass(frozen=True)
class BudgetDecision:
    kept: list[Member]
    notes: list[str]
    refusal: str | None = None


def fit_budget(
    members: Sequence[Member],
    cap: Decimal,
    estimate: Callable[[Sequence[Member]], Decimal | None],
    fewest: int = 2,
) -> BudgetDecision:
    """Drop members of unknown price, then the last ones, while `fewest` remain."""
    unpriced = [member for member in members if estimate([member]) is None]
    kept = [member for member in members if member not in unpriced]
    remedy = "set modes.budget.estimatedUsdPerMember or the model's cost"
    unknown = "has no known price, so modes.budget.maxEstimatedUsd cannot be enforced"
    if unpriced and len(kept) < fewest:
        return BudgetDecision([], [], f"{unpriced[0].id} {unknown}; {remedy}.")
    notes = [f"Left out: {member.id} {unknown}; {remedy}." for member in unpriced]
    while (needed := estimate(kept) or Decimal(0)) > cap:
        if len(kept) <= fewest:
            shortfall = f"The worst case for {', '.join(member.id for member in kept)} is {usd(needed)}"
            limit = f"modes.budget.maxEstimatedUsd is {usd(cap)}. Raise it, or choose cheaper members"
            return BudgetDecision([], [], f"{shortfall}, and {limit}.")
        notes.append(
            f"{kept.pop().id} was dropped: with it the worst case is {usd(needed)}, "
            f"over the budget of {usd(cap)} (modes.budget.maxEstimatedUsd)."
        )
    return BudgetDecision(kept, notes)
