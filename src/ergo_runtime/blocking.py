"""Running async work from code that isn't async, also where a loop is running, as in a notebook."""

import asyncio
import contextvars
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """An interrupt cancels the work, and is raised once that has ended."""
    if asyncio._get_running_loop() is None:
        return asyncio.run(work)
    started: Future[asyncio.Task[Any]] = Future()
    ended: Future[T] = Future()

    async def main() -> T:
        started.set_result(task := asyncio.create_task(work))
        return await task

    def serve() -> None:
        try:
            ended.set_result(asyncio.run(main()))
        except BaseException as error:
            ended.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(serve,), daemon=True)
    thread.start()
    try:
        return ended.result()
    finally:
        if not ended.done():
            task = started.result()
            with suppress(RuntimeError):  # it has just ended
                task.get_loop().call_soon_threadsafe(task.cancel)
        thread.join()
