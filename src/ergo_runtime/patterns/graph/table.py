"""A program's own hold on the memory and the message bus."""

from collections.abc import Coroutine, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ...errors import InputError
from ...shapes import shape_of
from ...text import json_value
from ...tools.context import Task, ToolContext
from .sharing import Message, among, check_seat, seated, sent_in, shared_tools, storage_of

if TYPE_CHECKING:
    from typing_extensions import TypeForm

HOST = "host"

T = TypeVar("T")


class Table:
    """A graph's memory and message bus, for a program. It replays as the program does.

    Args:
        seats: The names on the bus. Nobody learns from it which agent has a seat.
        share: The tools that the agents get: `memory`, `messages`, both or neither.
    """

    def __init__(
        self,
        context: ToolContext,
        seats: Iterable[str],
        share: Sequence[str] = ("memory", "messages"),
    ) -> None:
        self._context, self._seats = context, tuple(map(check_seat, seats))
        if len({HOST, *map(str.lower, self._seats)}) <= len(self._seats):
            raise InputError("Two seats have one name.", f"Rename one; '{HOST}' is the program's.")
        self._tools = shared_tools([share] if isinstance(share, str) else share)
        self._turns: list[list[Message]] = []
        """In the order of asking, whichever was over first."""

    def send(self, text: str, *, to: str | Sequence[str] = "*", sender: str = HOST) -> None:
        """To everyone, or privately. A program may pass on a seat's answer in that seat's name."""
        names = () if to == "*" else among([to] if isinstance(to, str) else to, self._seats)
        self._turns.append([Message(among([sender], (HOST, *self._seats))[0], names, text)])

    def messages(self, seat: str | None = None) -> list[Message]:
        """Those so far that the seat may read. With no seat, all of them, private or not."""
        name = None if seat is None else among([seat], self._seats)[0]
        return [m for turn in self._turns for m in turn if name is None or m.is_for(name)]

    @overload
    def run(
        self, seat: str, agent: str, task: str, *, key: str = ""
    ) -> Coroutine[Any, Any, str]: ...
    @overload
    def run(
        self, seat: str, agent: str, task: str, output: "TypeForm[T]", *, key: str = ""
    ) -> Coroutine[Any, Any, T]: ...
    @overload
    def run(
        self, seat: str, agent: str, task: str, output: Any, *, key: str = ""
    ) -> Coroutine[Any, Any, Any]: ...
    def run(
        self, seat: str, agent: str, task: str, output: Any = str, *, key: str = ""
    ) -> Coroutine[Any, Any, Any]:
        """`context.run`, with the agent in this seat. It reads the messages sent until now."""
        context, (name,) = self._context, among([seat], self._seats)
        job = Task(context.step_key(key), agent, task, shape_of(output), self._tools)
        job = seated(context, job, name, self._seats, self.messages())
        self._turns.append(sent := [])

        async def turn() -> Any:
            try:
                return await context.answer(job)
            finally:
                sent.extend(sent_in(context, job))

        return turn()

    def get(self, name: str, *, key: str = "") -> Coroutine[Any, Any, Any]:
        """What memory holds under the name, or None. In a replay, what it held then."""
        storage, session = storage_of(self._context)
        return self._context.once(partial(storage.get, session, name), key=key)

    def set(self, name: str, value: Any, *, key: str = "") -> Coroutine[Any, Any, None]:
        """Keep JSON data in memory. A replay doesn't write it again."""
        storage, session = storage_of(self._context)
        return self._context.once(partial(storage.set, session, name, json_value(value)), key=key)
