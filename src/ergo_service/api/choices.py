"""What this server has installed, and what it lets a caller choose."""

from collections import Counter
from contextlib import suppress
from typing import get_args

from fastapi import APIRouter

from ergo_agent.pinned_root import PinnedRoot
from ergo_runtime.attachments import MAX_ATTACHMENT_BYTES
from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import InputError
from ergo_runtime.images import MAX_IMAGE_BYTES
from ergo_runtime.permissions.policy import ACTIONS, Mode, stricter
from ergo_runtime.providers.model import ThinkingLevel
from ergo_runtime.resources.root import Root

from ..records import Shown
from ..roster import package_of
from ..storage.attachments import MAX_RUN_BYTES
from .agents import offers_for
from .context import Reading
from .replies import Json, Page, returns

router = APIRouter(prefix="/v1", tags=["agents"])


class Choices(Shown, kw_only=True):
    default_agent: str | None
    model: str | None
    """The default. None if none is set up."""
    models: list[str]
    model_patterns: list[str]
    """A run may also name any model that fits one of these."""
    permission_mode: Mode
    """The default, and the loosest."""
    permission_modes: list[Mode]
    thinking_levels: tuple[ThinkingLevel, ...]
    max_attachment_bytes: int
    max_image_bytes: int
    max_run_attachment_bytes: int
    can_undo: bool


class PackageInfo(Shown, kw_only=True):
    name: str
    version: str | None
    commit: str | None
    source: str | None
    """For an admin, where it was installed from."""
    entry: str | None
    agents: int
    """Of its agents and graphs, how many a run could start."""
    skills: int
    templates: int


@router.get("/choices", **returns(Choices))
async def get_choices(call: Reading) -> Json:
    """What this caller may ask for in a run."""
    service, hosting, agent = call.service, call.service.hosting, None
    with suppress(InputError):  # a root with several agents may have no default
        agent = await in_thread(hosting.default_agent)
    allowed, mode = service.config.allow_models, hosting.policy.mode
    if call.caller.is_admin:
        providers = hosting.host.models.providers.items()
        known = (f"{name}/{key}" for name, entry in providers for key in entry.model_ids)
        allowed += tuple(
            name for name in known if hosting.may_choose(call.caller, name, call.local)
        )
    patterns = [name for name in allowed if set(name) & set("*?[")]
    return Json(
        Choices(
            default_agent=agent,
            model=hosting.model,
            models=[m for m in dict.fromkeys([*hosting.own_models, *allowed]) if m not in patterns],
            model_patterns=["*"] if call.caller.is_admin else patterns,
            permission_mode=mode,
            permission_modes=[other for other in ACTIONS if stricter(other, mode) == other],
            thinking_levels=get_args(ThinkingLevel),
            max_attachment_bytes=MAX_ATTACHMENT_BYTES,
            max_image_bytes=MAX_IMAGE_BYTES,
            max_run_attachment_bytes=MAX_RUN_BYTES,
            can_undo=not service.workspaces.isolates(call.caller.name),
        )
    )


@router.get("/packages", **returns(Page[PackageInfo]))
async def list_packages(call: Reading) -> Json:
    """The installed ones, by name. `GET /v1/agents?package=` lists the agents of one."""
    hosting = call.service.hosting
    counts = Counter(offer.info.package for offer in await offers_for(call))

    def describe(name: str, root: Root) -> PackageInfo:
        pin = root.pin if isinstance(root, PinnedRoot) else None
        return PackageInfo(
            name=name,
            version=pin.version if pin else None,
            commit=pin.commit if pin else None,
            source=(pin.source if pin else str(root.path)) if call.caller.is_admin else None,
            entry=root.entry,
            agents=counts[name],
            skills=len(root.skills.usable),
            templates=len(root.templates.usable),
        )

    roots = {package_of(root): root for root in reversed(hosting.host.installed) if root.trusted}
    return Json(Page(await in_thread(lambda: [describe(n, roots[n]) for n in sorted(roots)]), None))
