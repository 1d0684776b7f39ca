"""A graph once it has been checked: what the log holds, and what runs."""

from typing import Any

from ...messages import FrozenRecord
from ...programs import Output


class Test(FrozenRecord, frozen=True):
    """Compares a field of a node's typed result with a value."""

    field: tuple[str, ...]
    operator: str
    value: Any


class Route(FrozenRecord, frozen=True):
    to: tuple[str, ...] = ()
    """Empty at an end."""
    when: tuple[Test, ...] = ()


class Step(FrozenRecord, frozen=True):
    name: str
    agent: str
    input: str = "{{prev}}"
    routes: tuple[Route, ...] = ()
    """The first that holds is taken."""
    also: tuple[Route, ...] = ()
    """Each that holds is taken."""
    on_error: tuple[str, ...] = ()
    on_limit: tuple[str, ...] | None = None
    max_visits: int | None = None
    output: Output | None = None
    seat: str = ""

    @property
    def targets(self) -> list[str]:
        """Every node that may come right after it."""
        routed = [name for route in (*self.routes, *self.also) for name in route.to]
        return list(dict.fromkeys([*routed, *self.on_error, *(self.on_limit or ())]))


class Plan(FrozenRecord, frozen=True):
    steps: tuple[Step, ...]
    start: tuple[str, ...]
    result: str = "{{prev}}"
    share: tuple[str, ...] = ()
