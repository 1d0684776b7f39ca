"""What needs no SDK. `tests/slow/test_openai_client.py` uses the official one."""

import json
import random
from http.client import HTTPConnection

import pytest

from ergo_runtime import events
from ergo_runtime.messages import AssistantMessage, Text
from ergo_service.api.openai.replies import Narration

from .kit import call, script, slow, until

PATH = "/v1/chat/completions"


def asking(prompt, **more):
    return {"model": "lead", "messages": [{"role": "user", "content": prompt}], **more}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tools": [{"type": "function"}]}, "own tools"),
        ({"messages": [{"role": "assistant", "content": "Hi."}]}, "last message"),
        ({"messages": [{"role": "user", "content": [{"type": "text"}]}]}, "has no `text`"),
        ({"response_format": {"type": "json_schema"}}, "no json_schema"),
    ],
)
def test_what_an_agent_cannot_do_is_refused(api, change, cause):
    assert cause in api.post(PATH, asking("Hi.") | change, code=400)["error"]["message"]


def test_the_models_are_the_agents_that_the_caller_can_start(api):
    listed = [one["name"] for one in api.get("/v1/agents")["items"] if one["kind"] != "graph"]
    assert [model["id"] for model in api.get("/v1/models")["data"]] == listed
    unknown = api.post(PATH, asking("Hi.", model="nobody"), code=404)
    assert unknown["error"]["code"] == "model_not_found"
    assert api.get("/v1/models/nobody", code=404) == unknown


def test_search_finds_the_messages_that_a_request_brought(api):
    past = [{"role": "user", "content": "Of MEDLARS?"}, {"role": "assistant", "content": "Sorbs."}]
    body = asking("Go on.")
    session = api.post(PATH, body | {"messages": past + body["messages"]})["ergo"]["sessionId"]
    for word in ("medlars", "sorbs"):
        assert [one["id"] for one in api.get(f"/v1/sessions?q={word}")["items"]] == [session]


def test_no_address_is_fetched(api, puppet):
    image = {"type": "image_url", "image_url": {"url": f"{puppet.origin}/cat.png"}}
    assert api.post(PATH, asking([image]), code=400)["error"]["code"] == "unsupported"


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_its_run(api, stream):
    prompt = script(slow(30, f"Left {stream}."))
    connection = HTTPConnection("127.0.0.1", api.port)
    headers = {"Authorization": f"Bearer {api.token}", "Content-Type": "application/json"}
    connection.request("POST", PATH, json.dumps(asking(prompt, stream=stream)), headers)
    (run,) = until(lambda: [r for r in api.get("/v1/runs")["items"] if r["title"] == prompt])
    connection.close()
    assert api.wait(run)["status"] == "cancelled"


def test_a_paused_run_is_reported_and_a_repeated_request_gets_its_answer(api):
    body = asking(script(call("write", path="front.txt", content="x"), "Written."))
    key = {"Idempotency-Key": "front"}
    paused = api.post(PATH, body, headers=key)
    (choice,), note = paused["choices"], paused["ergo"]
    assert (choice["finish_reason"], note["status"]) == ("paused", "paused")
    assert note["runId"] in choice["message"]["content"]
    api.post(f"/v1/approvals/{note['approvals'][0]['id']}/approve")
    assert api.post(PATH, body, headers=key)["choices"][0]["message"]["content"] == "Written."


@pytest.mark.parametrize("seed", range(60))
def test_a_stream_ends_in_the_whole_reply_however_often_it_breaks_off(seed):
    chance, narration, source = random.Random(seed), Narration(), ("run", ("a",), 0)
    answer, heard = "".join(chance.choices("ab", k=6)), []
    attempts = ["".join(chance.choices("ab", k=chance.randrange(9))) for _ in range(seed % 3)]
    for text in [*attempts, answer[: chance.randrange(7)]]:
        heard.append(events.AttemptFailed(*source, 1, "", 0))
        heard += [events.TextDelta(*source, 1, text[at : at + 2]) for at in range(0, len(text), 2)]
    heard.append(events.Replied(*source, 2, AssistantMessage([Text(answer)])))
    sent = "".join(map(narration.hear, heard)) + narration.conclude(answer)
    assert sent.rpartition("starts again.]\n\n")[2] == answer
    assert sent == answer or not all(map(answer.startswith, attempts))
