"""One configured server: its tools as last listed, and a connection that is remade when needed."""

import asyncio
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import Context
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from ...concurrency import in_thread
from ...errors import ToolError
from ...text import REDACTED, excerpt, well_formed
from ...tools.context import ToolContext
from ...tools.environment import child_environment
from .answers import Answers, ended
from .config import ServerConfig
from .content import Json, listed
from .exchange import Exchange
from .failures import Failure, SessionLost
from .identity import fingerprint, short_secrets
from .links import Links, Setting
from .listings import ResourceInfo, ServerStatus
from .rounds import to_completion
from .tools import ServerTool, tools_of

if TYPE_CHECKING:
    from .link import Link
    from .servers import Servers

MAX_PAGES, MAX_ITEMS = 1000, 20_000
_FRESH_SECONDS = 300
"""Not every server tells of changes."""
_FIRST_REST, _LONGEST_REST = 30, 900


class Server:
    """Whatever fails raises `ToolError`, with no secret in it."""

    def __init__(self, name: str, config: ServerConfig, hub: "Servers") -> None:
        self.name, self.config, self._hub = name, config, hub
        self._short_secrets = short_secrets(config)
        self._cwd = os.path.join(hub.workspace, config.cwd) if config.cwd else hub.workspace
        if config.roots is None and any(map(self._is_folder, config.args)):
            # Servers take roots in place of their arguments, which the user wrote as a limit.
            self.config = replace(config, roots=())
        self.tools: Mapping[str, ServerTool] | None = None
        self.notes: list[str] = []
        self.error = ""
        self._links = Links()
        self._preparing: asyncio.Task[None] | None = None
        self._changed = self._closed = False
        self._tried_at, self._rest = 0.0, 0.0
        self._listings: object = None

    @cached_property
    def fingerprint(self) -> bytes:
        return fingerprint(self.config, self._cwd)

    @property
    def status(self) -> ServerStatus:
        name, transport, link = self.name, self.config.transport, self._links.usable
        if link and self.tools is not None:
            return ServerStatus(name, transport, "connected", "", link.protocol, len(self.tools))
        if self._is_preparing:
            return ServerStatus(name, transport, "connecting")
        return ServerStatus(name, transport, "failed" if self.error else "idle", self.error)

    async def update(self, *, starting: bool, insist: bool) -> None:
        """Bring `tools` or `error` up to date. One that is down is left alone for a while."""
        age, alive = time.monotonic() - self._tried_at, self._links.usable
        if self.error:
            due = starting and (insist or age > self._rest)
        else:
            due = self.tools is None or (starting and (not alive or age > _FRESH_SECONDS))
        if due or self._is_preparing:
            await self._prepared()
        if self._changed and self._links.usable:
            await self._prepared()

    async def converse(
        self,
        method: str,
        params: Json,
        context: ToolContext | None = None,
        tool: ServerTool | None = None,
    ) -> tuple[Json, list[str]]:
        """The result, once the server has all the input that it wants, and remarks on that."""
        answers = Answers(self.name, self.config, self.scrub, context, self._hub.workspace)
        schema = tool.signature.schema if tool and method == "tools/call" else None

        async def send(more: Json) -> Json:
            exchange = Exchange(self.config.timeout, answers, context)
            try:
                return await self._request(method, params | more, exchange, schema)
            except ToolError as error:
                raise ToolError(str(error), " ".join(dict.fromkeys(answers.remarks))) from None
            finally:
                if exchange.fault:
                    raise exchange.fault

        result = await to_completion(send, answers, context, tool.origin if tool else None)
        return result, list(dict.fromkeys(answers.remarks))

    async def items(self, feature: str, method: str, key: str) -> list[Json]:
        """All the pages of a list."""
        if feature not in (await self._connected()).features:
            return []
        return await self._pages(method, key, None)

    async def resources(self) -> list[ResourceInfo]:
        found = await self.items("resources", "resources/list", "resources")
        with suppress(ToolError):  # many servers have resources, and not this method
            found += await self.items("resources", "resources/templates/list", "resourceTemplates")
        return [
            ResourceInfo(
                self.name,
                self.text(each, "uri") or self.text(each, "uriTemplate"),
                self.text(each, "name"),
                self.text(each, "description"),
                self.text(each, "mimeType"),
                "uriTemplate" in each,
            )
            for each in found
        ]

    def scrub(self, text: str) -> str:
        for secret in self._hub.secrets:
            text = text.replace(secret, REDACTED)
        return well_formed(self._short_secrets.sub(REDACTED, text) if self._short_secrets else text)

    def text(self, item: Json, key: str) -> str:
        return self.scrub(str(item.get(key) or ""))

    async def aclose(self) -> None:
        self._closed = True
        if self._preparing and not self._preparing.done():
            await ended([self._preparing])
        await self._links.aclose()

    @property
    def _is_preparing(self) -> bool:
        return bool(self._preparing and not self._preparing.done())

    def _is_folder(self, argument: str) -> bool:
        given = os.path.expanduser(argument.rpartition("=")[2])
        return bool(given) and os.path.isdir(os.path.join(self._cwd, given))

    def _fault(self, words: object) -> ToolError:
        return ToolError(
            f"The MCP server '{self.name}' failed. {excerpt(self.scrub(str(words)), 4000)}"
        )

    async def _request(
        self, method: str, params: Json, exchange: Exchange, schema: Json | None = None
    ) -> Json:
        link = self._links.usable or await self._connected()
        try:
            try:
                return await link.request(method, params, exchange, schema)
            except SessionLost:
                return await (await self._connected()).request(method, params, exchange, schema)
        except Failure as error:
            raise self._fault(error) from None

    async def _pages(self, method: str, key: str, link: "Link | None") -> list[Json]:
        request, params = link.request if link else self._request, Json()
        items: list[Json] = []
        for _ in range(MAX_PAGES):
            page = await request(method, params, Exchange(self.config.timeout))
            batch, cursor = listed(page.get(key)), page.get("nextCursor")
            if params and batch and batch == items[: len(batch)]:  # by "" it meant the end
                return items
            items += batch
            if len(items) > MAX_ITEMS:
                break
            if cursor is None or cursor == params.get("cursor"):
                return items
            params = {"cursor": cursor}
        raise self._fault(f"Its {key} go on past {MAX_PAGES:,} pages or {MAX_ITEMS:,} items.")

    async def _connected(self) -> "Link":
        if not self._links.usable:
            await self._prepared()
        if not (link := self._links.usable):
            raise ToolError(self.error or str(self._fault("It was disconnected.")))
        return link

    async def _prepared(self) -> None:
        """All who wait share one attempt, which goes on if one of them is cancelled."""
        if self._closed:
            self.error = f"The MCP server '{self.name}' has been removed."
            return
        if not self._preparing or self._preparing.done():
            self._preparing = asyncio.create_task(self._prepare(), context=Context())
        await asyncio.wait([self._preparing])

    async def _prepare(self) -> None:
        seconds = self.config.startup_timeout
        try:
            await in_thread(lambda: import_module(".link", __package__))  # it takes half a second
            async with asyncio.timeout(seconds):
                await self._list_tools()
            self.error, self._rest = "", 0
        except Exception as error:
            words: object = error
            link = self._links.latest
            if isinstance(error, ImportError):
                words = f"A library is missing ({error.name}). Install the package 'mcp'."
            elif isinstance(error, TimeoutError) and link:
                words = f"It was not ready in {seconds:g} seconds.{link.clues()}"
            self.error = str(error if isinstance(error, ToolError) else self._fault(words))
            self._rest = min(self._rest * 2 or _FIRST_REST, _LONGEST_REST)
            if self._links.usable and self.tools is not None:
                self.error = ""  # only a second listing failed, and calls may be under way
            elif link:
                link.close()
        self._tried_at = time.monotonic()

    async def _list_tools(self) -> None:
        try:
            link, found = await self._listed_tools()
        except SessionLost:
            link, found = await self._listed_tools()
        if self._listings == (listings := (found, link.features, link.protocol)):
            return
        kept, self.notes, self._listings = [], [], listings
        for each in found:
            name = each.get("name")
            nameless = None if name and isinstance(name, str) else "it has no name"
            if fault := nameless or link.header_fault(each.get("inputSchema", {})):
                what = f"The tool '{excerpt(str(name), 100)}' of the MCP server '{self.name}'"
                self.notes.append(f"{what} is left out: {excerpt(fault, 300)}.")
            else:
                kept.append(each)
        self.tools = tools_of(self, kept, resources="resources" in link.features)
        self._hub.version += 1

    async def _listed_tools(self) -> tuple["Link", list[Json]]:
        link = self._links.usable or await self._connect()
        self._changed, offers = False, "tools" in link.features
        return link, await self._pages("tools/list", "tools", link) if offers else []

    async def _connect(self) -> "Link":
        hub, config = self._hub, self.config
        env = child_environment(hub.env, ()) | dict(config.env)
        return await self._links.open(
            Setting(self.name, config, hub.workspace, self._cwd, env, hub.hide, self._tools_changed)
        )

    def _tools_changed(self) -> None:
        self._changed = True
        self._hub.version += 1
