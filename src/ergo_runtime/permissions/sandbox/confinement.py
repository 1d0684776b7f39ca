"""One confined command, from the plan before it to the sweep after it."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from ...concurrency import in_thread
from ...errors import ToolError
from ...tools.context import ToolContext
from ...tools.watchdog import Watchdog
from . import program
from .launch import STARTED, launcher, true_status
from .plan import Planner
from .survey import Survey
from .sweep import Before, after_crash, sweep

MAX_GUARDS = 1000
_ASK = "To ask the user for a run outside it, call again with `unconfined: true`."
_ADVICE = (
    "This ran in a sandbox: no network, no writes outside the workspace or to .git and agent "
    "configuration, and no secret files or home folder."
)


@dataclass(slots=True)
class Confinement:
    argv: list[str]
    """Goes before the command."""
    env: dict[str, str]
    way_out: str
    """What the model can do if the sandbox is in the way."""
    note: str = ""
    """What the sweep took back."""

    @property
    def advice(self) -> str:
        return f"{_ADVICE} {self.way_out}"

    def status(self, status: int, errors: str) -> int:
        self.own_errors(status, errors)
        return true_status(status, errors)

    def own_errors(self, status: int, errors: str) -> str:
        """What came after the sandbox's start. Raises if it did not start."""
        if STARTED not in errors:
            raise _not_started(errors or f"it exited with {status}", self.way_out)
        return errors.partition(STARTED)[2].strip()


@dataclass(slots=True)
class _Run:
    # Commands take turns, or one could swap a path between another's plan and its start.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    planners: dict[tuple[str, ...], Planner] = field(default_factory=dict)


_runs: WeakKeyDictionary[AsyncExitStack, _Run] = WeakKeyDictionary()


@asynccontextmanager
async def confinement(
    context: ToolContext, *, merge_errors: bool = True
) -> AsyncIterator[Confinement]:
    workspace, found = context.workspace, program(context.env)
    way_out = "Nothing can run outside it." if workspace.inside_only else _ASK
    if found is None or workspace.holds(found):
        raise _not_started("its program is not installed outside the workspace", way_out)
    if context.cleanup not in _runs:
        _runs[context.cleanup] = _Run()
        context.cleanup.callback(_runs.pop, context.cleanup)
    run = _runs[context.cleanup]
    if context.agents not in run.planners:
        survey = Survey(context.is_hidden, context.is_locked, workspace.configuration)
        run.planners[context.agents] = Planner(workspace, context.env, survey)
    planner = run.planners[context.agents]

    async with run.turn:
        plan = await in_thread(planner.plan)
        if len(plan.locked) + len(plan.hidden) + len(plan.pinned()) > MAX_GUARDS:
            raise _not_started(f"the workspace has over {MAX_GUARDS:,} paths to protect", way_out)
        temporary = os.path.realpath(context.env.get("TMPDIR") or tempfile.gettempdir())
        if workspace.holds(temporary):  # the command could rewrite what we keep there
            temporary = os.path.realpath("/tmp")
        before = Before(workspace, plan.locked | plan.hidden, plan.links, plan.absent, temporary)
        with ExitStack() as stack:
            try:
                scratch = tempfile.mkdtemp(prefix="ergo-sandbox-", dir=temporary)
                stack.callback(shutil.rmtree, scratch, ignore_errors=True)
                if workspace.holds(scratch):
                    raise _not_started("the workspace holds the temporary folder", way_out)
                stack.callback(Watchdog(after_crash, scratch).dismiss)
                before.save(scratch)
                argv, env = launcher(found, plan, scratch, context.env, merge_errors=merge_errors)
                confined = Confinement(argv, env, way_out)
            except OSError as error:
                raise _not_started(f"{error.filename}: {error.strerror}", way_out) from None
            tidying = stack.pop_all()

        def finish() -> None:
            # If we are cancelled and exit before this is through, the watchdog does it again.
            with tidying:
                try:
                    confined.note = sweep(before, planner.survey)
                except OSError as error:
                    cause = f"The command left {error.filename}, which is protected"
                    raise ToolError(f"{cause}: {error.strerror}.", "Tell the user.") from None

        try:
            yield confined
        finally:
            await in_thread(finish)


def _not_started(cause: str, way_out: str) -> ToolError:
    return ToolError(f"The sandbox did not start, so nothing ran: {cause}.", way_out)
