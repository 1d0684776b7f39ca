"""One budget over a run's whole tree, and what the run has used of it."""

import math
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import force_setattr

from .errors import InputError
from .messages import FrozenRecord, Usage
from .spend import Spend
from .status import Limit


class Budget(FrozenRecord, frozen=True, kw_only=True):
    """None is no limit."""

    turns: int | None = None
    """Model replies."""
    tokens: int | None = None
    """In and out, cached ones included."""
    cost: float | None = None
    """US dollars."""
    seconds: float | None = None
    """Of work. Time spent paused, or waiting for a human, doesn't count."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if (limit := getattr(self, name)) is None or limit == math.inf:
                continue
            kind = int if name in ("turns", "tokens") else float
            if not (isinstance(limit, (int, float)) and limit > 0 and kind(limit) == limit):
                fix = f"Give a {'whole ' * (kind is int)}number above 0."
                raise InputError(f"The budget for {name} is {limit!r}.", fix)
            force_setattr(self, name, kind(limit))  # a log that has 1e6 for an int wouldn't open

    def over(self, earlier: "Budget") -> "Budget":
        """These limits, and the earlier ones for the rest. Infinity lifts a limit."""
        limits = {
            name: getattr(self, name) or getattr(earlier, name) for name in self.__struct_fields__
        }
        return Budget(**{name: limit for name, limit in limits.items() if limit != math.inf})


class Meter(Struct):
    clock: datetime | None = None
    """When `seconds` was last brought up to date."""
    seconds: float = 0
    turns: int = 0
    tokens: int = 0
    cost: float = 0
    unpriced: str | None = None
    """A model whose cost is missing from `cost`."""
    spend: dict[tuple[str, str], Spend] = field(default_factory=dict)

    def charge(
        self, agent: str, model: str, usage: Usage | None, cost: float | None, estimate: int
    ) -> None:
        if (part := self.spend.get((agent, model))) is None:
            part = self.spend[agent, model] = Spend(agent, model, 0, Usage(), 0.0)
        part.add(usage, cost)
        self.tokens += estimate if usage is None else usage.total
        if cost is None:
            self.unpriced = model or "the model"
        else:
            self.cost += cost

    def worked_until(self, time: datetime | None) -> None:
        if time and self.clock and time > self.clock:
            self.seconds += (time - self.clock).total_seconds()
        self.clock = time

    def exhausted(self, budget: Budget) -> tuple[Limit, str] | None:
        """Which of the tokens and the money allows no further request, and why."""
        if budget.tokens and self.tokens >= budget.tokens:
            used = f"{self.tokens:,} tokens of its budget of {budget.tokens:,}"
            return "tokens", f"The run has used {used}."
        if budget.cost and self.cost >= budget.cost:
            spent = f"${self.cost:,.4f} of its budget of ${budget.cost:,g}"
            return "cost", f"The run has spent {spent}."
        return ("cost", cause) if (cause := self.unenforceable(budget)) else None

    def unenforceable(self, budget: Budget) -> str | None:
        if not (budget.cost and self.unpriced):
            return None
        return (
            f"The budget of ${budget.cost:,g} can't be enforced: what {self.unpriced} costs is "
            "unknown. Give its price in models.json, or limit tokens and set the cost to inf."
        )
