"""What model servers send."""

import json
import re
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import msgspec

from ergo_runtime import ProviderError
from ergo_runtime.messages import AssistantMessage, Text
from ergo_runtime.providers.eventstream import FrameSplitter
from ergo_runtime.providers.failures import Reported, stream_failure
from ergo_runtime.providers.reader import Unreadable
from ergo_runtime.providers.sse import ErrorData, EventSplitter

from ..core.cloud_streams import CONVERSE, GEMINI, PI, frame
from ..core.model_server import CHAT, MESSAGES, sse
from ..core.openai_streams import MISTRAL, RESPONSES
from ..core.wire_kit import GO, body_of, wire_model
from .kit import Harness, pieces

_COUNTS = {"input_tokens": 9, "output_tokens": 2, "prompt_tokens": 9, "completion_tokens": 2}
_COUNTS |= {"inputTokens": 9, "outputTokens": 2, "input": 9, "output": 2, "cost": 0.5}
_COUNTS |= {"prompt_tokens_details": {"cached_tokens": 4}, "promptTokenCount": 9}
_CALL = {"id": "c", "function": {"name": "note", "arguments": {"a": 1}}}
_WHOLE = {"content": [{"type": "text", "text": "Hi."}], "tool_calls": [_CALL], "refusal": "No."}
_WHOLE |= {"reasoning_details": [{"type": "reasoning.encrypted", "data": "x", "id": "c"}]}
RARER_EVENTS = (
    {"type": "message_delta", "usage": _COUNTS, "usageMetadata": _COUNTS},
    {"type": "response.completed", "response": {"status": "completed", "usage": _COUNTS}},
    {"choices": [{"message": _WHOLE, "finish_reason": "tool_calls"}]},
    {"type": "message", "stop_reason": "end_turn", **_WHOLE},
    {"error": {"code": 429, "message": "Wait.", "details": [{"retryDelay": "3s"}]}},
)


def replies(wire):
    for middle in (
        wire.text("Hé", "llo \ud83d", "\ude00"),
        [*wire.thinking("Hm", "m."), *wire.text("<think>So</think>", "Yes.", index=1)],
        [*wire.call("note", '{"a":', '"b"}'), *wire.call("note", "{}", id="c2", index=1)],
        [wire.ping, wire.error("overloaded_error", "Busy.")],
    ):
        yield sse(*wire.start(), *middle, *wire.end())


def split(splitter, chunks):
    """Up to the first error, where a reader would stop. None if the stream is damaged."""
    events = []
    with suppress(ProviderError):
        for chunk in (*chunks, None):
            for event in splitter.finish() if chunk is None else splitter.feed(chunk):
                events.append((type(event), event))
                if type(event) is ErrorData:
                    return events
        return events
    return None


def server_sent_events(data):
    """Any split gives the same events: those of the standard, if none of our additions apply."""
    events = split(EventSplitter(), [data])
    assert events == split(EventSplitter(), pieces(data))
    if not re.search(rb"error|ping|\xef\xbb\xbf", data):
        assert [event for _, event in events] == list(_by_the_standard(data))


def _by_the_standard(data):
    values = []
    for line in (*re.split(rb"\r\n|\r|\n", data), b""):
        if line == b"data" or line.startswith(b"data:"):
            values.append(line[5:].removeprefix(b" "))
        elif not line:
            yield from filter(None, [b"\n".join(values)])
            values = []


def event_stream(data):
    """Any split gives the same events, of raw bytes and of frames whose checksums are right."""
    headers, _, payload = data.partition(b"\xff")
    whole = frame(data, {":message-type": "event"})
    assert split(FrameSplitter(), pieces(whole * 2)) == [(bytes, data)] * 2
    for stream in (data, whole + frame(payload, {}, headers) + whole):
        assert split(FrameSplitter(), [stream]) == split(FrameSplitter(), pieces(stream))


def _frames():
    yield from replies(CONVERSE)
    error = CONVERSE.error("throttlingException", "Slow down.", originalStatusCode=429)
    body = 12 + int.from_bytes(error[4:8])
    yield error[12:body] + b"\xff" + error[body:-4]


def reply(model, data):
    """An event a line. The reply is what was streamed, survives the log, and can be sent back."""
    said, thought = [], []
    reader = model.reader(SimpleNamespace(text=said.append, thinking=thought.append, notice=len))
    try:
        reader.read([ErrorData(e[1:]) if e[:1] == b"!" else e for e in data.split(b"\n") if e])
    except Reported as error:
        assert stream_failure(model.endpoint, error.args[0]).cause
        return
    except (Unreadable, ProviderError):
        return
    message = reader.message(model.name)
    "".join(said + thought).encode()
    kept = "".join(block.text for block in message.content if isinstance(block, Text))
    # Blocks may interleave, and in Pi's protocol the end of one outranks its deltas.
    assert sorted(kept) == sorted("".join(said)) or model.origin.startswith("pi_messages")
    assert msgspec.json.decode(msgspec.json.encode(message), type=AssistantMessage) == message
    message.origin = model.origin
    assert body_of(model, GO, message, GO)


def _lines(wire):
    for stream in replies(wire):
        splitter = FrameSplitter() if wire is CONVERSE else EventSplitter()
        events = split(splitter, [stream]) or []
        yield b"\n".join(b"!" * (kind is ErrorData) + event for kind, event in events)
    yield from (json.dumps(event).encode() for event in RARER_EVENTS)


def _reader(module, wire, *more):
    files = tuple(f"ergo_runtime/providers/{name}.py" for name in more or [module])
    return Harness(partial(reply, wire_model(module)), partial(_lines, wire), files, json=True)


HARNESSES = {
    "sse": Harness(
        server_sent_events,
        lambda: [*replies(CHAT), *replies(MESSAGES), b"\xef\xbb\xbfdata:a\r\ndata\r\rerror: b\n\n"],
        ("ergo_runtime/providers/sse.py",),
        words=("data: ", "event: ", "\r\n", "\n\n", "\ufeff", "event: content_block_delta\n"),
    ),
    "eventstream": Harness(event_stream, _frames, ("ergo_runtime/providers/eventstream.py",)),
    "openai-chat": _reader("openai_chat", CHAT, "chat_reader", "reader"),
    "openai-responses": _reader("openai_responses", RESPONSES),
    "anthropic": _reader("anthropic", MESSAGES),
    "gemini": _reader("gemini", GEMINI),
    "bedrock": _reader("bedrock", CONVERSE),
    "mistral": _reader("mistral", MISTRAL, "mistral", "chat_reader"),
    "pi-messages": _reader("pi_messages", PI),
}
