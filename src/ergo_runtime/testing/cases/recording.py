"""Recordings: for each agent of a run, what the model was sent and what it replied."""

import hashlib
import re
from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice
from typing import Any, Literal

import msgspec

from ...errors import InputError
from ...messages import (
    AssistantMessage,
    Message,
    Record,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    Usage,
)
from ...providers.model import Deltas, Request
from ...resources.header import read_text
from ...text import REDACTED, excerpt
from . import Case
from .expectations import Failure
from .players import Player
from .scratch import Scratch
from .trace import Trace

FORMAT_VERSION = 1
MAX_BYTES = 256 << 20
AGAIN = "If the change is meant, run `ergo test --record`."
_MOST_DIFF_LINES = 80


class Said(Record):
    """A reply, less the provider's ids, seals and reasoning."""

    content: list[Text | ToolCall]
    stop_reason: Literal["stop", "length", "refusal"] = "stop"
    model: str = ""
    usage: Usage | None = None
    cost: float | None = None


class Turn(Record):
    sent: dict[str, str]
    """By heading: the prompt and tools, if they differ from the turn before, and new messages."""
    reply: Said


class Recording(Record, omit_defaults=False):
    format: Literal["ergo-recording"]
    version: int
    conversations: dict[str, list[Turn]]


class _Version(Record):
    version: int


def read_recording(case: Case) -> Recording:
    path, fix = case.recording, "Record it with `ergo test --record -m PROVIDER/ID`."
    if not path.exists():
        place = path.relative_to(case.path.parent)
        raise case.fault(f"'{case.name}' has no 'replies', and no recording at {place}.", fix)
    text = read_text(path, MAX_BYTES)
    try:
        if (version := msgspec.json.decode(text, type=_Version).version) != FORMAT_VERSION:
            cause = f"The recording has format {version}, which is unknown."
            raise InputError(cause, "Upgrade Ergo.", path=path)
        return msgspec.json.decode(text, type=Recording)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"It is not a recording: {error}.", fix, path=path) from None


def write_recording(case: Case, conversations: dict[str, list[Turn]]) -> None:
    from ...tools.files import store

    whole = Recording("ergo-recording", FORMAT_VERSION, dict(sorted(conversations.items())))
    data = msgspec.json.format(msgspec.json.encode(whole), indent=1) + b"\n"
    if len(data) > MAX_BYTES:
        cause = f"The recording would be larger than {MAX_BYTES >> 20} MiB, so none was written."
        raise case.fault(cause, "Split the case.")
    store(str(case.recording.resolve()), data)


def said(reply: AssistantMessage, scratch: Scratch) -> Said:
    content: list[Text | ToolCall] = [
        Text(block.text)
        if isinstance(block, Text)
        else ToolCall(block.name, block.arguments, malformed=block.malformed)
        for block in reply.content
        if not isinstance(block, Thinking)
    ]
    whole = Said(content, reply.stop_reason, reply.model, reply.usage, reply.cost)
    return msgspec.convert(scratch.portable(msgspec.to_builtins(whole)), Said)


class View:
    """What one agent's requests show the model, as text, a turn at a time."""

    def __init__(self) -> None:
        self.turns = 0
        self._setup: dict[str, str] = {}
        self._messages = 0

    def news(self, request: Request) -> dict[str, str]:
        setup = {"system prompt": request.system}
        setup["tools"] = "\n".join(spec.name for spec in request.tools)
        for spec in request.tools:
            setup[f"tool {spec.name}"] = f"{spec.description}\n{_json(spec.parameters)}"
        if request.output_schema:
            setup["output schema"] = _json(request.output_schema)
        if request.thinking_level:
            setup["thinking level"] = request.thinking_level
        news = {} if setup == self._setup else dict(setup)
        for number, message in enumerate(request.messages[self._messages :], self._messages + 1):
            if not isinstance(message, AssistantMessage):
                news[f"message {number}, {_source(message)}"] = _content(message)
        self._setup, self._messages = setup, len(request.messages)
        self.turns += 1
        return news


def _json(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value, order="sorted"), indent=1).decode()


def _source(message: Message) -> str:
    if not isinstance(message, ToolResult):
        return "from the user"
    return f"{'error' if message.is_error else 'result'} of {message.tool_name}"


def _content(message: Message) -> str:
    return "".join(
        block.text
        if isinstance(block, Text)
        else f"[attachment {hashlib.sha256(msgspec.json.encode(block)).hexdigest()[:16]}]"
        for block in message.content
    )


class ReplayPlayer(Player):
    def __init__(self, case: Case, trace: Trace, scratch: Scratch) -> None:
        super().__init__(case, trace, scratch)
        self._recorded = read_recording(case).conversations
        self._views: dict[str, View] = {}

    async def reply(self, request: Request, deltas: Deltas) -> AssistantMessage:
        place = self.trace.threads[request.thread].place
        view, turns = self._views.setdefault(place, View()), self._recorded.get(place, [])
        now = self.scratch.portable(view.news(request))
        if view.turns > len(turns):
            self.give_up(f"The recording has no reply {view.turns} for {place}. {AGAIN}")
        turn = turns[view.turns - 1]
        if now != turn.sent and (diff := _drift(turn.sent, now, self.case.volatile)):
            what = f"What the model would see has changed, in request {view.turns} of {place}."
            self.give_up(f"{what} {AGAIN}\n{diff}")
        reply = msgspec.convert(self.scratch.local(msgspec.to_builtins(turn.reply)), Said)
        return AssistantMessage(
            [*reply.content], reply.stop_reason, None, reply.model, reply.usage, reply.cost
        )

    def left_over(self) -> Iterator[Failure]:
        for place, turns in self._recorded.items():
            if (used := self._views.get(place, View()).turns) < len(turns):
                message = f"{place} asked for {used} of its {len(turns)} recorded replies."
                yield Failure(self.case.line, f"{message} {AGAIN}")


def _same_but_for_keys(recorded: str, line: str) -> bool:
    """Where a key was, a replay has a stand-in, or a word that happened to be someone's key."""
    parts = map(re.escape, recorded.split(REDACTED))
    return REDACTED in recorded and re.fullmatch(r"\S*".join(parts), line) is not None


def _drift(then: dict[str, str], now: dict[str, str], volatile: list[re.Pattern[str]]) -> str:
    def lines(text: str | None) -> list[str]:
        for pattern in volatile:
            text = text and pattern.sub("<volatile>", text)
        return [] if text is None else text.split("\n")

    diff = []
    for heading in then | now:
        old, new = lines(then.get(heading)), lines(now.get(heading))
        if len(old) == len(new):
            new = [
                was if _same_but_for_keys(was, line) else line
                for was, line in zip(old, new, strict=True)
            ]
        if changes := list(islice(unified_diff(old, new, n=2, lineterm=""), 3, None)):
            diff += [f"@@ {heading}", *("@@" if c.startswith("@@") else c for c in changes)]
    if len(diff) > _MOST_DIFF_LINES:
        diff[_MOST_DIFF_LINES:] = [f"… and {len(diff) - _MOST_DIFF_LINES:,} more lines"]
    return "\n".join(["--- recorded", "+++ now", *(excerpt(c, 2000) for c in diff)]) if diff else ""
