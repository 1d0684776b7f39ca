"""The `ergo sessions` commands that change or copy one."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from ergo_agent.home import Home
from ergo_agent.session_index import summaries, summary_of
from ergo_agent.settings import Settings
from ergo_agent.views import wording
from ergo_runtime.errors import InputError, SessionBusy, StoreError
from ergo_runtime.events import Compacted
from ergo_runtime.sessions import inbox, manage
from ergo_runtime.sessions.file_store import FileStore
from ergo_runtime.sessions.session import UNDER_WAY, Session

from ..launching import launch, relaunch, saved_sessions
from ..output import JsonOption, note, say, say_json
from ..progress import working
from ..views import session_text
from .options import TrustOption
from .sessions_options import (
    AtOption,
    NameOption,
    NeededSession,
    SessionArgument,
    open_log,
    session_id,
)


def name_command(
    session: NeededSession,
    name: Annotated[str, typer.Argument(metavar="NAME", help="An empty one removes the name.")],
    as_json: JsonOption = False,
) -> None:
    """Name a session. The name then stands for its id.

    Example: `ergo sessions name 6a2d refactor`
    """
    asyncio.run(manage.rename(saved_sessions(), key := session_id(session), name))
    name = manage.name_of(open_log(key).entries)
    if as_json:
        return say_json({"id": key, "name": name})
    return say(f"Session {key} is now called '{name}'." if name else f"Session {key} has no name.")


def fork_command(
    session: SessionArgument = None,
    at: AtOption = None,
    name: NameOption = "",
    as_json: JsonOption = False,
) -> None:
    """Make a new session that goes on from an entry, by default the last. Prints its id.

    Files are not put back, and the copy has no open approvals.

    Example: `ergo sessions fork refactor --at 12 --name retry`
    """
    origin = session_id(session)
    _copied(origin, asyncio.run(manage.fork(saved_sessions(), origin, at, name=name)), as_json)


def snapshot_command(
    session: SessionArgument = None, name: NameOption = "", as_json: JsonOption = False
) -> None:
    """Keep a copy of a session with all its branches, to go back to. Prints its id.

    Example: `ergo sessions snapshot --name before-upgrade`
    """
    origin = session_id(session)
    _copied(origin, asyncio.run(manage.snapshot(saved_sessions(), origin, name=name)), as_json)


def _copied(origin: str, copy: str, as_json: bool) -> None:
    if as_json:
        return say_json({"id": copy, "parent": origin})
    say(copy)
    return note(f"Copied from {origin}. To go on in it: ergo run --session {copy} PROMPT")


def switch_command(
    session: NeededSession,
    entry: Annotated[
        int, typer.Argument(metavar="ENTRY", help="From `show` or `branches`; 0 is the start.")
    ],
    no_summary: Annotated[
        bool, typer.Option("--no-summary", help="Ask no model, and carry nothing over.")
    ] = False,
    trust: TrustOption = False,
    as_json: JsonOption = False,
) -> None:
    """Go on from another branch or an earlier entry, with a summary of what is left behind.

    Example: `ergo sessions switch refactor 12`
    """
    log = open_log(session)
    key, left, to = log.header.id, len(log.entries), manage.check_entry(log, entry)
    before = Session(log)
    if not (no_summary or before.run_id):
        cause = f"Session {key} has had no run here, so it has no model to write a summary."
        raise InputError(cause, "Add --no-summary.")

    async def main() -> str:
        if no_summary:
            await manage.switch(saved_sessions(), key, to)
            return ""
        from ergo_runtime.compaction import switch_branch

        async with await relaunch(key, trust=trust) as runtime:
            return await switch_branch(runtime, key, to)

    with working("Switching"):
        summary = asyncio.run(main())
    if as_json:
        return say_json({"id": key, "to": to, "left": left, "summary": summary})
    if summary:
        say(f"{summary}\n")
    if before.outcome.status in UNDER_WAY:
        say("The unfinished run is over, and its approvals are void.")
    return say(
        f"Session {key} now goes on from entry {to}. The branch that it left ends at {left}."
    )


def compact_command(
    session: SessionArgument = None,
    instructions: Annotated[
        str, typer.Option(metavar="TEXT", help="What the summary should dwell on.")
    ] = "",
    trust: TrustOption = False,
    as_json: JsonOption = False,
) -> None:
    """Have the session's model summarise its older messages. The log keeps them.

    Example: `ergo sessions compact --instructions "Keep the test results."`
    """
    from ergo_runtime.compaction import compact

    log = open_log(session)
    key = log.header.id
    if not Session(log).run_id:
        cause = f"Session {key} has had no run here, so it has no model to write a summary."
        raise InputError(cause, f"Start one with `ergo run --session {key} PROMPT`.")

    async def main() -> Compacted:
        async with await relaunch(key, trust=trust) as runtime:
            return await compact(runtime, key, instructions)

    with working("Summarising"):
        done = asyncio.run(main())
    if as_json:
        return say_json({"id": key, "summary": done.summary, "tokensBefore": done.tokens_before})
    return say(f"{done.summary}\n\n{wording.compaction_notice(done)}")


def send_command(
    session: NeededSession,
    message: Annotated[str, typer.Argument(metavar="MESSAGE", help="Text, or a /template.")],
    follow_up: Annotated[
        bool, typer.Option("--follow-up", help="Wait until the agent has answered.")
    ] = False,
    trust: TrustOption = False,
    as_json: JsonOption = False,
) -> None:
    """Steer a run in another process. The agent reads it before its next request.

    Example: `ergo sessions send refactor "Leave the tests alone."`
    """
    store, log = saved_sessions(), open_log(session)
    key = log.header.id
    if Session(log).outcome.status not in UNDER_WAY:
        cause = f"No run is under way in session {key}, so nothing was sent."
        raise InputError(cause, f"Start one with `ergo run --session {key} PROMPT`.")

    async def main() -> tuple[str, str]:
        if message.startswith("/"):  # only a template needs the session's roots
            _, runtime, _ = await launch(Settings(), None, None, None, trust=trust, session=key)
            async with runtime:
                posted = await runtime.send(key, message, follow_up=follow_up)
        else:
            posted = await inbox.send(store, key, message, follow_up=follow_up)
        return posted, await _fate(store, key, posted)

    posted, state = asyncio.run(main())
    if as_json:
        return say_json({"id": posted, "sessionId": key, "state": state})
    if state == "waiting":
        return say(f"No run is under way in session {key}. The message waits until it goes on.")
    when = "once it has answered" if follow_up else "before its next request"
    return say("The agent has it." if state == "delivered" else f"The agent will get it {when}.")


async def _fate(store: FileStore, key: str, posted: str) -> str:
    session = Session(await store.read(key))
    if posted in session.delivered:
        return "delivered"
    if session.outcome.status == "running":  # which a crash leaves too; but not the lease
        try:
            await store.release(await store.acquire(key))
        except SessionBusy:
            return "queued"
    return "delivered" if posted in Session(await store.read(key)).delivered else "waiting"


def delete_command(
    session: NeededSession,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Delete a session for good, with its queued messages and what `undo` kept for it.

    Example: `ergo sessions delete 6a2d`
    """
    from ergo_runtime.checkpoints import Checkpoints
    from ergo_runtime.sessions.entries import EntryBase
    from ergo_runtime.tools.shell_output import forget_saved

    store, key = saved_sessions(), session_id(session)
    if not yes:
        if not (os.isatty(0) and os.isatty(2)):
            raise InputError(f"Deleting session {key} can't be undone.", "Add --yes to do it.")
        try:
            note(session_text.table([summary_of(open_log(key))], with_folders=True))
        except StoreError as fault:
            note(f"Session {key} can't be read. {fault.cause}")
        if not typer.confirm("Delete it for good?", err=True):
            raise typer.Exit(1)
    entries: Sequence[EntryBase] = ()
    with suppress(StoreError):  # a damaged log can be deleted too
        log = asyncio.run(store.read(key))
        entries = log.entries[log.header.imported :]
        # What a copy took over is still its origin's.
        entries = [e for e in entries if e.timestamp and e.timestamp >= log.header.timestamp]
    asyncio.run(store.delete(key))
    for path in manage.saved_outputs(entries):
        forget_saved(path)
    Checkpoints(Home(os.environ).checkpoints).forget(key)
    summaries(store)  # takes its prompt out of the index
    if as_json:
        return say_json({"id": key, "deleted": True})
    return say(f"Deleted session {key}.")
