"""A real model in a case."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from ...engine.routing import Router
from ...extensions import Extension
from ...extensions.hosting import Extensions
from ...messages import AssistantMessage
from ...providers.catalog import Catalog
from ...providers.config import ModelConfig
from ...providers.endpoint import SHORTEST_SECRET
from ...providers.model import Deltas, Model, Request
from ...resources.profile import Profile
from ...sessions.entries import RunSpec
from ...tools.environment import KEY_NAME
from . import Case
from .players import Player
from .recording import Turn, View, said
from .scratch import Scratch
from .trace import Trace


@dataclass
class Live:
    """`model` is PROVIDER/ID, or an object of your own. An agent that names a model keeps it."""

    model: str | Model
    base_url: str | None = None
    models: ModelConfig | None = None
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    extensions: Sequence[Extension] = ()
    """For their providers and secrets alone."""

    def __post_init__(self) -> None:
        plain = partial(Catalog, self.env, config=self.models)
        self.catalog = Extensions(self.extensions).catalog(plain)
        self.name = self.catalog.pinned(self.model) if isinstance(self.model, str) else "host/model"
        # The project's tools have keys too, which a catalog doesn't know.
        values = (text.strip() for name, text in self.env.items() if KEY_NAME.search(name))
        secrets = self.catalog.secrets
        found = {*secrets, *(value for value in values if len(value) >= SHORTEST_SECRET)}
        secrets[:] = sorted(found, key=len, reverse=True)

    def serving(
        self, spec: RunSpec, profile: Profile, bound: str | Model | None, region: str | None
    ) -> Model:
        model = bound or self.model
        own = None if isinstance(model, str) else model
        spec = replace(spec, model=self.name, base_url=self.base_url)
        profile = replace(
            profile, bound_model=bound if isinstance(bound, str) else None, region=region
        )
        router = Router(spec, self.catalog, own)
        return router.model(router.choices(profile)[0], region)

    async def aclose(self) -> None:
        """Close its connections."""
        await self.catalog.aclose()


class LivePlayer(Player):
    def __init__(self, case: Case, trace: Trace, scratch: Scratch, live: Live) -> None:
        super().__init__(case, trace, scratch)
        self.conversations: dict[str, list[Turn]] = {}
        self.unanswered: set[int] = set()
        """Threads whose latest request failed, which a recording could not replay."""
        self._live = live
        self._views: dict[int, View] = {}

    async def reply(self, request: Request, deltas: Deltas) -> AssistantMessage:
        thread = self.trace.threads[request.thread]
        self.unanswered.add(request.thread)
        route = self.routes.get(thread.agent, (None, None))
        model = self._live.serving(self.trace.spec, thread.profile, *route)
        reply = await model.reply(request, deltas)
        self.unanswered.discard(request.thread)
        sent = self.scratch.portable(self._views.setdefault(request.thread, View()).news(request))
        turns = self.conversations.setdefault(thread.place, [])
        turns.append(Turn(sent, said(reply, self.scratch)))
        return reply
