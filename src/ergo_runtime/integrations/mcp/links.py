"""One server's connections: the latest, and those that are still closing."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .config import ServerConfig
from .failures import Failure

if TYPE_CHECKING:
    from .link import Link


@dataclass(frozen=True, slots=True)
class Setting:
    name: str
    config: ServerConfig
    workspace: str
    cwd: str
    env: Mapping[str, str]
    hide: Callable[[str], None]
    tools_changed: Callable[[], None]


class Links:
    def __init__(self) -> None:
        self.latest: Link | None = None
        self._all: set[Link] = set()

    @property
    def usable(self) -> "Link | None":
        return self.latest if self.latest and self.latest.usable else None

    async def open(self, setting: Setting) -> "Link":
        """A second try takes it for a server of an earlier kind, if it failed as one would."""
        try:
            return await self._open(setting, older=False)
        except Failure as first:
            if not (self.latest and self.latest.may_be_older):
                raise
            try:
                return await self._open(setting, older=True)
            except Failure as second:
                raise (second if setting.config.command else first) from None

    async def aclose(self) -> None:
        for link in self._all:
            link.close()
        if tasks := [link.task for link in self._all if not link.task.done()]:
            await asyncio.wait(tasks)

    async def _open(self, setting: Setting, *, older: bool) -> "Link":
        from .link import Link

        self.latest = link = Link(setting, older=older)
        self._all.add(link)
        link.task.add_done_callback(lambda _: self._all.discard(link))
        await link.ready()
        return link
