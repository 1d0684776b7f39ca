"""Asking which of this folder's sessions to take up."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ergo_agent.history import find_session, list_sessions
from ergo_agent.session_index import SessionSummary
from ergo_agent.views.literal import Row
from ergo_agent.views.wording import one_line
from ergo_runtime.errors import InputError

if TYPE_CHECKING:
    from .chat import Chat

_LISTED_SESSIONS = 15


async def pick_session(chat: "Chat") -> str | None:
    talk = chat.talk
    found = list_sessions(talk.store, talk.host.project.folder)
    found = sorted(found, key=lambda summary: summary.id != talk.session)[:_LISTED_SESSIONS]
    if not found:
        raise InputError("No session was started in this folder.", "Send a prompt to begin one.")
    numbers = {str(number): summary for number, summary in enumerate(found, 1)}
    with chat.screen.dialog() as dialog:
        width = max(20, dialog.size()[0] - 8)
        dialog.put(Row(f"{n:>4}. ", _describe(s, talk.session, width)) for n, s in numbers.items())
        answer = await dialog.read("Which one? A number, name or id; Enter for 1, Esc for none: ")
    if answer is None:
        return None
    answer = answer.strip() or "1"
    if answer.isdecimal() and len(answer) < 4 and answer not in numbers:  # not the start of an id
        raise InputError(f"There is no number {answer} in the list.", f"Give 1 to {len(found)}.")
    return numbers[answer].id if answer in numbers else find_session(talk.store, answer)


def _describe(summary: SessionSummary, current: str | None, width: int) -> str:
    status = {"completed": "", "running": "unfinished"}.get(summary.status, summary.status)
    notes = ", ".join(filter(None, ["this one" if summary.id == current else "", status]))
    title = f"{f'[{notes}] ' if notes else ''}{summary.name or summary.prompt}"
    return f"{_age(summary.updated):>4} ago  {one_line(title, width - 10)}"


def _age(since: datetime) -> str:
    minutes = int((datetime.now(UTC) - since).total_seconds() // 60)
    if minutes < 60:
        return f"{minutes}m"
    return f"{minutes // 60}h" if minutes < 48 * 60 else f"{minutes // (24 * 60)}d"
