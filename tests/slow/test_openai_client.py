"""The official client, against the service's OpenAI-compatible front."""

import base64
import zlib

import openai
import pydantic
import pytest

from ..service.conftest import puppet as puppet
from ..service.conftest import server as server
from ..service.kit import TOKEN, call, delegate, script, status


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN) as made:
        yield made


def user(content):
    return [{"role": "user", "content": content}]


def png():
    def chunk(kind, data):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    head = chunk(b"IHDR", (1).to_bytes(4) * 2 + bytes([8, 0, 0, 0, 0]))
    return (
        b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b"")
    )


def test_agents_are_its_models(client, server):
    assert {"lead", "helper", "plain-model"} <= {model.id for model in client.models.list()}
    assert client.models.retrieve("lead").id == "lead"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("nobody")
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_earlier_messages_and_an_image_reach_the_model(client, puppet):
    image = f"data:image/png;base64,{base64.b64encode(png()).decode()}"
    last = [{"type": "text", "text": "And?"}, {"type": "image_url", "image_url": {"url": image}}]
    past = [{"role": "system", "content": "Be brief."}, *user("I am Ada.")]
    past.append({"role": "assistant", "content": "Hello, Ada."})
    done = client.chat.completions.create(model="lead", messages=past + user(last), temperature=0)
    assert done.choices[0].message.content == "You said: And?"
    system, asked, answered, latest = puppet.requests[-1].body["messages"]
    assert "You are lead." in system["content"] and "Be brief." not in system["content"]
    assert "Be brief." in str(asked) and "I am Ada." in str(asked)
    assert (answered["content"], latest["content"][1]["image_url"]["url"]) == ("Hello, Ada.", image)


def test_a_stream_has_only_the_entry_agents_words(client):
    messages = user(script(delegate("helper", "Inner."), "Outer."))
    with client.chat.completions.stream(model="lead", messages=messages) as stream:
        (choice,) = stream.get_final_completion().choices
    assert (choice.message.content, choice.finish_reason) == ("Outer.", "stop")


@pytest.mark.parametrize("streamed", [False, True])
def test_a_typed_answer_is_parsed(client, streamed):
    class Verdict(pydantic.BaseModel):
        fine: bool

    asked = {"model": "helper", "messages": user(script('```json\n{"fine": true}\n```'))}
    if streamed:
        with client.chat.completions.stream(**asked, response_format=Verdict) as stream:
            done = stream.get_final_completion()
    else:
        done = client.chat.completions.parse(**asked, response_format=Verdict)
    assert done.choices[0].message.parsed == Verdict(fine=True)


def test_a_stream_reports_a_pause(client, server):
    messages = user(script(call("write", path="x", content="x"), "Done."))
    chunks = list(client.chat.completions.create(model="lead", messages=messages, stream=True))
    run_id = chunks[-1].ergo["runId"]
    assert chunks[-1].choices[0].finish_reason == "paused"
    assert run_id in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert server.api.get(f"/v1/runs/{run_id}")["status"] == "paused"


@pytest.mark.parametrize("streamed", [False, True])
def test_a_failure_raises_and_is_not_sent_again(client, server, streamed):
    prompt = script(status(400), streamed)
    with pytest.raises(openai.APIError, match="Not now"):
        list(client.chat.completions.create(model="lead", messages=user(prompt), stream=streamed))
    assert [run["title"] for run in server.api.get("/v1/runs")["items"]].count(prompt) == 1
