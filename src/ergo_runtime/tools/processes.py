"""Running a child process so that it can always be cancelled and never outlives its run."""

import asyncio
import os
import subprocess
import threading
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from weakref import WeakKeyDictionary

from ..concurrency import in_thread
from ..permissions.rules import relative_to
from .process_tree import MARK_VARIABLE, Origin, end_orphans, end_trees, has_survivors
from .watchdog import Watchdog

# How long output may still come after the exit, from a child that shares the pipe.
_LINGER = 0.1
_MAX_PIPE_BYTES = 1 << 20
_USUAL_PIPE_BYTES = 1 << 16  # a larger buffer is mapped and unmapped for each read
_MAX_ERROR_BYTES = 2000

_background: WeakKeyDictionary[AsyncExitStack, list["Child"]] = WeakKeyDictionary()


def find_program(name: str, env: Mapping[str, str], *, outside: str = "") -> str | None:
    """Never one from a relative entry of PATH, nor one that the folder `outside` supplies."""
    found = filter(os.path.isabs, programs_called(name, env))
    return next((path for path in found if not (outside and is_from(outside, path))), None)


def programs_called(name: str, env: Mapping[str, str], cwd: str = "") -> Iterator[str]:
    """In the order in which a shell in that folder would take them."""
    for folder in env.get("PATH", os.defpath).split(os.pathsep):
        if os.access(path := os.path.join(cwd, folder, name), os.X_OK) and os.path.isfile(path):
            yield path


def is_from(workspace: str, program: str) -> bool:
    """Whether the program, or a link to it, lies there. The system's own never count."""
    folder = os.path.dirname(program)
    if folder in os.defpath.split(os.pathsep) and not os.path.islink(program):
        return False
    places = map(os.path.realpath, (folder, program))
    return any(relative_to(place, workspace) is not None for place in places)


class Child:
    """A process in a session of its own, with no terminal. Get one from `running`."""

    def __init__(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        feed: bytes | int,
        merge: bool,
        watched: bool,
        is_sandbox: bool,
    ) -> None:
        self.status: int | None = None
        """The exit code, or minus the signal that ended it."""
        self._errors = self._last_errors = b""
        self._loop = asyncio.get_running_loop()
        self._stirred = asyncio.Event()
        self._lingered = self._listening = False
        self._unread = b""
        mark = os.urandom(8).hex()
        self._watchdog = Watchdog(end_orphans, mark) if watched else None
        with ExitStack() as stack, ExitStack() as on_failure:
            if self._watchdog:
                on_failure.callback(self._watchdog.dismiss)
            source = subprocess.DEVNULL
            if isinstance(feed, int):
                source = feed
            elif feed:
                from tempfile import TemporaryFile

                file = stack.enter_context(TemporaryFile())
                file.write(feed)
                file.seek(0)
                source = file.fileno()
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**env, MARK_VARIABLE: mark},
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge else subprocess.PIPE,
                start_new_session=True,
            )
            on_failure.pop_all()
        if self._watchdog:
            self._watchdog.note(str(self._process.pid))
        self.origin = Origin(self._process, mark, is_sandbox)
        pipes = filter(None, (self._process.stdout, self._process.stderr))
        self._pipes = {pipe.fileno(): pipe for pipe in pipes}
        self._output, *self._error_pipes = self._pipes
        for descriptor in self._pipes:
            os.set_blocking(descriptor, False)
        for descriptor in self._error_pipes:
            self._loop.add_reader(descriptor, self._collect_errors, descriptor)
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def errors(self) -> str:
        """The start of what it wrote to standard error."""
        for descriptor in self._error_pipes:
            self._collect_errors(descriptor)
        return self._errors.decode(errors="replace").strip()

    @property
    def last_errors(self) -> str:
        """The last lines of that. None is cut, which could hide a secret from its filter."""
        if not self.errors or len(self._last_errors) < _MAX_ERROR_BYTES:
            return self.errors
        return self._last_errors.partition(b"\n")[2].decode(errors="replace").strip()

    async def chunks(self) -> AsyncIterator[bytes]:
        """Its output, until it has exited."""
        while not self._lingered and (self.status is None or self._output in self._pipes):
            if not self._listening and self._output in self._pipes:
                self._listening = True
                self._loop.add_reader(self._output, self._read_ahead)
            await self._stirred.wait()
            self._stirred.clear()
            if chunk := self._unread:
                self._unread = b""
                yield chunk
        chunk, self._unread = self._unread + self._take(self._output), b""
        if chunk:
            yield chunk

    async def records(self, end: bytes) -> AsyncIterator[list[bytes]]:
        """Its output split at `end`, in the groups in which it comes."""
        rest = b""
        async for chunk in self.chunks():
            *whole, rest = (rest + chunk).split(end)
            yield whole

    def _read_ahead(self) -> None:
        """By one chunk at most. Listening anew for each would cost more than reading it."""
        if self._unread:
            self._listening = False
            self._loop.remove_reader(self._output)
        else:
            self._unread = self._take(self._output, _USUAL_PIPE_BYTES)
            self._stirred.set()

    def _take(self, descriptor: int, most: int = _MAX_PIPE_BYTES) -> bytes:
        """By default, all that the pipe holds now."""
        if descriptor in self._pipes:
            with suppress(BlockingIOError):
                if chunk := os.read(descriptor, most):
                    return chunk
                self._close(descriptor)
        return b""

    def _collect_errors(self, descriptor: int) -> None:
        chunk = self._take(descriptor)
        self._errors = (self._errors + chunk)[:_MAX_ERROR_BYTES]
        self._last_errors = (self._last_errors + chunk)[-_MAX_ERROR_BYTES:]

    def _close(self, descriptor: int) -> None:
        self._loop.remove_reader(descriptor)
        self._pipes.pop(descriptor).close()

    def _watch(self) -> None:
        waitid = getattr(os, "waitid", None)  # macOS lacks it before Python 3.13
        try:
            # Left unreaped, the process keeps its number, and its session's, from being reused.
            info = waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT) if waitid else None
        except ChildProcessError:
            info = None
        if info is None:
            status = self._process.wait()
            if self._watchdog:
                self._watchdog.note(f"{self._process.pid} {status}")
        else:
            status = info.si_status if info.si_code == os.CLD_EXITED else -info.si_status
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._exited, status)

    def _exited(self, status: int) -> None:
        self.status = status
        self._stirred.set()
        self._loop.call_later(_LINGER, self._stop_lingering)

    def _stop_lingering(self) -> None:
        self._lingered = True
        self._stirred.set()

    def discard_output(self) -> None:
        if self._output in self._pipes:
            self._loop.add_reader(self._output, self._take, self._output)

    def release(self) -> None:
        if self._watchdog:
            self._watchdog.dismiss()
        for descriptor in list(self._pipes):
            self._close(descriptor)
        if self._process.poll() is None:  # killed, and not yet gone
            threading.Thread(target=self._process.wait, daemon=True).start()


@asynccontextmanager
async def running(
    argv: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    *,
    feed: bytes | int = b"",
    merge_errors: bool = False,
    outlive_until: AsyncExitStack | None = None,
    is_sandbox: bool = False,
) -> AsyncIterator[Child]:
    """Start a process. If the block is left before it has exited, its whole tree is ended.

    Args:
        feed: Its standard input, or a descriptor for that.
        outlive_until: For a program that may leave children behind. They end when this unwinds,
            or when this process is killed.
        is_sandbox: For a program that confines others. They all end with the block.
    """
    watched = is_sandbox or outlive_until is not None
    child = Child(argv, cwd, env, feed, merge_errors, watched, is_sandbox)
    try:
        yield child
        stays = watched and child.status is not None
        stays = stays and await in_thread(lambda: has_survivors(child.origin))
    except BaseException:
        await _end([child])
        raise
    if stays and outlive_until is not None and not is_sandbox:
        child.discard_output()
        _keep(child, outlive_until)
    elif stays or child.status is None:
        await _end([child])
    else:
        child.release()


def _keep(child: Child, cleanup: AsyncExitStack) -> None:
    """One callback for all of a run's commands, so that they share one grace period."""
    if cleanup not in _background:
        _background[cleanup] = []
        cleanup.push_async_callback(lambda: _end(_background.pop(cleanup)))
    _background[cleanup].append(child)


async def _end(children: Sequence[Child]) -> None:
    for child in children:
        child.discard_output()
    try:
        await in_thread(lambda: end_trees([child.origin for child in children]))
    finally:
        for child in children:
            child.release()
