"""What a server's refusal is taken to mean, and what is done about it."""

from contextlib import nullcontext

import pytest

from ergo_runtime import FileStore, tool
from ergo_runtime.errors import ProviderError
from ergo_runtime.events import Notice
from ergo_runtime.messages import Image, Text, UserMessage
from ergo_runtime.tools.contract import Reply

from .kit import write_agent
from .model_server import CHAT, MESSAGES, stream, whole
from .model_server import rig_fixture as rig_fixture
from .openai_streams import RESPONSES, several_protocols
from .wire_kit import ask, request, wire_model


def error(message, status=400, **fields):
    return whole(status, {"error": {"message": message, **fields}})


def google(status, name, message, *details):
    return whole(
        status, {"error": {"code": status, "status": name, "message": message, "details": details}}
    )


def amazon(status, kind, message):
    return whole(status, {"message": message}, x_amzn_ErrorType=f"{kind}:http://internal/")


QUOTA = "You exceeded your current quota, please check your plan and billing details."
WORDINGS = {
    "no credit": [
        error(QUOTA, 429, code="insufficient_quota"),
        error("Your credit balance is too low to access the Anthropic API."),
        error("Insufficient Balance", 402),
        google(429, "RESOURCE_EXHAUSTED", QUOTA),
    ],
    "throttled": [
        error("Rate limit reached for tokens per min", 429, code="rate_limit_exceeded"),
        google(429, "RESOURCE_EXHAUSTED", QUOTA, {"retryDelay": "34.5s"}),
        amazon(429, "ThrottlingException", "Too many tokens, please wait before trying again."),
        amazon(400, "ThrottlingException", "Too many tokens per day"),
        stream([{"error": {"type": "throttlingException", "message": "Too many tokens"}}]),
    ],
    "down": [
        error("Overloaded", 529, type="overloaded_error"),
        google(503, "UNAVAILABLE", "The model is overloaded."),
        amazon(424, "ModelStreamErrorException", "An error occurred while streaming."),
    ],
    "context-overflow": [
        error("Too much.", code="context_length_exceeded"),
        error("prompt is too long: 213462 tokens > 200000 maximum"),
        error("Your input exceeds the context window of this model."),
        error("This endpoint's maximum context length is 8192 tokens."),
        error("This model's maximum prompt length is 131072 but the request contains more."),
        error("Please reduce the length of the messages or completion."),
        error("the request exceeds the available context size", 500),
        error("The input (9 tokens) is longer than the model's context length (8 tokens)."),
        error("Provider returned error", metadata={"raw": "prompt too long"}),
        google(400, "INVALID_ARGUMENT", "The input token count (9) exceeds the maximum (8)."),
        amazon(400, "ValidationException", "Input is too long for requested model."),
        whole(
            400, {"object": "error", "message": "too large for model with 8 maximum context length"}
        ),
        stream([{"error": "prompt too long; exceeded max context length"}]),
    ],
    "request-too-large": [whole(413)],
    "bad key": [
        error("Incorrect API key provided", 401),
        google(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
        amazon(403, "UnrecognizedClientException", "The security token is invalid."),
    ],
    "other": [
        whole(400),
        error("Invalid image signature in the response_format"),  # the request has none of them
        stream([{"error": {"type": "validationException", "message": "Malformed input"}}]),
    ],
}


@pytest.mark.parametrize(
    ("meaning", "answer"),
    [
        pytest.param(key, a, id=f"{key}-{n}")
        for key in WORDINGS
        for n, a in enumerate(WORDINGS[key])
    ],
)
def test_s15_wordings(rig, meaning, answer):
    rig.server.answers[:] = [answer]
    with pytest.raises(ProviderError) as raised:
        ask(wire_model("openai_chat", rig.server.url), request())
    failure = raised.value
    assert failure.retryable == (meaning in ("throttled", "down"))
    assert failure.throttled == (meaning == "throttled")
    assert failure.unavailable == (meaning in ("throttled", "down", "no credit"))
    assert failure.code == (meaning if "-" in meaning else "")
    assert (failure.fix == "Check the key.") == (meaning == "bad key")
    assert failure.retry_after == (34.5 if b"retryDelay" in answer[0] else None)
    assert len(rig.requests) == 1


@pytest.fixture
def session(rig, tmp_path):
    """Each run is on a new runtime, which knows only what the log says."""
    settings = {"store": FileStore(tmp_path / "log")}

    def run(wire, *answers, **more):
        played = rig.run(wire, *answers, **settings, **more)
        settings["session"] = played.result.session_id
        assert played.result.status == "completed", played.result.error
        return [notice.text for notice in played.of(Notice)]

    return run


@pytest.mark.parametrize(
    ("wire", "refusal"),
    [
        (MESSAGES, error("messages.1.content.0: Invalid `signature` in `thinking` block")),
        (RESPONSES, error("It could not be verified.", code="invalid_encrypted_content")),
    ],
)
def test_h3_refused_seals_stay_dropped_and_new_ones_are_kept(rig, session, wire, refusal):
    def thinks(seal):
        return wire.reply(*wire.thinking("Hm.", signature=seal), *wire.text("Yes.", index=1))

    session(wire, thinks("stale"))
    [notice] = session(wire, refusal, thinks("fresh"))
    assert "without the sealed reasoning" in notice and session(wire, wire.says()) == []
    assert [b"stale" in sent.raw for sent in rig.requests] == [False, True, False, False]
    assert b"fresh" in rig.requests[3].raw


def test_a_server_that_takes_no_reasoning_back_is_asked_once(rig, session):
    thinks = CHAT.reply(*CHAT.thinking("Hm."), *CHAT.call("note"))
    refusal = error("'messages.2': property 'reasoning_content' is unsupported")
    session(CHAT, thinks, refusal, thinks, CHAT.says())
    assert [b"Hm." in sent.raw for sent in rig.requests] == [False, True, False, False]


@several_protocols
def test_h10_only_the_rejected_image_is_left_out(rig, session, wire):
    pictures = ["Z29vZDE=", "YmFk", "Z29vZDI="]

    @tool(tier="read_only")
    def note() -> Reply:
        """Take a picture."""
        return Reply([Image(pictures.pop(0), "image/png")])

    call = wire.reply(*wire.call("note"))
    refusal = error("Could not process image")
    assert len(session(wire, call, call, refusal, wire.says(), tools=[note])) == 1
    session(wire, call, wire.says(), tools=[note])
    last = rig.requests[-1].raw
    assert b"YmFk" not in last and b"Z29vZDE=" in last and b"Z29vZDI=" in last
    assert b"image left out: the server refused it" in last


def test_h10_a_prompt_is_never_answered_without_its_own_attachment(rig):
    model = wire_model("openai_chat", rig.server.url)
    asked = request(UserMessage([Text("Is this a cat?"), Image("YmFk", "image/png")]))
    rig.server.answers[:] = [*[error("Could not process image")] * 2, CHAT.says()]
    with pytest.raises(ProviderError, match="again without the attachment"):
        ask(model, asked)
    asked.messages.append(UserMessage([Text("Then tell me of cats.")]))
    assert ask(model, asked).dropped == ("new attachments",)


def test_h10_older_images_go_too_if_that_is_not_enough(rig):
    model = wire_model("openai_chat", rig.server.url)
    asked = request(UserMessage([Image("b2xk", "image/png")]))
    rig.server.answers[:] = [CHAT.says(), whole(413), whole(413), CHAT.says()]
    asked.messages.extend([ask(model, asked), UserMessage([Image("bmV3", "image/png")])])
    asked.messages.append(UserMessage([Text("Never mind those.")]))
    assert ask(model, asked).dropped == ("attachments",)
    assert [sent.raw.count(b"base64") for sent in rig.requests] == [1, 2, 1, 0]


def test_s20_an_extra_stays_dropped(rig, session):
    write_agent(rig.root, "agent", tools="note", thinking_level="low")
    refusal = error("Your organization must be verified.", param="reasoning.summary")
    [notice] = session(RESPONSES, refusal, whole(500), RESPONSES.says())
    session(RESPONSES, RESPONSES.says())
    assert "must be verified" in notice and "reasoning.summary" in notice
    assert [sent.body["reasoning"] for sent in rig.requests[1:]] == [{"effort": "low"}] * 3


def test_s20_a_remedy_is_tried_once(rig):
    result = rig.run(CHAT, *[error("Unknown field stream_options")] * 5).result
    assert (result.status, len(rig.requests)) == ("failed", 2) and "Unknown field" in result.error


def test_s20_a_remedy_that_did_not_help_is_undone(rig):
    refusal = error("With reasoning_effort, an image is not allowed")
    rig.server.answers[:] = [refusal, refusal, CHAT.says()]
    asked = request(UserMessage([Image("QUJD", "image/png")]), thinking_level="low")
    asked.messages.append(UserMessage([Text("Never mind that.")]))
    assert ask(wire_model("openai_chat", rig.server.url), asked).dropped == ("new attachments",)
    assert rig.requests[-1].body["reasoning_effort"] == "low"


def test_s20_an_output_cap_that_overflows_the_window(rig):
    rig.server.answers[:] = [error("This model's maximum context length is 9."), CHAT.says()]
    ask(wire_model("openai_chat", rig.server.url, max_tokens=4000), request())
    assert [sent.body.get("max_tokens") for sent in rig.requests] == [4000, None]


def test_s20_a_refused_output_schema_moves_to_the_prompt(rig):
    rig.server.answers[:] = [error("output_config.format: not supported"), MESSAGES.says()]
    model = wire_model("anthropic", rig.server.url, at_vendor=True)
    ask(model, request(output_schema={"title": "Verdict", "type": "string"}))
    first, second = (sent.body for sent in rig.requests)
    assert "Verdict" in str(first["output_config"]) and "Verdict" not in str(first["system"])
    assert "Verdict" in str(second["system"]) and "output_config" not in second


@pytest.mark.parametrize(
    ("part", "tokens", "is_cut"),
    [
        (Text("plain words here " * 4000), 4096, True),
        (Text("plain words here " * 4000), 12_100, False),
        (Text(" " * 99_000 + "padded"), 1500, False),
        (Image("QUJD" * 99_000, "image/png"), 1500, False),
    ],
    ids=["cut", "whole", "spaces", "image"],
)
def test_s19_an_answer_to_a_prompt_that_was_cut_is_refused(rig, part, tokens, is_cut):
    rig.server.answers[:] = [CHAT.reply(*CHAT.text("Yes."), {"usage": {"prompt_tokens": tokens}})]
    model = wire_model("openai_chat", rig.server.url)
    with pytest.raises(ProviderError, match="OLLAMA_CONTEXT_LENGTH") if is_cut else nullcontext():
        assert ask(model, request(UserMessage([part]))).text == "Yes."


def test_s17_a_reply_without_usage_has_no_cost_even_at_a_known_price(rig):
    rig.server.answers[:] = [CHAT.says()]
    reply = ask(wire_model("openai_chat", rig.server.url, price=lambda usage: 0.0), request())
    assert (reply.usage, reply.cost) == (None, None)
