"""Naming a graph's agents by their nodes, since one agent may serve several."""

from typing import TypeVar

from msgspec.structs import replace

from ergo_runtime import events

E = TypeVar("E", bound=events.Event)


class Steps:
    def __init__(self) -> None:
        self._chains: dict[int, tuple[str, ...]] = {}

    def named(self, event: E) -> E:
        """With `NODE (AGENT)` in its chain."""
        if isinstance(event, events.RunResumed):
            return replace(event, under_way=tuple(map(self.named, event.under_way)))
        if isinstance(event, events.AgentStarted):
            *above, agent = event.agents
            # A program's steps that have no key are only numbered.
            keyed = event.step and event.step != agent and any(map(str.isalpha, event.step))
            if keyed or event.parent_thread in self._chains:
                own = f"{event.step} ({agent})" if keyed else agent
                self._chains[event.thread] = (*self._chains.get(event.parent_thread, above), own)
        chain = self._chains.get(event.thread)
        return replace(event, agents=chain) if chain else event
