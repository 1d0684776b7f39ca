"""The one thread that writes. It commits all that is waiting as one group."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import SQLAlchemyError

from .. import metrics
from . import faults
from .engines import IDLE_SECONDS

_MOST_WRITES, _MOST_BYTES = 500, 4 * 2**20
_RACES = 3

log = logging.getLogger("ergo.database")


@dataclass(slots=True, eq=False)
class Write:
    handler: Callable[[Connection, list[Any]], Any]
    item: Any
    size: int
    patient: bool
    deadline: float
    done: asyncio.Future[Any]
    timer: asyncio.TimerHandle = field(init=False)
    abandoned: bool = False
    """Its sender has been told that it failed, so it is not begun any more."""
    outcome: Any = None


class Writer:
    def __init__(self, engine: Engine, settled: Callable[[list[Write], set[str]], None]) -> None:
        """`settled` is called on the writes' own event loop, with the sessions they touched."""
        self._engine, self._settled = engine, settled
        self.queue: SimpleQueue[Write | None] = SimpleQueue()
        self._connection: Connection | None = None
        self._trouble, self._closing = "", False
        self.thread = Thread(target=self._serve, name="ergo-writer", daemon=True)
        self.thread.start()

    def _serve(self) -> None:
        waiting: list[Write] = []
        while waiting or not self._closing:
            self._gather(waiting)
            if not waiting:
                self._disconnect()  # before the server does
            # No name here outlives the round, or it would keep a large write in memory.
            waiting = [write for group in _grouped(waiting) for write in self._settle(group)]
            if waiting:
                time.sleep(0.1)
        self._disconnect()

    def _gather(self, waiting: list[Write]) -> None:
        """Adds all that is queued. With nothing to do, it waits a while."""
        with suppress(Empty):
            while True:
                if write := self.queue.get(not (waiting or self._closing), IDLE_SECONDS - 1):
                    waiting.append(write)
                else:
                    self._closing = True

    def _settle(self, group: list[Write], races: int = 0) -> list[Write]:
        """Gives those that are to be tried again."""
        if not (group := [write for write in group if not write.abandoned]):
            return []
        try:
            db = self._connection = self._connection or self._engine.connect()
        except Exception as error:
            return self._put_off(group, error, unsure=False)
        touched = db.info["touched"] = set[str]()
        committing, began = False, time.perf_counter()
        try:
            db.begin()
            _apply(db, group)
            committing = True
            db.commit()
        except Exception as error:
            try:
                db.rollback()
            except SQLAlchemyError:  # which must not hide the first error
                self._disconnect()
            kind = faults.kind_of(error, self._engine.name)
            unsure = committing and kind != "race"
            if kind == "outage" or (unsure and kind == "full"):
                return self._put_off(group, error, unsure=unsure)
            if committing:
                self._disconnect()
            if (half := len(group) // 2) and not unsure:  # find the one at fault
                return self._settle(group[:half]) + self._settle(group[half:])
            if kind == "race" and races < _RACES:
                return self._settle(group, races + 1)
            if kind == "full":
                return self._put_off(group, error, unsure=False)
            touched.clear()
            for write in group:
                write.outcome = faults.refusal(error)
        else:
            metrics.commit_size.observe(len(group))
            metrics.commit_seconds.observe(time.perf_counter() - began)
            if self._trouble:
                log.info("the database takes writes again")
                self._trouble = ""
        self._report(group, touched)
        return []

    def _put_off(self, group: list[Write], error: Exception, *, unsure: bool) -> list[Write]:
        """`unsure` says that they may have committed."""
        self._disconnect()
        if (cause := faults.cause_of(error)) != self._trouble:
            log.warning("can't write to the database: %s", cause)
            self._trouble = cause
        again, failed, now = list[Write](), list[Write](), time.monotonic()
        for write in group:
            write.outcome = faults.unavailable()
            may_repeat = write.deadline > now and (write.patient or not unsure)
            (again if may_repeat else failed).append(write)
        self._report(failed, set())
        return again

    def _report(self, group: list[Write], touched: set[str]) -> None:
        for loop in {write.done.get_loop() for write in group}:
            own = [write for write in group if write.done.get_loop() is loop]
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._settled, own, touched)

    def _disconnect(self) -> None:
        if self._connection:
            with suppress(SQLAlchemyError):
                self._connection.close()
        self._connection = None


def _grouped(writes: list[Write]) -> list[list[Write]]:
    """A large write goes alone, so that no transaction holds its locks for long."""
    groups: list[list[Write]] = []
    size = 0
    for write in writes:
        size += write.size
        if not groups or size > _MOST_BYTES or len(groups[-1]) == _MOST_WRITES:
            groups.append([])
            size = write.size
        groups[-1].append(write)
    return groups


def _apply(db: Connection, group: list[Write]) -> None:
    alike: dict[Any, list[Write]] = {}
    for write in group:
        alike.setdefault(write.handler, []).append(write)
    for handler, writes in alike.items():
        outcomes = handler(db, [write.item for write in writes])
        for write, outcome in zip(writes, outcomes, strict=True):
            write.outcome = outcome
