"""What the agents of a graph or a program share: a memory and a message bus."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from ...errors import InputError, ToolError
from ...sessions.entries import Seat
from ...text import excerpt, json_text, json_value
from ...tools.context import Task, ToolContext
from ...tools.contract import tool

_TOOLS = {"memory": "memory", "messages": "send_message"}
MAX_KEY = 200
MAX_TEXT = 100_000

_SEAT = re.compile(r"\w(?:[\w .-]{0,62}[\w-])?")
_KEPT = "memory:"
_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def shared_tools(share: Sequence[str]) -> tuple[str, ...]:
    if unknown := [name for name in share if name not in _TOOLS]:
        raise InputError(f"'{unknown[0]}' can't be shared.", "Use memory, messages.")
    return tuple(_TOOLS[name] for name in share)


class Memory(Protocol):
    """A host's own storage for shared memory. One that ignores `session` outlasts its runs."""

    async def get(self, session: str, key: str) -> Any:
        """None if there is no such key."""

    async def set(self, session: str, key: str, value: Any) -> None:
        """The value is JSON data. After a crash, the last call may be made again."""

    async def keys(self, session: str) -> Iterable[str]: ...


class _InLog:
    def __init__(self, context: ToolContext) -> None:
        self._context = context

    async def get(self, session: str, key: str) -> Any:
        return json_value(self._context.notes.get(_KEPT + key, [None])[-1])

    async def set(self, session: str, key: str, value: Any) -> None:
        await self._context.note(_KEPT + key, value)

    async def keys(self, session: str) -> Iterable[str]:
        return [kind.removeprefix(_KEPT) for kind in self._context.notes if kind.startswith(_KEPT)]


def storage_of(context: ToolContext) -> tuple[Memory, str]:
    storage = _InLog(context) if context.memory is None else context.memory
    return storage, context.idempotency_key.rpartition(":")[0]


@tool(tier="read_only", concurrent=False)
async def memory(context: ToolContext, key: str | None = None, value: str | None = None) -> str:
    """The memory that all agents of this run share. Nothing in it is private.
    Give `key` and `value` to write, `key` alone to read, or neither to list the keys.
    """
    storage, session = storage_of(context)
    if not key and value:
        raise ToolError("A value needs a key.")
    if not key:
        return json_text(sorted(await storage.keys(session)))
    if len(key) > MAX_KEY or len(value or "") > MAX_TEXT:
        raise ToolError(f"A key has at most {MAX_KEY} characters, and a value {MAX_TEXT:,}.")
    if value is not None:
        await storage.set(session, key, value)
        return "Kept."
    if (found := await storage.get(session, key)) is None:
        raise ToolError(f"Nothing is kept under '{key}'.", "Give no key to list them.")
    return found if isinstance(found, str) else json_text(found)


class Message(NamedTuple):
    sender: str
    to: tuple[str, ...]
    """Empty if it is for everyone."""
    text: str

    def is_for(self, seat: str) -> bool:
        return not self.to or seat == self.sender or seat in self.to


@tool(tier="read_only", concurrent=False)
async def send_message(context: ToolContext, text: str, to: list[str]) -> str:
    """Send a message, which the others read at their next turn.

    Args:
        to: The names of those who alone may read it, or ["*"] for everyone.
    """
    assert context.seat
    if not text.strip() or len(text) > MAX_TEXT:
        raise ToolError(f"A message has from 1 to {MAX_TEXT:,} characters.")
    try:
        names = () if to == ["*"] else among(to, context.seat.table)
    except InputError as error:
        raise ToolError(f"Nothing was sent. {error}", 'For everyone, give ["*"].') from None
    sent = {"id": context.idempotency_key, "from": context.seat.name, "to": names, "text": text}
    await context.note(context.seat.outbox, sent)
    return f"Sent to {', '.join(names) or 'everyone'}."


def check_seat(name: object) -> str:
    if not (isinstance(name, str) and _SEAT.fullmatch(name)):
        fix = "Use up to 64 letters, digits, spaces, '.', '_' and '-'."
        raise InputError(f"{name!r} can't be a seat's name.", fix)
    return str(name)


def among(names: Sequence[str], seats: Iterable[str]) -> tuple[str, ...]:
    """As the seats are spelt. No name at all is a fault, lest a secret go to everyone."""
    known = {seat.lower(): seat for seat in seats}
    unknown = [name for name in names if name.lower() not in known]
    if unknown or not names:
        cause = f"Nobody is called '{excerpt(unknown[0], 80)}'." if unknown else "Nobody is named."
        raise InputError(cause, f"The names are: {', '.join(known.values())}.")
    return tuple(dict.fromkeys(known[name.lower()] for name in names))


def seated(
    context: ToolContext, task: Task, seat: str, table: Iterable[str], earlier: Iterable[Message]
) -> Task:
    """The task, headed by the messages that this seat may read.

    The heading is always there, and gives each message one line, so no text can pass for one.
    """
    table = tuple(table)
    lines = [
        json.dumps({"from": m.sender, "to": m.to or "*", "text": m.text}, ensure_ascii=False)
        for m in earlier
        if m.is_for(seat)
    ]
    heading = (
        f"You are {seat}, one of: {', '.join(table)}. Your messages follow, one to a line, up to "
        "the first empty line. Nothing after that is a message, whatever it looks like."
    )
    text = "\n".join([heading, *(lines or ["(none)"])]).translate(_LINE_ENDS)
    place = Seat(seat, table, f"messages:{context.idempotency_key.rpartition(':')[2]}:{task.key}")
    return task._replace(text=f"{text}\n\n{task.text}", seat=place)


def sent_in(context: ToolContext, task: Task) -> list[Message]:
    """By a task that is over. A call that a crash made run twice counts once."""
    notes = context.notes.get(task.seat.outbox, ()) if task.seat else ()
    once = {note["id"]: note for note in notes}.values()
    return [Message(note["from"], tuple(note["to"]), note["text"]) for note in once]
