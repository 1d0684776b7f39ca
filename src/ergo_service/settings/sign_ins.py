"""OAuth sign-ins to MCP servers, each of which outlasts the request that began it."""

import asyncio
from importlib import import_module

from ergo_agent.host import Host
from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import ErgoError, InputError
from ergo_runtime.written_keys import secrets_among

from ..errors import NotFound
from ..service import Service
from .secrets import scrubbed
from .shown import Trial


class SignIns:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._latest: dict[str, tuple[asyncio.Task[None], asyncio.Future[Trial]]] = {}

    async def begin(self, host: Host, name: str) -> str:
        """Gives the page on which the user agrees."""
        name, config = await in_thread(lambda: host.mcp.usable(name))
        await in_thread(lambda: import_module("ergo_agent.mcp_setup.oauth_login"))
        from ergo_agent.mcp_setup.oauth_login import login

        await self.abandon(name)  # it may hold the redirect's port
        page: asyncio.Future[str] = asyncio.Future()
        outcome: asyncio.Future[Trial] = asyncio.Future()

        async def show(url: str) -> None:
            page.set_result(url)

        async def sign_in() -> None:
            found = Trial(False, "The sign-in was broken off. Try again.")
            try:
                scopes = await login(name, config, show)
                await self._service.reload()
                found = Trial(True, f"Signed in{', with ' if scopes else ''}{' '.join(scopes)}.")
            except ErgoError as error:
                secrets = secrets_among([config.url or ""])
                found = Trial(False, scrubbed(f"{error.cause} {error.fix}", secrets))
            finally:
                outcome.set_result(found)

        self._latest[name.lower()] = self._service.spawn(sign_in()), outcome
        await asyncio.wait((page, outcome), return_when=asyncio.FIRST_COMPLETED)
        if not page.done():
            raise InputError(outcome.result().message)
        if not page.result().startswith(("https://", "http://")):  # the server chose it
            await self.abandon(name)
            raise InputError("The server's sign-in page is not a web address.", "Check its URL.")
        return page.result()

    async def outcome(self, name: str, seconds: float) -> Trial:
        if name.lower() not in self._latest:
            raise NotFound("sign-in to", name)
        _, outcome = self._latest[name.lower()]
        await asyncio.wait([outcome], timeout=seconds)
        waiting = Trial(False, "It waits for the browser.", needs_sign_in=True)
        return outcome.result() if outcome.done() else waiting

    async def abandon(self, name: str) -> None:
        if latest := self._latest.pop(name.lower(), None):
            latest[0].cancel()
            await asyncio.wait([latest[0]])
