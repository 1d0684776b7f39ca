"""Tiers, modes and the policy of a run."""

from collections.abc import Sequence
from typing import Literal

from ..errors import InputError
from ..messages import FrozenRecord
from .rules import parse_rule

Tier = Literal["read_only", "reversible", "external", "irreversible"]
Mode = Literal["plan", "default", "acceptEdits", "propose", "bypassPermissions"]
Action = Literal["run", "ask", "deny"]

TIERS: tuple[Tier, ...] = ("read_only", "reversible", "external", "irreversible")

# One action for each tier, in the order above.
ACTIONS: dict[Mode, tuple[Action, Action, Action, Action]] = {
    "plan": ("run", "deny", "deny", "deny"),
    "default": ("run", "ask", "ask", "ask"),
    "acceptEdits": ("run", "run", "ask", "ask"),
    "propose": ("run", "run", "ask", "ask"),  # where it would ask, the host gets a proposal
    "bypassPermissions": ("run", "run", "run", "run"),
}
_STRICTEST_FIRST = ("plan", "default", "propose", "acceptEdits", "bypassPermissions")


def stricter(mode: Mode, other: Mode) -> Mode:
    return min(mode, other, key=_STRICTEST_FIRST.index)


class Policy(FrozenRecord, frozen=True):
    """What may run without asking. It is the ceiling for every agent in the run."""

    mode: Mode = "default"
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    confine_all: bool = False
    """Every shell command runs in the sandbox, whoever permitted it, or not at all."""
    inside_only: bool = False
    """Nothing reaches outside the workspace, whoever permitted it. It implies `confine_all`."""

    def __post_init__(self) -> None:
        if self.mode not in ACTIONS:
            raise InputError(
                f"'{self.mode}' is not a permission mode.", f"Use one of {', '.join(ACTIONS)}."
            )
        for rules in (self.allow, self.deny):
            if isinstance(rules, str):
                raise InputError("Rules must be a list.", f"Write [{rules!r}].")
            for rule in rules:
                parse_rule(rule)
