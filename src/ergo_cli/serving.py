"""The life of an `ergo serve` or `ergo worker` process, and what it tells its operator."""

import asyncio
import logging
import os
import resource
from contextlib import suppress
from dataclasses import replace

from ergo_agent.ending import Ending
from ergo_agent.listening import Listener
from ergo_service import allocator, sign_in, tokens
from ergo_service.config import Config
from ergo_service.logs import start_logging
from ergo_service.service import Service, open_service
from ergo_service.serving import serving

from .browser import open_browser
from .following import stop_on_signals
from .output import say

_CLOSING_SECONDS = 20
"""After the drain, for leases, connections and the last commit."""
_OPEN_FILES = 65_536

log = logging.getLogger("ergo.service")


def run_service(
    config: Config, host: str, port: int | None, *, serves: bool, opens: bool = False
) -> None:
    start_logging(config)
    allocator.use_one_heap()
    _allow_many_files()
    listener = None if port is None else Listener(host, port)
    if listener:
        config = replace(config, loopback=listener.is_loopback)
        for warning in listener.warnings(config.token):
            log.warning("%s", warning)
    asyncio.run(_run(config, listener, serves, opens))


async def _run(config: Config, listener: Listener | None, serves: bool, opens: bool) -> None:
    ending = Ending(config.drain_seconds + _CLOSING_SECONDS)
    stop_on_signals(ending.begin)
    works = not (serves and config.temporal)
    async with open_service(config, works=works, serves=serves) as service:
        os.chdir(service.hosting.host.project.folder)  # Python tools take relative paths from here
        _describe(service)
        service.spawn(allocator.keep_trimmed())
        async with serving(service, listener, ending):
            if serves and listener:
                await _let_in(service, listener, opens)
            if listener:
                log.info("Serving at %s%s", listener.url, "" if serves else " (health and metrics)")
            if not serves:
                log.info("Working for %s", config.temporal)
            await ending.wait()
            log.info("Draining. Another signal ends the process at once.")
    log.info("Stopped")


def _describe(service: Service) -> None:
    hosting = service.hosting
    for warning in hosting.host.warnings:
        log.warning("%s", warning)
    if hosting.model:
        log.info("%s", hosting.chosen or f"Using {hosting.model}.")
    else:
        log.warning("No model is set up. Choose one in the console's settings, or with -m.")


async def _let_in(service: Service, listener: Listener, opens: bool) -> None:
    """On stdout, so that neither the token nor the link is in the log."""
    if not service.config.token and (token := await tokens.first_token(service.database)):
        say(f"Token, shown only now (set ERGO_TOKEN to choose one): {token}")
    if opens:
        link = f"{listener.local_url}/#sign-in={await sign_in.issue_code(service.database)}"
        say(f"The console, signed in (this link works once): {link}")
        open_browser(link, service.config.env)


def _allow_many_files() -> None:
    """Each stream and each model request holds a socket, and the usual limit is 1,024 or 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS may have a lower limit than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
