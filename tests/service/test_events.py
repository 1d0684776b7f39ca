import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice

import pytest

from ..core.model_server import CHAT, END, HEAD, chunk
from .kit import Server, call, delegate, prepare, slow


def read(api, path, last=None, count=None):
    with api.events(path, {} if last is None else {"Last-Event-ID": str(last)}) as events:
        return list(islice(events, count))


def up_to(events, wanted):
    seen = []
    for event in events:
        seen.append(event)
        if wanted(event):
            return seen
    raise AssertionError(seen)


@pytest.fixture(scope="module")
def pair(server, puppet):
    """Two instances on one database."""
    with Server(server.ergo, *prepare(server.ergo, puppet)) as second:
        yield server.api, second.api


def test_streams_cut_at_random_on_two_instances_equal_a_replay(pair):
    dice, api = random.Random(7), pair[0]
    first = api.run("One.")
    session, ends = first["sessionId"], []
    path = f"/v1/sessions/{session}"

    def follow(seed):
        own, seen = random.Random(seed), []
        while not seen or seen[-1].get("text") != "The end.":
            last = {"Last-Event-ID": str(seen[-1]["id"] if seen else 0)}
            with own.choice(pair).events(f"{path}/events", last) as events:
                for event in islice((e for e in events if e["id"]), own.randint(1, 6)):
                    seen.append(event)
                    if event.get("text") == "The end.":
                        break
        return seen

    with ThreadPoolExecutor(3) as pool:
        followers = [pool.submit(follow, seed) for seed in range(3)]
        for turn in range(4):
            steps = (
                delegate("helper", call("bash", command=f"echo {turn} > cut.txt"), "Did."),
                "Ok.",
            )
            branch = {"after": ends[0]} if turn % 2 else {}
            run = dice.choice(pair).start(*steps, sessionId=session, **branch)
            told = read(dice.choice(pair), f"/v1/runs/{run['id']}/events")
            ends.append(next(e["parent"] for e in told if e["type"] == "run_started"))
            api.post(f"/v1/approvals/{told[-1]['approvals'][0]['id']}/approve")
            rest = read(dice.choice(pair), f"/v1/runs/{run['id']}/events", told[-1]["id"])
            assert (rest[-1]["type"], rest[-1]["status"]) == ("result", "completed")
        api.run("The end.", sessionId=session)
        seen = [follower.result() for follower in followers]
    replay = read(api, f"{path}/events", count=len(seen[0]))
    assert seen == [replay] * 3
    shown = api.get(f"{path}/transcript")
    by_seq = {event["id"]: event for event in replay}
    assert all(by_seq[event["seq"]] == event | {"id": event["seq"]} for event in shown["events"])
    assert [event["type"] for event in shown["events"]].count("run_started") == 3
    (fork,) = shown["forks"]
    assert (len(fork["heads"]), fork["index"], fork["heads"][2]) == (3, 2, shown["seq"])


def test_a_reader_who_joins_in_mid_reply_gets_the_text_so_far_once(pair, puppet, monkeypatch):
    go_on = threading.Event()

    def play(*_):
        yield HEAD + chunk(*CHAT.start(), *CHAT.text("one ", "two "))
        go_on.wait(60)
        yield chunk(*CHAT.text("three"), *CHAT.end()) + END

    monkeypatch.setattr(puppet, "play", play)
    path = f"/v1/runs/{pair[0].start('x')['id']}/events"
    with ExitStack() as stack:
        stack.callback(go_on.set)
        readers = []
        for api in pair * 2:  # the worker's instance and the other, each twice
            events = stack.enter_context(api.events(path))
            readers.append((events, up_to(events, lambda event: "two" in event.get("text", ""))))
        go_on.set()
        for events, told in readers:
            told += events
            text = "".join(event["text"] for event in told if event["type"] == "text_delta")
            assert text in ("one two ", "one two three")
            assert [event["type"] for event in told[-2:]] == ["replied", "result"]


def test_a_runs_stream_ends_in_a_result_and_then_has_nothing_more(api):
    busy = api.start(slow(1, "Slow."))
    queued = api.start("Never.", sessionId=busy["sessionId"])
    with api.events(f"/v1/runs/{queued['id']}/events") as events:
        api.post(f"/v1/runs/{queued['id']}/cancel")
        *_, never = events
    *_, done = read(api, f"/v1/runs/{busy['id']}/events")
    assert (never["type"], never["status"], done["text"]) == ("result", "cancelled", "Slow.")
    for last in (never, done):
        path = f"/v1/runs/{last['runId']}/events"
        api.get(path, headers={"Last-Event-ID": str(last["id"])}, code=204)
        assert api.get(f"{path}?after=999", code=409)["error"]["code"] == "beyond-log"
    with api.events(f"/v1/sessions/{busy['sessionId']}/events") as events:
        api("DELETE", f"/v1/sessions/{busy['sessionId']}")
        assert list(events)[-1] == done


def test_a_stalled_reader_holds_up_no_run_and_misses_no_durable_event(api, puppet, monkeypatch):
    session = api.run("Start.")["sessionId"]
    monkeypatch.setattr(puppet, "play", lambda *_: CHAT.says("word " * 200_000))
    with api.events(f"/v1/sessions/{session}/events") as events:
        for _ in range(5):
            assert api.run("x", sessionId=session, after=0)["status"] == "completed"
        last = api.get(f"/v1/sessions/{session}/transcript")["seq"]
        seen = [event for event in up_to(events, lambda event: event["id"] == last) if event["id"]]
    assert seen == read(api, f"/v1/sessions/{session}/events", count=len(seen))


def test_an_attachment_is_kept_apart_from_the_prompt_and_served_as_a_download(api):
    page = b"<script>alert(1)</script>"
    file = api.post("/v1/attachments?name=a.html", page)
    run = api.post("/v1/runs?wait=50", {"prompt": "Look.", "attachments": [file["id"]]})
    path = f"/v1/sessions/{run['sessionId']}"
    started = api.get(f"{path}/transcript")["events"][0]
    assert (started["prompt"], started["attachments"][0]["name"]) == ("Look.", "a.html")
    reply = api.request("GET", f"{path}/entries/1/parts/1")
    assert (reply.raw, reply.headers.get_content_type()) == (page, "text/plain")
    assert reply.headers["Content-Disposition"].startswith("attachment")
    api.get(f"{path}/entries/1/parts/2", code=404)
