"""Which model serves each agent of a run."""

from dataclasses import dataclass

from .providers.catalog import Catalog
from .providers.model import Model
from .providers.table import provider_of
from .resources.profile import Profile
from .sessions.entries import RunSpec

OWN_MODEL = "host/model"


@dataclass(frozen=True, slots=True)
class Router:
    spec: RunSpec
    catalog: Catalog
    own_model: Model | None

    def choices(self, profile: Profile) -> tuple[str, ...]:
        """In order. A routed agent has no fallback, since its route may be for privacy."""
        if self.own_model:
            return (OWN_MODEL,)
        route = profile.route(self.spec.model) or ""
        routed = bool(profile.provider or profile.model)
        return (route,) if routed else tuple(dict.fromkeys((route, *self.spec.fallbacks)))

    def model(self, name: str) -> Model:
        """Raises `InputError` for one that can't be used."""
        if self.own_model:
            return self.own_model
        return self.catalog.model(
            name,
            base_url=self.base_url(name),
            idle_timeout=self.spec.options.idle_timeout,
            main=self._is_main(name),
        )

    def base_url(self, name: str) -> str | None:
        return self.spec.base_url if self._is_main(name) else None

    def _is_main(self, name: str) -> bool:
        """The run's address and key are for the run's provider alone."""
        return provider_of(name) == provider_of(self.spec.model)

    def check(self, profile: Profile) -> Model:
        """The agent's first choice. A fallback that can't be used fails now, not in an outage."""
        first, *_ = map(self.model, self.choices(profile))
        return first
