"""Following a run from the command line: the view, the approver, signals and the exit code."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Protocol

from ergo_agent.views import wording
from ergo_agent.views.steps import Steps
from ergo_runtime.engine.tree import Approver
from ergo_runtime.events import Approval, Decision, Event, Result
from ergo_runtime.run import Run
from ergo_runtime.runtime import Runtime
from ergo_runtime.status import EXIT_CODES

from .output import note
from .views.plain import JsonView, PlainView

_PATIENCE = 1.0
"""Seconds after which a second signal stops waiting for the run to end."""


class View(Protocol):
    def show(self, event: Event) -> None: ...

    async def ask(self, approval: Approval) -> Decision | None: ...

    def close(self) -> None: ...


@contextmanager
def reserved_stdout() -> Iterator[BinaryIO]:
    """The real stdout. Meanwhile, what a tool or its children print goes to stderr."""
    sys.stdout.flush()
    stdout = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        yield stdout
    finally:
        sys.stdout.flush()
        os.dup2(stdout.fileno(), 1)
        with suppress(BrokenPipeError):
            stdout.close()


def until_later(ask: Approver) -> Approver:
    """For one run. Once a request is left for later, so are the others."""
    later = False

    async def approver(approval: Approval) -> Decision | None:
        nonlocal later
        await asyncio.sleep(0)  # let the view catch up with the events before the question
        decision = None if later else await ask(approval)
        later = decision is None
        return decision

    return approver


async def follow(
    runtime: Runtime,
    begin: Callable[[Approver | None], Run],
    stdout: BinaryIO,
    *,
    as_json: bool,
    typed: bool = False,
    approve_flags: str = "",
) -> int:
    """Show the run until it ends or pauses, and give the exit code."""
    async with runtime:
        ask = until_later(lambda approval: view.ask(approval))
        run = begin(ask if os.isatty(0) and os.isatty(2) else None)
        stop_on_signals(run.cancel)
        view, steps = _view(stdout, as_json, typed), Steps()
        try:
            async for event in run:
                view.show(event if as_json else steps.named(event))
        finally:
            view.close()
        result = await run
    _explain_end(result, approve_flags)
    return result.exit_code


def stop_on_signals(stop: Callable[[], None]) -> None:
    """Not through the event loop, which a careless async tool may be blocking."""
    loop, times = asyncio.get_running_loop(), []

    def handle(*_: object) -> None:
        times.append(time.monotonic())
        if times[-1] - times[0] > _PATIENCE:
            os.write(2, b"\x1b[?25h\n" if os.isatty(2) else b"")  # show the cursor again
            os._exit(EXIT_CODES["cancelled"])
        if not loop.is_closed():
            stop()
            loop.call_soon_threadsafe(lambda: None)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, handle)


def _view(stdout: BinaryIO, as_json: bool, typed: bool) -> View:
    if as_json:
        return JsonView(stdout)
    if not os.isatty(2) or os.environ.get("TERM") == "dumb":
        return PlainView(stdout, typed=typed)
    from .views.live import LiveView

    return LiveView(sys.stderr, None if stdout.isatty() and not typed else stdout, typed=typed)


def _show_requests(result: Result, approve_flags: str) -> None:
    from ergo_agent.views.literal import as_text
    from ergo_agent.views.requests import proposal_rows, request_rows

    for approval in result.approvals:
        note(as_text(request_rows(approval, "Paused. "), 2))
        target = approval.id + approve_flags
        yes = f"answer {target} ..." if approval.question else f"approve {target}"
        always = ' Add --always to approve for "always".' if approval.rules else ""
        note(f"Go on with `ergo {yes}` or `ergo deny {target}`.{always}")
    for proposal in result.proposals:
        note(as_text(proposal_rows(proposal), 2))
        note(f"Carry it out with `ergo apply {proposal.id}{approve_flags}`.")


def _explain_end(result: Result, approve_flags: str) -> None:
    if result.approvals or result.proposals:
        _show_requests(result, approve_flags)
    if result.error:
        note(f"{'error' if result.status == 'failed' else result.status}: {result.error}")
    if result.retry_at:  # a new prompt would end the delegates that are under way
        note(f"Then go on with `ergo resume {result.session_id}{approve_flags}`.")
    elif result.error_code == "budget":
        larger = f"a larger --max-{result.limit}"
        note(f"Go on with `ergo resume {result.session_id}{approve_flags}` and {larger}.")
    elif result.status == "stopped":
        note(f"Go on with `ergo run --session {result.session_id} PROMPT`.")
    for text in result.unread:
        note(f"Not read yet, and kept for when the session goes on: {wording.one_line(text)}")
