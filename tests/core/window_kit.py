"""Models that enforce a context window: one in process, and one behind each protocol."""

import json
from collections import Counter

from ergo_runtime import tool
from ergo_runtime.compaction.summary import SYSTEM
from ergo_runtime.errors import ProviderError
from ergo_runtime.messages import text_of
from ergo_runtime.testing import ScriptedModel, call
from ergo_runtime.tokens import Gauge

from . import request_rules
from .cloud_streams import GEMINI
from .model_server import CHAT, MESSAGES, stream, whole
from .openai_streams import RESPONSES


@tool(tier="read_only")
def page(number: int, size: int = 2000) -> str:
    """Fetch a page."""
    return f"<page {number}>" + "word " * (size // 5) + f"</page {number}>"


def pages(count, start=0, size=2000):
    return [call("page", number=n, size=size) for n in range(start, start + count)]


def seen(request):
    return "\n".join(map(text_of, request.messages))


class Windowed(ScriptedModel):
    """Summaries come from a script of their own, and are numbered once that has run out."""

    def __init__(self, script, window=4000, summaries=(), known=True, names_it=True):
        super().__init__(script)
        self.window, self.names_it, self.refused = window, names_it, []
        self.context_window = window if known else None
        numbered = (f"NOTES-{n}." for n in range(1, 1000))
        self._summariser = ScriptedModel([*summaries, *numbered])
        self.summarised = self._summariser.requests

    async def reply(self, request, deltas):
        if (tokens := Gauge(request, stale=len(request.messages)).tokens()) > self.window:
            self.refused.append(request.system == SYSTEM)
            sizes = f": {tokens} tokens > {self.window} maximum" if self.names_it else ""
            error = ProviderError(f"prompt is too long{sizes}.")
            error.code = "context-overflow"
            raise error
        if request.system == SYSTEM:
            return await self._summariser.reply(request, deltas)
        return await super().reply(request, deltas)


def _chat_end(tokens):
    usage = {"prompt_tokens": tokens, "completion_tokens": 20}
    return [CHAT.end()[0], {"choices": [], "usage": usage}, "[DONE]"]


# Each protocol's streams, rules, end of a reply with its count, and words for an overflow.
PROTOCOLS = {
    "chat": (
        CHAT,
        request_rules.chat,
        _chat_end,
        "request ({0} tokens) exceeds the available context size ({1} tokens), try increasing it",
    ),
    "messages": (
        MESSAGES,
        request_rules.messages,
        lambda tokens: MESSAGES.end(input_tokens=tokens, output_tokens=20),
        "prompt is too long: {0} tokens > {1} maximum",
    ),
    "responses": (
        RESPONSES,
        request_rules.responses,
        lambda tokens: RESPONSES.end(usage={"input_tokens": tokens, "output_tokens": 20}),
        "Your input exceeds the context window of this model.",
    ),
    "gemini": (
        GEMINI,
        request_rules.gemini,
        lambda tokens: GEMINI.end(promptTokenCount=tokens, candidatesTokenCount=20),
        "The input token count ({0}) exceeds the maximum number of tokens allowed ({1}).",
    ),
}


class Enforcer:
    """Stands in for a `ModelServer`'s answers. It counts more tokens than we would estimate."""

    status = 400

    def __init__(self, server, protocol, window, sizes, counts=True):
        self.wire, self.rules, self.end, self.words = PROTOCOLS[protocol]
        self.server, self.window, self.sizes, self.counts = server, window, iter(sizes), counts
        self.tally, self.invalid, self.turns = Counter(), [], []
        server.answers = self

    def pop(self, _):
        sent, wire = self.server.requests.pop(), self.wire
        try:
            self.rules(sent.body)
        except AssertionError:
            self.invalid.append(sent.body)
        if (tokens := len(sent.raw) * 2 // 5) > self.window:
            self.tally["refused"] += 1
            return whole(
                self.status, {"error": {"message": self.words.format(tokens, self.window)}}
            )
        if SYSTEM[:30].encode() in sent.raw:
            self.tally["summaries"] += 1
            said = wire.text("Pages were fetched. " * 20)
        else:
            self.turns.append(sent.raw)
            number, size = len(self.turns), next(self.sizes, None)
            arguments = json.dumps({"number": number, "size": size})
            said = wire.call("page", arguments, id=f"c{number}") if size else wire.text("Done.")
        return stream([*wire.start(), *said, *(self.end(tokens) if self.counts else wire.end())])
