"""Any conversation can go on with any model."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from ergo_runtime import FileStore
from ergo_runtime.messages import (
    AssistantMessage,
    File,
    Image,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    UserMessage,
)
from ergo_runtime.providers.model import ToolSpec
from ergo_runtime.sessions.thread import Thread

from . import request_rules as rules
from .model_server import CHAT, MESSAGES
from .model_server import rig_fixture as rig_fixture
from .openai_streams import MISTRAL, RESPONSES
from .wire_kit import NOTE, body_of, request, wire_model

RULES = {
    "openai_chat": rules.chat,
    "openai_responses": rules.responses,
    "anthropic": rules.messages,
    "mistral": rules.mistral,
    "gemini": rules.gemini,
    "bedrock": rules.converse,
    "pi_messages": rules.pi_messages,
}
TEXTS = ["", " \n", "Yes.", 'é"]}\u2028', "\ud800"]
IDS = [None, "c1", "abcDEF123", "functions.note:0", "a b|é", "x" * 500, "x" * 499 + "y"]
IMAGE = Image("QUJD", "image/png")
FILES = [IMAGE, File("QUJD", "application/pdf", "a  b.pdf"), File("QUJD", "audio/wav", "a.wav")]


def models():
    return {module: wire_model(module, id="claude-m") for module in RULES}


def block_from(chance, maker, number):
    """With a seal in the form that its maker's reader gives, and that names the maker."""
    seal, text = chance.choice([None, f"by-{maker}-"]), chance.choice(TEXTS)
    kind = chance.choice(["text", "thinking", "call", "call"])
    if kind == "call":
        name = chance.choice(["note", "", "a.b c", "n" * 99])
        seal = seal and maker in ("openai_responses", "gemini", "openai_chat") and f"fc{seal}"
        arguments = chance.choice([{}, {"text": text}])
        return ToolCall(name, arguments, f"call_{number}", chance.choice(IDS), None, seal or None)
    if maker == "openai_responses" and seal:
        sealed = {"type": "reasoning", "summary": [], "encrypted_content": seal}
        seal = json.dumps({"id": seal} | (sealed if kind == "thinking" else {}))
    if kind == "text":
        signs_text = maker in ("openai_responses", "gemini", "openai_chat", "pi_messages")
        return Text(text, seal if signs_text else None)
    if maker == "openai_chat" and seal:
        return Thinking("", json.dumps([{"data": seal}]), True)
    return Thinking(f"by-{maker}-{text}", seal, maker == "anthropic" and chance.random() < 0.3)


def logged_histories(seed, origins):
    """The messages before each request of one session, through crashes and changes of model."""
    chance, thread = random.Random(seed), Thread(0)
    thread.begin_run(0, ("agent",))
    for turn in range(chance.randrange(1, 8)):
        if not thread.messages or thread.calls or not isinstance(thread.messages[-1], ToolResult):
            for _ in range(chance.randrange(1, 3)):
                parts = [*map(Text, TEXTS), *FILES]
                thread.add(UserMessage(chance.choices(parts, k=chance.randrange(3))), 0)
        yield thread.messages
        maker = chance.choice(list(origins))
        content = [block_from(chance, maker, 9 * turn + n) for n in range(chance.randrange(5))]
        origin = chance.choice([origins[maker]] * 5 + [None])
        thread.add(AssistantMessage(content, model=f"p/{maker}", origin=origin), 0)
        calls = [block for block in content if isinstance(block, ToolCall)]
        for call in [*chance.sample(calls, len(calls)), ToolCall("stray", {}, "stray")]:
            if chance.random() < 0.8:
                output = chance.choices([*map(Text, TEXTS), IMAGE], k=chance.randrange(3))
                failed = chance.random() < 0.3
                thread.add(ToolResult(call.id, call.name, output, failed, call.provider_id), 0)


@pytest.mark.parametrize("module", RULES)
def test_h6_any_logged_history_becomes_a_valid_request(module):
    every = models()
    model, origins = every[module], {name: model.origin for name, model in every.items()}
    for seed in range(150):
        kept, earlier_ids = request(), []
        for messages in logged_histories(seed, origins):
            kept.messages[:], logged = messages, repr(messages)
            raw = b"".join(model.body(kept))
            ids = RULES[module](json.loads(raw))
            calls = [b for m in messages for b in m.content if isinstance(b, ToolCall)]
            assert len(ids) == len(calls) and ids[: len(earlier_ids)] == earlier_ids, seed
            assert not any(f"by-{other}-".encode() in raw for other in RULES if other != module)
            assert raw == b"".join(model.body(request(*messages))) and repr(messages) == logged
            earlier_ids = ids


def every_body(order):
    every = models()
    origins = {name: model.origin for name, model in every.items()}
    union = {"anyOf": [{"properties": dict.fromkeys("abcdef", True), "required": [*"fedcba"]}]}
    tools = [NOTE, ToolSpec("other", "", union)][::order]
    return [
        model.body(request(*messages, tools=tools, session_id="s"))
        for seed in range(5)
        for messages in logged_histories(seed, origins)
        for model in every.values()
    ]


def test_h13_another_process_sends_the_same_bytes():
    expected = str(every_body(1))
    root = Path(__file__).parents[__name__.count(".")]
    for seed, order in (("1", 1), ("2", -1)):
        code = f"import {__name__} as tests; print(tests.every_body({order}))"
        paths = os.pathsep.join([str(root), *sys.path])
        env = {**os.environ, "PYTHONHASHSEED": seed, "PYTHONPATH": paths}
        printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
        assert printed.strip() == expected


def test_h6_a_session_tours_the_providers(rig, tmp_path):
    settings, tour = (
        {"store": FileStore(tmp_path / "log")},
        [MESSAGES, RESPONSES, MISTRAL, CHAT] * 2,
    )
    checks = [rules.messages, rules.responses, rules.mistral, rules.chat] * 2
    for number, (wire, check) in enumerate(zip(tour, checks, strict=True)):
        call = wire.call("note", json.dumps({"text": str(number)}), id=f"c{number}", index=1)
        first = wire.reply(*wire.thinking(f"Thought {number}"), *call)
        played = rig.run(wire, first, wire.says(), **settings)
        settings["session"] = played.result.session_id
        sent = rig.requests[-1]
        assert len(check(sent.body)) == number + 1
        thoughts = [n for n in range(8) if f"Thought {n}".encode() in sent.raw]
        assert thoughts == list(range(number % 4, number + 1, 4))


@pytest.mark.parametrize("change", [{"id": "other"}, {"url": "http://127.0.0.1:10/v1"}])
def test_h3_seals_go_only_to_the_model_and_address_that_made_them(change):
    maker = wire_model("anthropic")
    reply = AssistantMessage([Thinking("Hm.", "seal"), Text("Yes.")], origin=maker.origin)
    history = [UserMessage([Text("Go.")]), reply, UserMessage([Text("On.")])]
    assert "seal" in str(body_of(maker, *history))
    assert "seal" not in str(body_of(wire_model("anthropic", **change), *history))


@pytest.mark.parametrize("module", RULES)
def test_h10_a_text_only_model_gets_notes(module):
    call = AssistantMessage([ToolCall("note", {}, "c")])
    history = [UserMessage(FILES), call, ToolResult("c", "note", [IMAGE])]
    sent = msgspec.json.encode(body_of(wire_model(module, inputs=frozenset()), *history))
    assert b"QUJD" not in sent and sent.count(b"left out: this model takes none") == 4
