"""The parts of one process of the service, put together."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import ErgoError

from .config import Config
from .feeds import Feeds
from .hosting import Hosting
from .readiness import Readiness
from .retention import keep_tidy
from .storage.database import Database
from .storage.migrating import migrate
from .storage.store import SqlStore
from .watching import Watcher
from .work.queue import LocalQueue, Queue
from .work.worker import Worker
from .work.workspaces import Workspaces

if TYPE_CHECKING:
    from .work.temporal_link import Link


class Service:
    """`works` says that it advances runs itself."""

    def __init__(
        self, config: Config, database: Database, link: "Link | None", *, works: bool, serves: bool
    ) -> None:
        self.config, self.database, self.works, self.serves = config, database, works, serves
        self.store, self.workspaces = SqlStore(database), Workspaces(config, database)
        self.hosting = Hosting(config, self.store, self.workspaces)
        self.feeds, self.watcher = Feeds(database, self.store.holds), Watcher(database)
        self.worker = Worker(self.store, self._lend_hosting, self.workspaces, self.feeds.publish)
        self.queue: Queue = LocalQueue(
            database, self.worker, config.concurrency, config.drain_seconds
        )
        if link:
            from .work.temporal_queue import TemporalQueue

            worker = self.worker if works else None
            self.queue = TemporalQueue(link, config, database, worker, serves=serves)
        self.readiness, self.draining = Readiness(database, self.queue), False
        self.load_error: str | None = None
        """Why the last `reload` changed nothing."""
        self._reloading = asyncio.Lock()
        self._borrowers: set[asyncio.Task[Any]] = set()
        """Those that advance a run on `hosting`."""
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, chore: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """It is cancelled when the service closes."""
        self._tasks.add(task := asyncio.create_task(chore))
        task.add_done_callback(self._tasks.discard)
        return task

    async def reload(self) -> None:
        """New runs get the files as they are now. If those don't load, `load_error` says why."""
        async with self._reloading:
            try:
                fresh = await in_thread(lambda: Hosting(self.config, self.store, self.workspaces))
            except ErgoError as error:
                self.load_error = str(error)
                return
            self.spawn(_retire(self.hosting, self._borrowers))
            self.hosting, self._borrowers, self.load_error = fresh, set(), None

    def _lend_hosting(self) -> Hosting:
        if task := asyncio.current_task():
            self._borrowers.add(task)
            task.add_done_callback(self._borrowers.discard)
        return self.hosting

    async def drain(self) -> None:
        """Readiness goes false, waits and streams end, and runs stop at their next step."""
        if not self.draining:
            self.draining = True
            self.watcher.close()
            self.feeds.close()
            await self.queue.drain()

    async def aclose(self) -> None:
        await self.drain()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.hosting.runtime.aclose()


async def _retire(hosting: Hosting, borrowers: set[asyncio.Task[Any]]) -> None:
    try:
        if borrowers:
            await asyncio.wait(borrowers)
    finally:
        await hosting.runtime.aclose()


@asynccontextmanager
async def open_service(
    config: Config, *, works: bool = True, serves: bool = True
) -> AsyncIterator[Service]:
    """`serves` says that it takes requests, and `works` that it advances runs."""
    config.data.mkdir(0o700, parents=True, exist_ok=True)
    database = Database(config.database or config.data / "ergo.db")
    try:
        await migrate(database)
        link = None
        if config.temporal:
            from .work.temporal_link import connect

            link = await connect(config)
        service = Service(config, database, link, works=works, serves=serves)
        try:
            service.spawn(service.queue.serve())
            service.spawn(service.feeds.serve())
            service.spawn(service.watcher.serve())
            service.spawn(service.worker.obey_orders())
            if config.keep_days:
                service.spawn(keep_tidy(database, config, config.keep_days))
            for hook in config.webhooks:
                from .webhooks.courier import Courier

                service.spawn(Courier(database, hook, config.webhook_attempts).serve())
            yield service
        finally:
            await service.aclose()
    finally:
        await database.aclose()
