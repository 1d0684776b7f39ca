"""What every protocol does in making a request: encode it once, and mend one that is refused."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from ..messages import AssistantMessage, InputKind, Part, Text, ToolResult, UserMessage
from ..text import well_formed
from .cutting import OLLAMA_PORT, SMALLEST_WINDOW, WordCount, check_fit, ollama_window
from .endpoint import Endpoint
from .failures import BadRequest
from .history import ALL_FILES, NEW_FILES, History
from .levels import COMMON, nearest_level
from .model import Deltas, Request
from .pool import Pool
from .reader import Reader
from .remedies import OUTPUT_SCHEMA, RARE_LEVELS, THINKING, remedies, remove
from .schemas import portable_tools
from .transport import Transport

Json = dict[str, Any]

_MOST_RECENT_BYTES = 2**16
_ASK_FOR_JSON = "Give your final answer as JSON alone, with no code fence, to fit this schema:"


class _Encoded(Struct):
    """A request's body so far."""

    history: History
    closing: bytes
    recent: bytes
    earlier: bytes = b""
    """Kept apart, since copying a long history on every turn would double a turn's cost."""
    last: bytes = b""
    """The last turn, which is sent as `marked` until another follows it."""
    marked: bytes = b""


class _Conversation(Struct):
    """What a model keeps for one request, from turn to turn."""

    encoded: _Encoded | None = None
    dropping: tuple[str, ...] = ()
    """Refused since the last reply, and so not in the log yet."""
    notices: list[str] | None = None
    words: WordCount = field(default_factory=WordCount)


class WireModel(ABC):
    """A model behind HTTP. A protocol gives a reader, and the JSON of each part of a request.

    It is given only what it can send: tools with portable schemas, parts of the kinds in
    `inputs`, its own reasoning and seals, legal names, and results that aren't empty. A call's
    `id` and a result's `tool_call_id` are the ones to send.
    """

    reader: ClassVar[type[Reader[Any]]]
    carries: ClassVar[frozenset[InputKind]] = frozenset({"image"})
    legal_id = re.compile("[a-zA-Z0-9_-]{1,64}")
    """Of a call. It must match any nine letters and digits."""
    takes_refs: ClassVar[bool] = True
    """Whether a tool's schema may hold `$ref`."""
    extras: ClassVar[tuple[str, ...]] = ()
    """Dotted paths in `opening` that are left out once a server refuses them by name."""

    def __init__(self, provider: str, model_id: str, endpoint: Endpoint, pool: Pool) -> None:
        self.provider, self.id, self.endpoint = provider, model_id, endpoint
        self.name = f"{provider}/{model_id}"
        known = endpoint.info.inputs
        self.inputs = self.carries if known is None else self.carries & known
        self.price, self.context_window = endpoint.info.price, endpoint.info.context_window
        self.served_window: int | None = None
        """What Ollama says that it has, once it has been asked. 0 if it doesn't say."""
        self.max_image_bytes = endpoint.info.max_image_bytes
        protocol = type(self).__module__.rpartition(".")[2]
        self.origin = f"{protocol} {endpoint.address} {model_id}"
        theirs = {name.lower() for name in endpoint.headers}
        ours = {name: value for name, value in self.headers().items() if name.lower() not in theirs}
        self._transport = Transport(pool, endpoint, {**ours, **endpoint.headers})

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.endpoint.key}"} if self.endpoint.key else {}

    @abstractmethod
    def opening(self, request: Request) -> Json:
        """The request without its history, which is added to the last list in it."""

    @abstractmethod
    def model_turn(self, message: AssistantMessage) -> list[Json]:
        """The message has no `origin` if another model made it."""

    @abstractmethod
    def user_turn(self, results: list[ToolResult], said: list[Part]) -> list[Json]:
        """All that came between two turns of the model."""

    def cache_marked(self, turn: Json) -> Json | None:
        """The last turn with a mark that ends the cached prefix, where one is needed."""
        return None

    def holds_to_schema(self, request: Request) -> bool:
        """Whether `opening` sends `output_schema`. If not, the system prompt asks for it."""
        return True

    def output_cap(self) -> int | None:
        """The model's own, unless that would leave too little of its window for the prompt."""
        cap, window = self.endpoint.info.max_tokens, self.endpoint.info.context_window
        return None if cap and window and cap > window // 2 else cap

    async def reply(self, request: Request, deltas: Deltas) -> AssistantMessage:
        body = self.body(request)
        kept: _Conversation = request.cache[self]
        while kept.notices:
            deltas.notice(kept.notices.pop(0))
        tried: dict[str, str] = {}
        while True:
            reader = self.reader(deltas)
            try:
                await self._transport.exchange(body, reader)
                break
            except BadRequest as error:
                streamed = any(block.pieces for block in reader.blocks)
                if streamed or not (remedy := self._mend(request, kept, error, tried)):
                    kept.dropping, kept.encoded = (), None
                    raise
                deltas.notice(f"{error.cause} Trying again without the {remedy}.")
                body = self.body(request)
        message = reader.message(self.name)
        message.origin, message.dropped, kept.dropping = self.origin, kept.dropping, ()
        if usage := message.usage:
            if message.cost is None and (price := self.endpoint.info.price):
                message.cost = price(usage)
            tokens = usage.input + usage.cache_read + usage.cache_write
            if tokens >= SMALLEST_WINDOW and not self.endpoint.at_vendor:
                await self._refuse_if_cut(request, tokens, len(body[0]) + len(body[1]), deltas)
        return message

    async def _refuse_if_cut(
        self, request: Request, tokens: int, size: int, deltas: Deltas
    ) -> None:
        if not self.endpoint.info.quirks.get("supportsUsageInStreaming", True):
            return  # the user says that its counts mean nothing
        is_ollama = self.provider == "ollama" or self.endpoint.address.port == OLLAMA_PORT
        if is_ollama and self.served_window is None:
            self.served_window = await ollama_window(self._transport, self.id, deltas)
            if self.served_window:  # from here on, compaction keeps requests within it
                check_fit(request, tokens, self.served_window)
        request.cache[self].words.check(request, tokens, size)

    def body(self, request: Request) -> tuple[bytes, bytes]:
        """The request's JSON, in two parts."""
        kept = request.cache.get(self) or request.cache.setdefault(self, _Conversation())
        done = kept.encoded
        if done is None or not done.history.goes_on_in(request.messages):
            done = kept.encoded = self._begin(request, kept)
        turns: list[Json] = []
        for turn in done.history.new_turns(request.messages):
            turns += self.user_turn(*turn) if isinstance(turn, tuple) else self.model_turn(turn)
        if turns:
            last = turns.pop()
            done.recent += done.last
            if turns:
                done.recent += _comma(done.recent) + encode(turns)[1:-1]
            comma = _comma(done.recent)
            done.last = done.marked = comma + encode(last)
            if marked := self.cache_marked(last):
                done.marked = comma + encode(marked)
            if len(done.recent) > _MOST_RECENT_BYTES:
                done.earlier, done.recent = done.earlier + done.recent, b""
        return done.earlier, b"".join((done.recent, done.marked, done.closing))

    def _begin(self, request: Request, kept: _Conversation) -> _Encoded:
        history = History(self.origin, self.inputs, self.legal_id, request.messages, kept.dropping)
        tools, faults = portable_tools(request.tools, self.takes_refs)
        if kept.notices is None:
            kept.notices = [f"{self.name} is not offered {fault}." for fault in faults]
        level = nearest_level(self.id, request.thinking_level)
        if self.endpoint.info.reasoning is False or THINKING in history.dropped:
            level = None
        elif RARE_LEVELS in history.dropped:
            level = COMMON.get(level, level)
        request = replace(request, tools=tools, thinking_level=level)
        if (schema := request.output_schema) is not None:
            if OUTPUT_SCHEMA in history.dropped or not self.holds_to_schema(request):
                request = replace(request, output_schema=None)
            # Other servers may ignore the field, or enforce it without telling the model.
            if request.output_schema is None or not self.endpoint.at_vendor:
                system = f"{request.system}\n\n{_ASK_FOR_JSON}\n{encode(schema).decode()}"
                request = replace(request, system=system.lstrip())
        opening = self.opening(request)
        for path in history.dropped.intersection(self.extras):
            remove(opening, path)
        start, bracket, end = encode(opening).rpartition(b"]")
        return _Encoded(history, bracket + end, start)

    def _mend(
        self, request: Request, kept: _Conversation, error: BadRequest, tried: dict[str, str]
    ) -> str | None:
        """Drop something that the server complains of. `tried` has the complaint behind each."""
        helped = tuple(remedy for remedy in kept.dropping if tried.get(remedy) != error.words)

        def without(*dropping: str) -> bytes:
            kept.dropping, kept.encoded = dropping, None
            return b"".join(self.body(request))

        refused = {without(*kept.dropping), without(*helped)}
        for remedy in remedies(error, self.extras):
            if remedy not in tried and without(*helped, remedy) not in refused:
                if remedy in (NEW_FILES, ALL_FILES) and _has_just_attached(request):
                    fix = "Send it again without the attachment, or choose another model."
                    kept.dropping, kept.encoded = (), None
                    raise BadRequest(error.cause, error.words, fix) from None
                tried[remedy] = error.words
                return remedy
        return None


def _has_just_attached(request: Request) -> bool:
    """An answer that has not seen the prompt's own files would be a guess."""
    last = request.messages[-1]
    return isinstance(last, UserMessage) and any(type(part) is not Text for part in last.content)


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        plain = msgspec.to_builtins(value)
        return well_formed(json.dumps(plain, ensure_ascii=False, separators=(",", ":"))).encode()


def _comma(before: bytes) -> bytes:
    return b"" if before.endswith(b"[") else b","
