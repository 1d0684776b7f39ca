"""The vendors' SDKs as oracles: we read what they read, and ask what they would ask."""

import json
import random

import anthropic
import openai
import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from pydantic import TypeAdapter

from ergo_runtime import Options, tool
from ergo_runtime.messages import Image, Text, Thinking, ToolCall, Usage, UserMessage
from ergo_runtime.providers.catalog import Catalog
from ergo_runtime.shapes import shape_of
from ergo_runtime.tools.contract import Reply

from ..core.kit import write_agent
from ..core.model_server import CHAT, MESSAGES, both_protocols, stream, whole
from ..core.model_server import rig_fixture as rig_fixture
from ..core.test_history import FILES
from ..core.wire_kit import body_of, wire_model

KEY = "key-for-the-test-server"
GO = {"role": "user", "content": "Go."}


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")


def client(rig, wire):
    sdk, url = (openai, rig.server.url) if wire is CHAT else (anthropic, rig.server.origin)
    make = openai.OpenAI if wire is CHAT else anthropic.Anthropic
    direct = sdk.DefaultHttpxClient(trust_env=False)
    return make(api_key=KEY, base_url=url, max_retries=0, http_client=direct)


def words(chance):
    return "x" + "".join(chance.choices('ab "\\\n{}é😀\u2028', k=chance.randrange(30)))


def in_pieces(chance, text):
    cuts = sorted(chance.choices(range(len(text)), k=chance.randrange(6)))
    return [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]


def arguments(chance):
    return in_pieces(
        chance, json.dumps({"text": words(chance)}, ensure_ascii=chance.random() < 0.5)
    )


def our_reading(rig, wire, events):
    """Leaves the same answers on the server, for the SDK."""
    played = rig.run(wire, stream(events), wire.says(), api_key=KEY)
    rig.server.answers[:] = [stream(events), wire.says()]
    return played.replies[0]


def calls_of(reply):
    return [(b.provider_id, b.name, b.arguments) for b in reply.content if isinstance(b, ToolCall)]


@pytest.mark.parametrize("seed", range(20))
def test_chat_completions(rig, seed):
    chance = random.Random(seed)
    events = [*CHAT.start(), *CHAT.text(*in_pieces(chance, words(chance)))]
    calls = [
        CHAT.call("note", *arguments(chance), id=f"c{n}", index=n) for n in range(seed % 3 + 1)
    ]
    events += [call.pop(0) for call in calls]
    while unfinished := [call for call in calls if call]:
        events.append(chance.choice(unfinished).pop(0))
    usage = {"prompt_tokens": 90 + seed, "completion_tokens": seed, "total_tokens": 90 + 2 * seed}
    usage["prompt_tokens_details"] = {"cached_tokens": 64}
    events += [CHAT.end("tool_calls")[0], {"choices": [], "usage": usage}]
    base = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    ours = our_reading(rig, CHAT, [*({**base, **event} for event in events), "[DONE]"])

    with client(rig, CHAT) as sdk:
        with sdk.chat.completions.stream(model="m", messages=[GO]) as answer:
            theirs = answer.get_final_completion()
        choice, counted = theirs.choices[0], theirs.usage
        made = [
            (c.id, c.function.name, json.loads(c.function.arguments))
            for c in choice.message.tool_calls
        ]
        assert (ours.text, calls_of(ours)) == (choice.message.content, made)
        assert ours.raw_stop_reason == choice.finish_reason
        cached = counted.prompt_tokens_details.cached_tokens
        assert ours.usage == Usage(
            counted.prompt_tokens - cached, counted.completion_tokens, cached
        )

        sent = rig.requests[1]
        results = [{"role": "tool", "tool_call_id": id, "content": a["text"]} for id, _, a in made]
        history = [sent.body["messages"][0], GO, choice.message, *results]
        sdk.chat.completions.create(**{**sent.body, "messages": history}).close()
    assert chat_meaning(sent) == chat_meaning(rig.requests[-1])


def chat_meaning(request):
    """Without the spacing of arguments, and what the SDK's stream helper adds to a message."""
    for message in request.body["messages"]:
        for name in [name for name, value in message.items() if value is None]:
            del message[name]
        for call in message.get("tool_calls", ()):
            call.pop("index", None)
            function = call["function"]
            call["function"] = (function["name"], json.loads(function["arguments"]))
    return request.path, request.headers["Authorization"], request.body


@pytest.mark.parametrize("seed", range(20))
def test_messages(rig, seed):
    chance = random.Random(seed)
    events = MESSAGES.start(input_tokens=seed, output_tokens=1, cache_read_input_tokens=64)
    events[0]["message"].update(id="r", model="m")
    kinds = [*chance.choices(["text", "thinking", "redacted", "call"], k=4), "call"]
    for index, kind in enumerate(kinds):
        if kind == "call":
            events += MESSAGES.call("note", *arguments(chance), id=f"c{index}", index=index)
        elif kind == "redacted":
            events += MESSAGES.block(index, {"type": "redacted_thinking", "data": words(chance)})
        else:
            events += getattr(MESSAGES, kind)(*in_pieces(chance, words(chance)), index=index)
        events.append({"type": "ping"})
    events += MESSAGES.end("tool_use", output_tokens=30, cache_creation_input_tokens=seed)
    ours = our_reading(rig, MESSAGES, events)

    with client(rig, MESSAGES) as sdk:
        with sdk.messages.stream(model="m", max_tokens=9, messages=[GO]) as answer:
            theirs = answer.get_final_message()
        for mine, block in zip(ours.content, theirs.content, strict=True):
            if block.type == "text":
                assert mine == Text(block.text)
            elif block.type == "thinking":
                assert mine == Thinking(block.thinking, block.signature)
            elif block.type == "redacted_thinking":
                assert mine == Thinking("", block.data, redacted=True)
            else:
                assert mine == ToolCall(block.name, block.input, mine.id, block.id)
        counted = theirs.usage
        cache = counted.cache_read_input_tokens, counted.cache_creation_input_tokens
        assert ours.usage == Usage(counted.input_tokens, counted.output_tokens, *cache)
        assert ours.raw_stop_reason == theirs.stop_reason

        sent = rig.requests[1]
        results = [
            {"type": "tool_result", "tool_use_id": id, "content": a["text"], "is_error": False}
            for id, _, a in calls_of(ours)
        ]
        turn = {"role": "assistant", "content": theirs.content}
        history = [GO, turn, {"role": "user", "content": results}]
        sdk.messages.create(**{**sent.body, "messages": history}).close()
    again = rig.requests[-1]
    assert (sent.path, sent.body) == (again.path, again.body)
    assert sent.headers["content-type"] == again.headers["content-type"]
    # The API takes a key in either header.
    assert f"Bearer {sent.headers['x-api-key']}" == again.headers["Authorization"]
    at_vendor = Catalog({}, KEY).model("anthropic/m", base_url=None, idle_timeout=1, main=True)
    assert at_vendor.headers()["anthropic-version"] == again.headers["anthropic-version"]


@both_protocols
@pytest.mark.parametrize("level", ["off", "minimal", "low", "medium", "high", "xhigh", "max"])
@pytest.mark.parametrize("model_id", ["claude-haiku-4-5", "claude-opus-5"])
def test_requests_fit_the_sdks_types(rig, wire, level, model_id):
    @tool(tier="read_only")
    def note() -> Reply:
        """Take a picture."""
        return Reply([Text("Look."), Image("QUJD", "image/png")])

    write_agent(rig.root, "agent", tools="note", thinking_level=level)
    thought = wire.thinking("Hm.") if wire is MESSAGES else []  # OpenAI's own Chat shows none
    first = wire.reply(*thought, *wire.call("note", index=1))
    rig.run(wire, first, wire.says(), tools=[note], model=wire.model[:-1] + model_id)
    body = rig.requests[1].body
    # Validation drops the fields that the SDK doesn't know, so equality shows there are none.
    assert unrolled(REQUEST_TYPES[wire].validate_python(body)) == body


REQUEST_TYPES = {
    CHAT: TypeAdapter(CompletionCreateParamsStreaming),
    MESSAGES: TypeAdapter(MessageCreateParamsStreaming),
}


def unrolled(value):
    """Pydantic validates an Iterable only as it is read."""
    if isinstance(value, dict):
        return {name: unrolled(item) for name, item in value.items()}
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return value
    return [unrolled(item) for item in value]


@both_protocols
@pytest.mark.parametrize("status", [400, 401, 403, 404, 408, 409, 413, 422, 429, 500, 503, 529])
def test_we_retry_the_statuses_that_they_retry(rig, wire, status):
    answers = [whole(status, wire.error("any", "No."), retry_after_ms=1), whole(400)]
    rig.run(wire, *answers, options=Options())
    ours = len(rig.requests)
    rig.server.answers[:] = answers
    with client(rig, wire) as sdk, pytest.raises((openai.APIStatusError, anthropic.APIStatusError)):
        sdk = sdk.with_options(max_retries=1)
        api = sdk.chat.completions if wire is CHAT else sdk.messages
        api.create(model="m", max_tokens=9, messages=[GO])
    assert len(rig.requests) - ours == ours


@both_protocols
def test_attachments_schemas_and_caching_fit_the_sdks_types(wire):
    module = "openai_chat" if wire is CHAT else "anthropic"
    model = wire_model(module, "https://api.openai.com/v1", at_vendor=True, max_tokens=9999)
    fields = {
        "thinking_level": "low",
        "session_id": "s",
        "output_schema": shape_of(list[str] | None).for_model,
    }
    body = body_of(model, UserMessage(FILES), **fields)  # built, and never sent
    assert unrolled(REQUEST_TYPES[wire].validate_python(body)) == body
    assert json.dumps(body).count("QUJD") == len(model.inputs) and "json_schema" in str(body)
