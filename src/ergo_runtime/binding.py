"""A host's own choice of prompt, model and region for each agent of a run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from .engine.routing import OWN_MODEL
from .errors import InputError
from .providers.catalog import Catalog
from .providers.model import Model
from .resources.profile import Profile
from .resources.team import Team
from .sessions.entries import RunSpec


@dataclass(frozen=True, slots=True, kw_only=True)
class Binding:
    """What is left out stays as the profile and the run have it."""

    instructions: str | None = None
    model: str | Model | None = None
    """PROVIDER/ID, or an object of your own. It outranks the run's, and has no fallback."""
    region: str | None = None
    """For a model on Bedrock or Vertex. The run doesn't start if it can't be served there."""


Resolve = Callable[[Profile, Any], Binding | None]
"""Given an agent and the run's `deps`."""


def bind(
    spec: RunSpec, resolve: Resolve, deps: Any, catalog: Catalog
) -> tuple[RunSpec, dict[str, Model]]:
    """The run as it is recorded, and the host's objects by the names that stand for them."""
    members, objects, names = list(spec.team.members), {}, []
    for place, member in enumerate(members[:-1] if spec.opening else members):
        profile = member.profile
        chosen = _binding(resolve, profile, deps)
        if isinstance(model := chosen.model, str):
            names.append(model := catalog.pinned(model))
        elif model is not None:
            objects[_name_at(place)], model = model, _name_at(place)
        instructions = profile.instructions if chosen.instructions is None else chosen.instructions
        region = profile.region if chosen.region is None else chosen.region
        profile = replace(profile, instructions=instructions, bound_model=model, region=region)
        digest = member.digest if instructions == member.profile.instructions else ""
        members[place] = replace(member, profile=profile, digest=digest)
    model = spec.model or members[-1].profile.bound_model or ""
    if spec.base_url and names and (not model or model.startswith(OWN_MODEL)):
        fix = "Give `model` as PROVIDER/ID too, or put the address in `models`."
        raise InputError("It is not clear which provider `base_url` is for.", fix)
    return replace(spec, team=replace(spec.team, members=members), model=model), objects


def objects_again(team: Team, resolve: Resolve, deps: Any) -> dict[str, Model]:
    """For a recorded team. The host is asked only for what the log could not hold."""
    objects = {}
    for place, member in enumerate(team.members):
        if member.profile.bound_model == _name_at(place):
            model = _binding(resolve, member.profile, deps).model
            if not isinstance(model, str | None):
                objects[_name_at(place)] = model
    return objects


def _name_at(place: int) -> str:
    return f"{OWN_MODEL}-{place}"


def _binding(resolve: Resolve, profile: Profile, deps: Any) -> Binding:
    chosen = resolve(profile, deps) or Binding()
    if not (
        isinstance(chosen, Binding)
        and isinstance(chosen.instructions, str | None)
        and isinstance(chosen.region, str | None)
        and (isinstance(chosen.model, str | None) or hasattr(chosen.model, "reply"))
    ):
        fix = "It is a plain function that gives a Binding, or None."
        raise InputError(f"For {profile.name}, `resolve` gave {chosen!r}.", fix)
    return chosen
