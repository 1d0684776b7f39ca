"""The streams of Gemini, Bedrock Converse and Pi Messages, built as model_server's are."""

import json
import struct
from zlib import crc32

from ergo_runtime.messages import (
    AssistantMessage,
    File,
    Image,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from ergo_runtime.providers.address import parse_address
from ergo_runtime.providers.endpoint import Endpoint, ModelInfo
from ergo_runtime.providers.model import Request, ToolSpec
from ergo_runtime.providers.pool import Pool

from .model_server import Chat

NOTE = ToolSpec("note", "Take a note.", {"type": "object", "properties": {"a": {"type": "string"}}})
PNG = Image("aW1hZ2U=", "image/png")
PDF, WAV = File("cGRm", "application/pdf", "a.b.pdf"), File("d2F2", "audio/wav", "a.wav")
GO = UserMessage([Text("Go.")])
FOREIGN_TURN = [
    GO,
    AssistantMessage(
        [ToolCall("note", {"a": "1"}, "x", thought_signature="theirs"), ToolCall("note", {}, "y")],
        model="other/model",
    ),
    ToolResult("x", "note", [Text("seen"), PNG]),
    ToolResult("y", "note", [Text("no")], is_error=True),
    UserMessage([Text("And?")]),
]


def model_of(module, model_id, at_vendor=True, **info):
    """For making bodies only: nothing listens at its address."""
    address = parse_address("http://127.0.0.1:1", "/")
    endpoint = Endpoint(address, at_vendor, None, "", None, 1, (), ModelInfo(**info))
    return module.Wire("p", model_id, endpoint, Pool())


def body_of(model, messages=(GO,), tools=(NOTE,), **request):
    return json.loads(
        b"".join(model.body(Request("agent", "Be brief.", tools, messages, **request)))
    )


class Gemini(Chat):
    model, stop, length, refusal = "google/m", "STOP", "MAX_TOKENS", "SAFETY"
    ping = b': keep-alive\n\ndata: {"candidates":[{"content":{"parts":[{"text":""}]}}]}\n\n'

    def parts(self, *parts, **fields):
        return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}]}

    def start(self):
        return []

    def text(self, *pieces, index=0):
        return [self.parts({"text": piece}) for piece in pieces]

    def thinking(self, *pieces, index=0):
        return [self.parts({"text": piece, "thought": True}) for piece in pieces]

    def call(self, name, *pieces, id="c1", index=0, **fields):
        """Calls come whole. Arguments that are not JSON go as a string, as from a gateway."""
        raw = "".join(pieces)
        try:
            arguments = json.loads(raw, parse_constant=int)
        except (ValueError, RecursionError):
            arguments = raw
        arguments = arguments if isinstance(arguments, dict) else raw
        return [self.parts({"functionCall": {"id": id, "name": name, "args": arguments}, **fields})]

    def end(self, reason=None, **usage):
        reason = "STOP" if reason in (None, "tool_use") else reason
        last = self.parts({"text": ""}, finishReason=reason)
        return [{**last, "usageMetadata": usage} if usage else last]

    def calls_in(self, body):
        return [(call["id"], call["args"]) for call in self._parts(body, "functionCall")]

    def results_in(self, body):
        return [(r["id"], *r["response"].values()) for r in self._parts(body, "functionResponse")]

    def _parts(self, body, kind):
        return [part[kind] for turn in body["contents"] for part in turn["parts"] if kind in part]


def frame(payload, headers, raw_headers=b""):
    for name, value in headers.items():
        raw_headers += struct.pack(
            f">B{len(name)}sBH{len(value)}s",
            len(name),
            name.encode(),
            7,
            len(value),
            value.encode(),
        )
    data = prelude(16 + len(raw_headers) + len(payload), len(raw_headers)) + raw_headers + payload
    return data + crc32(data).to_bytes(4)


def prelude(size, headers):
    sizes = struct.pack(">II", size, headers)
    return sizes + crc32(sizes).to_bytes(4)


class Converse(Chat):
    model, stop, length, refusal = "bedrock/claude-m", "end_turn", "max_tokens", "content_filtered"
    ping = frame(b'{"p":"abc"}', {":event-type": "ping", ":message-type": "event"})

    def event(self, kind, **fields):
        headers = {":event-type": kind, ":content-type": "application/json"}
        return frame(json.dumps(fields).encode(), {**headers, ":message-type": "event"})

    def block(self, index, *deltas):
        return [
            *(self.event("contentBlockDelta", contentBlockIndex=index, delta=d) for d in deltas),
            self.event("contentBlockStop", contentBlockIndex=index),
        ]

    def start(self):
        return [self.event("messageStart", role="assistant", p="abcdefgh")]

    def text(self, *pieces, index=0):
        return self.block(index, *({"text": piece} for piece in pieces))

    def thinking(self, *pieces, index=0, signature="sealed"):
        deltas = [*({"text": piece} for piece in pieces), {"signature": signature}]
        return self.block(index, *({"reasoningContent": delta} for delta in deltas))

    def call(self, name, *pieces, id="c1", index=0):
        start = {"toolUse": {"toolUseId": id, "name": name}}
        return [
            self.event("contentBlockStart", contentBlockIndex=index, start=start),
            *self.block(index, *({"toolUse": {"input": piece}} for piece in pieces)),
        ]

    def end(self, reason=None, **usage):
        return [
            self.event("messageStop", stopReason=reason or "end_turn"),
            self.event("metadata", usage=usage, metrics={"latencyMs": 1}),
        ]

    def error(self, kind, message, **fields):
        headers = {":exception-type": kind, ":message-type": "exception"}
        return frame(json.dumps({"message": message, **fields}).encode(), headers)

    def calls_in(self, body):
        return [(call["toolUseId"], call["input"]) for call in self._parts(body, "toolUse")]

    def results_in(self, body):
        return [(r["toolUseId"], r["content"][0]["text"]) for r in self._parts(body, "toolResult")]

    def _parts(self, body, kind):
        return [part[kind] for turn in body["messages"] for part in turn["content"] if kind in part]


class PiMessages(Chat):
    model, stop, length, refusal = "radius/m", "stop", "length", "refusal"
    ping = b': keep-alive\n\ndata: {"type": "ping"}\n\n'

    def block(self, kind, index, pieces, start, end):
        return [
            {"type": f"{kind}_start", "contentIndex": index, **start},
            *({"type": f"{kind}_delta", "contentIndex": index, "delta": p} for p in pieces),
            {"type": f"{kind}_end", "contentIndex": index, **end},
        ]

    def start(self):
        return [{"type": "start"}]

    def text(self, *pieces, index=0, **end):
        return self.block("text", index, pieces, {}, {"content": "".join(pieces), **end})

    def thinking(self, *pieces, index=0, signature="sealed", **end):
        end = {"content": "".join(pieces), "contentSignature": signature, **end}
        return self.block("thinking", index, pieces, {}, end)

    def call(self, name, *pieces, id="c1", index=0, **fields):
        try:
            arguments = json.loads("".join(pieces), parse_constant=int)
        except (ValueError, RecursionError):
            arguments = (
                {"text": "what a lenient parser made of it"} if "".join(pieces).strip() else {}
            )
        call = {"type": "toolCall", "id": id, "name": name, "arguments": arguments, **fields}
        return self.block(
            "toolcall", index, pieces, {"id": id, "toolName": name}, {"toolCall": call}
        )

    def end(self, reason=None, **usage):
        reason = "toolUse" if reason == "tool_use" else reason or "stop"
        return [{"type": "done", "reason": reason, "usage": usage}]

    def error(self, kind, message):
        return {"type": "error", "reason": "error", "errorMessage": f"{message} ({kind})"}

    def calls_in(self, body):
        parts = [part for turn in self._turns(body, "assistant") for part in turn["content"]]
        return [(part["id"], part["arguments"]) for part in parts if part["type"] == "toolCall"]

    def results_in(self, body):
        return [(r["toolCallId"], r["content"][0]["text"]) for r in self._turns(body, "toolResult")]

    def _turns(self, body, role):
        return [turn for turn in body["context"]["messages"] if turn["role"] == role]


GEMINI, CONVERSE, PI = Gemini(), Converse(), PiMessages()
