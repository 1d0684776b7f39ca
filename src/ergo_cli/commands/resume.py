"""`ergo resume`, and going on with a recorded run for the commands that answer one."""

import asyncio
import os
from collections.abc import Callable
from typing import Annotated, BinaryIO

import typer

from ergo_agent.history import recorded_spec
from ergo_runtime.budget import Budget
from ergo_runtime.engine.tree import Approver
from ergo_runtime.errors import InputError
from ergo_runtime.events import Decision
from ergo_runtime.run import Run
from ergo_runtime.runtime import Runtime

from ..following import follow, reserved_stdout
from ..launching import relaunch, saved_sessions
from . import options, values
from .sessions_options import session_id


def resume_command(
    session: Annotated[
        str | None,
        typer.Argument(
            metavar="[SESSION]",
            help="By default, this folder's latest.",
            autocompletion=values.sessions,
        ),
    ] = None,
    max_turns: options.TurnsOption = None,
    max_tokens: options.TokensOption = None,
    max_cost: options.CostOption = None,
    max_seconds: options.SecondsOption = None,
    trust: options.TrustOption = False,
    as_json: options.EventsOption = False,
) -> None:
    """Go on with a run that stopped or crashed, from where each agent had got to.

    A new budget is for the whole run: what it has used so far still counts.

    Example: `ergo resume --max-turns 200`
    """
    budget = Budget(turns=max_turns, tokens=max_tokens, cost=max_cost, seconds=max_seconds)
    go_on(session_id(session), {}, trust, as_json, budget)


def go_on(
    session: str,
    decisions: dict[str, Decision],
    trust: bool,
    as_json: bool,
    budget: Budget | None = None,
) -> None:
    def begin(runtime: Runtime, approver: Approver | None) -> Run:
        return runtime.resume(session, decisions, budget=budget, approver=approver)

    follow_recorded(session, begin, trust, as_json, resumed=True)


def follow_recorded(
    session: str,
    begin: Callable[[Runtime, Approver | None], Run],
    trust: bool,
    as_json: bool,
    *,
    resumed: bool,
) -> None:
    async def main(stdout: BinaryIO) -> int:
        spec = await recorded_spec(saved_sessions(), session)
        try:
            runtime = await relaunch(session, trust=trust)
        except InputError:
            if os.path.isdir(spec.cwd):
                raise
            fix = "Move it back to go on. `ergo deny` ends a run that waits."
            raise InputError("The run's working folder is not there.", fix, path=spec.cwd) from None
        return await follow(
            runtime,
            lambda approver: begin(runtime, approver),
            stdout,
            typed=resumed and spec.output_schema is not None,
            as_json=as_json,
            approve_flags=" --trust" if trust else "",
        )

    with reserved_stdout() as stdout:
        raise typer.Exit(asyncio.run(main(stdout)))
