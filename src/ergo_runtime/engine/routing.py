"""Which model serves each agent of a run."""

from collections.abc import Mapping

from msgspec import Struct, field

from ..errors import InputError
from ..providers.catalog import Catalog
from ..providers.model import Model
from ..providers.table import provider_of
from ..resources.profile import Profile
from ..sessions.entries import RunSpec

OWN_MODEL = "host/model"
"""Stands in the log for an object of the host's. One for a single agent has a suffix."""


class Router(Struct, frozen=True):
    spec: RunSpec
    catalog: Catalog
    own_model: Model | None
    bound: Mapping[str, Model] = field(default_factory=dict)

    def choices(self, profile: Profile) -> tuple[str, ...]:
        """In order. A routed agent has no fallback, since its route may be for privacy."""
        if profile.bound_model is not None:
            return (profile.bound_model,)
        if self.own_model:
            return (OWN_MODEL,)
        route = profile.route(self.spec.model) or ""
        routed = profile.provider or profile.model or profile.region is not None
        return (route,) if routed else tuple(dict.fromkeys((route, *self.spec.fallbacks)))

    def own(self, name: str) -> Model | None:
        return self.own_model if name == OWN_MODEL else self.bound.get(name)

    def model(self, name: str, region: str | None = None) -> Model:
        """Raises `InputError` for one that can't be used."""
        if own := self.own(name):
            if region is not None:
                fix = "Have the object go there itself, and give no region."
                raise InputError(f"Ergo can't keep a model object in the region '{region}'.", fix)
            return own
        if name.startswith(OWN_MODEL) and "host" not in self.catalog.providers:
            fix = "Go on from Python, with the `model` or `resolve` that it was started with."
            raise InputError("The run used a model object, which a log can't hold.", fix)
        return self.catalog.in_region(region).model(
            name,
            base_url=self.base_url(name),
            idle_timeout=self.spec.options.idle_timeout,
            main=self._is_main(name),
        )

    def base_url(self, name: str) -> str | None:
        return self.spec.base_url if self._is_main(name) else None

    def _is_main(self, name: str) -> bool:
        """The run's address and key are for the run's provider alone."""
        return name == self.spec.model or provider_of(name) == provider_of(self.spec.model)

    def check(self, profile: Profile) -> Model | None:
        """The agent's first choice. A fallback that can't be used fails now, not in an outage."""
        if profile.external:
            from ..integrations.acp.config import check_mode

            check_mode(profile, self.spec)
            return None
        first, *_ = [self.model(name, profile.region) for name in self.choices(profile)]
        return first
