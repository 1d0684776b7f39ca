import random

import pytest

from ergo_runtime import Options, Runtime
from ergo_runtime.compaction.window import named_window
from ergo_runtime.providers.config import ModelConfig

from .kit import write_agent
from .model_server import CHAT, ModelServer, whole
from .window_kit import PROTOCOLS, Enforcer, page

TASK = "Fetch every page, in order."


@pytest.fixture
def server(root):
    write_agent(root, "agent", tools="page")
    with ModelServer() as server:
        yield server


def runtime_on(root, enforcer, **settings):
    place = {"model": enforcer.wire.model, "base_url": enforcer.server.url, "env": {}}
    return Runtime(root, tools=[page], options=Options(max_agent_turns=600), **place, **settings)


@pytest.mark.parametrize(
    ("protocol", "counts"), [*((name, True) for name in PROTOCOLS), ("chat", False)]
)
def test_500_turns_in_a_window_that_nobody_has_named(root, server, protocol, counts):
    sizes = random.Random(5).choices([50, 500, 3000, 100_000], [40, 40, 19, 1], k=500)
    enforcer = Enforcer(server, protocol, 12_000, sizes, counts)
    result = runtime_on(root, enforcer).run_sync("agent", TASK)
    assert (result.text, result.error, len(enforcer.turns)) == ("Done.", None, 501)
    assert not enforcer.invalid
    for number, body in enumerate(enforcer.turns[1:], 1):
        assert TASK.encode() in body and f"</page {number}>".encode() in body
    assert 20 < enforcer.tally["summaries"] < 100
    assert enforcer.tally["refused"] <= (4 if counts else 50)


def test_s15_a_runtime_remembers_the_window_that_a_server_named(root, server):
    runtime = runtime_on(root, Enforcer(server, "chat", 8000, [2000] * 20))
    assert runtime.context_window("openai-chat/m") is None
    runtime.run_sync("agent", TASK)
    assert runtime.context_window("openai-chat/m") == 8000
    enforcer = Enforcer(server, "chat", 8000, [2000] * 20)
    assert runtime.run_sync("agent", TASK).text == "Done." and not enforcer.tally["refused"]


OVER_THE_RATE = "Request too large for m on tokens per min (TPM): Limit {1}, Requested {0}."


def test_a_request_that_no_wait_would_let_through_is_compacted(root, server):
    enforcer = Enforcer(server, "chat", 8000, [2000] * 20)
    enforcer.status, enforcer.words = 429, OVER_THE_RATE
    result = runtime_on(root, enforcer).run_sync("agent", TASK)
    assert (result.text, result.error) == ("Done.", None) and enforcer.tally["summaries"]


def test_a_request_that_no_wait_would_let_through_goes_to_a_fallback(root, server):
    refusal = whole(429, {"error": {"message": OVER_THE_RATE.format(9000, 8000)}})
    server.answers[:] = [refusal, CHAT.says()]
    place = {"model": "openai-chat/m", "base_url": server.url, "env": {}}
    runtime = Runtime(root, tools=[page], fallbacks=["openai-chat/spare"], **place)
    assert runtime.run_sync("agent", TASK).text == "Done."
    assert [sent.body["model"] for sent in server.requests] == ["m", "spare"]


def test_the_window_in_models_json_is_kept_to(root, server, tmp_path):
    (path := tmp_path / "models.json").write_text(
        '{"providers": {"openai-chat": {"models": [{"id": "m", "contextWindow": 8000}]}}}'
    )
    enforcer = Enforcer(server, "chat", 8000, [2000] * 20)
    result = runtime_on(root, enforcer, models=ModelConfig.read(path)).run_sync("agent", TASK)
    assert result.text == "Done." and set(enforcer.tally) == {"summaries"}


@pytest.mark.parametrize(
    "words",
    [
        "request (18021 tokens) exceeds the available context size (8192 tokens)",
        "prompt is too long: 213462 tokens > 8192 maximum",
        "input length and `max_tokens` exceed context limit: 7000 + 2000 > 8192, decrease it",
        "This model's maximum context length is 8,192 tokens. However, you requested 9000 tokens",
        "Input tokens exceed the configured limit of 8192 tokens. Your messages resulted in 9000",
        "This model's maximum prompt length is 8192 but the request contains 9000 tokens.",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
        "Prompt contains 9000 tokens, too large for model with 8192 maximum context length",
        "Your request exceeded model token limit: 8192 (requested: 9000)",
        "Range of input length should be [1, 8192]",
    ],
)
def test_s15_wordings_that_name_the_window(words):
    assert named_window(f"http://127.0.0.1:4000/v1 answered HTTP 400: {words}") == 8192
    assert named_window("http://127.0.0.1:4000/v1 answered HTTP 400: 9000 is too long") is None
