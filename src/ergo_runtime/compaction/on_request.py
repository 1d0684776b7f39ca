"""What a front end can ask for between runs."""

from typing import TYPE_CHECKING

from .. import events
from ..budget import Budget, Meter
from ..engine.agent import Agent
from ..engine.tree import Paused
from ..errors import InputError
from ..messages import AssistantMessage, Message, Text, UserMessage
from ..sessions import entries
from .past import NOT_ORDERS, quoted, read_past
from .room import Layout, rewrite
from .summary import summarise, summary_tokens
from .window import window_of

if TYPE_CHECKING:
    from ..runtime import Runtime

_ASSUMED_WINDOW = 128_000


async def compact(
    runtime: "Runtime",
    session_id: str,
    instructions: str = "",
    *,
    model: str | None = None,
    budget: Budget | None = None,
) -> events.Compacted:
    """Summarise an idle session now. If that fails, with `ProviderError`, nothing changes.

    `budget` limits the summary's tokens and cost. Past it, the error's code is `budget`.
    """
    told: list[events.Event] = []
    async with runtime.revisit(session_id, told.append, model=model) as agent:
        thread = agent.thread
        if thread.calls:
            cause = f"Session {session_id} has tool calls that are still open."
            raise InputError(cause, "Answer its approvals or resume it first.")
        newer = zip(thread.seqs, thread.messages, strict=True)
        if not any(seq > thread.seqs[0] and isinstance(m, AssistantMessage) for seq, m in newer):
            raise InputError(
                f"Session {session_id} has nothing to compact.", "Go on with it first."
            )
        layout = Layout.of(agent, _window(agent), agent.gauge.tokens())
        cut = layout.recent(len(layout.sizes), min(layout.room, sum(layout.sizes)) / 5)
        tree = agent.tree
        tree.budget, tree.journal.session.meter = budget or Budget(), Meter()
        try:
            summary = await layout.replace_before(cut, instructions)
        except Paused:
            cause = f"The summary was not finished. {tree.halt and tree.halt.error}"
            raise InputError(cause, "Raise the budget.", code="budget") from None
        await rewrite(agent, summary)
    return next(event for event in told if isinstance(event, events.Compacted))


async def switch_branch(runtime: "Runtime", session_id: str, to: int) -> str:
    """Go on from entry `to`, with a summary of what is left behind; empty if nothing is."""
    async with runtime.revisit(session_id) as agent:
        journal = agent.tree.journal
        log = (await journal.store.read(session_id)).entries
        if not 0 <= to <= len(log):
            cause = f"Session {session_id} has no entry {to}."
            raise InputError(cause, f"Give a number up to {len(log)}.")
        shared, past = {entry.seq for entry in entries.branch(log, to)}, await read_past(agent)
        said = [
            (past.speaker(entry.seq), message)
            for entry in entries.branch(log, len(log))
            if entry.seq not in shared and not entry.thread and (message := _message_in(entry))
        ]
        summary = ""
        if said:
            window = _window(agent)
            notes = quoted(await summarise(agent, said, window, summary_tokens(window)))
            summary = (
                "[The user came back to this point from another branch of the conversation. "
                f"What was done to files there was not undone. {NOT_ORDERS}]\n\n{notes}"
            )
        await journal.branch(to, summary)
    return summary


async def context_use(runtime: "Runtime", session_id: str) -> tuple[int, int | None]:
    """The tokens in an idle session's context, and the window if it is known."""
    async with runtime.revisit(session_id) as agent:
        window = window_of(agent)
        return agent.gauge.tokens(), window.tokens if window else None


def _window(agent: Agent) -> int:
    """If the assumption is wrong, the server's refusal makes the pieces smaller."""
    window = window_of(agent)
    return window.tokens if window else max(_ASSUMED_WINDOW, agent.gauge.tokens())


def _message_in(entry: entries.EntryBase) -> Message | None:
    match entry:
        case entries.RunStarted():
            return entry.prompt
        case entries.MessageAdded():
            return entry.message
        case entries.Branched() if entry.summary:
            return UserMessage([Text(entry.summary)])
    return None
