import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing
from itertools import islice

import pytest

from ergo_runtime.sessions.entries import Undone
from ergo_runtime.sessions.manage import fork
from ergo_service.callers import Caller
from ergo_service.errors import Unavailable
from ergo_service.feeds import Feeds

from .access_kit import named
from .events_kit import halting, is_halfway, overfill, read, up_to
from .kit import Client, Server, call, delegate, prepare, slow, status
from .storage_kit import header, with_store


def text_part(text):
    return {"type": "text", "text": text}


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
    for at, event in enumerate(replay[:-1], 1):  # from any place, as a replay skips earlier runs
        assert read(api, f"{path}/events", event["id"], len(replay) - at) == replay[at:]
    shown = api.get(f"{path}/transcript")
    by_seq = {event["id"]: event for event in replay}
    assert all(by_seq[event["seq"]] == event | {"id": event["seq"]} for event in shown["events"])
    assert [event["type"] for event in shown["events"]].count("run_started") == 3
    last = api.get(f"{path}/transcript?runs=2")
    rest = api.get(f"{path}/transcript?runs=2&before={last['earlier']}")
    assert [event["type"] for event in last["events"]].count("run_started") == 2
    assert (rest["events"] + last["events"], rest["earlier"]) == (shown["events"], None)
    (fork,) = rest["forks"] + last["forks"]
    assert (len(fork["heads"]), fork["index"], fork["heads"][2]) == (3, 2, shown["seq"])


def test_a_reader_who_joins_in_mid_reply_gets_the_text_so_far_once(pair, puppet, monkeypatch):
    with ExitStack() as stack:
        go_on = stack.enter_context(halting(puppet, monkeypatch))
        path, readers = f"/v1/runs/{pair[0].start('x')['id']}/events", []
        for api in pair * 2:  # the worker's instance and the other, each twice
            events = stack.enter_context(api.events(path))
            readers.append((events, up_to(events, is_halfway)))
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
    path = f"/v1/sessions/{session}/events"
    with api.events(path) as stalled:
        up_to(stalled, lambda event: event["type"] == "result")
        overfill(api, puppet, monkeypatch, session)
        with halting(puppet, monkeypatch):
            run = api.start("x", sessionId=session, after=0)
            with api.events(f"/v1/runs/{run['id']}/events") as prompt:
                up_to(prompt, is_halfway)
        api.wait(run)
        last = api.get(f"/v1/sessions/{session}/transcript")["seq"]
        seen = up_to(stalled, lambda event: event["id"] == last)
    durable = [event for event in seen if event["id"]]
    assert durable == read(api, path, 3, len(durable))
    assert not any(is_halfway(event) for event in seen), "its frames were kept for it"


def test_a_runs_stream_goes_on_through_throttling(pair):
    run = pair[0].start(status(429, "Streamed at last.", **{"Retry-After": "3600"}))
    with pair[1].events(f"/v1/runs/{run['id']}/events") as events:
        assert up_to(events, lambda event: event["type"] == "result")[-1]["retryAt"]
        pair[0].post(f"/v1/runs/{run['id']}/resume")
        rest = [event for event in events if event["id"]]
    assert [event["type"] for event in rest] == ["run_resumed", "replied", "result"]
    assert rest[-1]["text"] == "Streamed at last."


def test_a_token_revoked_at_one_instance_loses_its_stream_at_another(pair):
    here = named(pair[0])
    there = Client(pair[1].port, here.token)
    with there.events(f"/v1/sessions/{here.post('/v1/sessions', {})['id']}/events") as events:
        pair[0].post(f"/v1/tokens/{here.name}/revoke")
        assert list(events) == []


def test_earlier_messages_show_as_turns_in_a_session_and_in_its_fork(server, api):
    notes = {"type": "file", "file": {"filename": "n.txt", "file_data": "Tm90ZXMu"}}
    said = [("user", "Hi."), ("assistant", "Hello."), ("user", [text_part("Read."), notes])]
    body = {"model": "lead", "messages": [{"role": r, "content": c} for r, c in said]}
    session = api.post("/v1/chat/completions", body)["ergo"]["sessionId"]
    url = server.ergo.env.get("ERGO_DATABASE_URL") or next(server.ergo.home.rglob("ergo.db"))
    copy = with_store(url, lambda store: fork(store, session, 2))
    api.post("/v1/runs?wait=50", {"prompt": "Read.", "sessionId": copy, "agent": "lead"})
    for key, files in ((session, ["n.txt"]), (copy, [])):
        shown = api.get(f"/v1/sessions/{key}/transcript")["events"]
        user, agent, started, *rest = [event for event in shown if event["type"] != "branched"]
        assert (user["type"], user["text"]) == ("message_delivered", "Hi.")
        assert (agent["type"], agent["message"]["content"]) == ("replied", [text_part("Hello.")])
        assert (started["prompt"], started["parent"]) == ("Read.", 2)
        assert [file["name"] for file in started["attachments"]] == files
        assert [event["type"] for event in rest] == ["replied", "result"]
        streamed = [event | {"id": event["seq"]} for event in shown]
        for at in (0, 2, -1):
            after = streamed[at]["seq"] - 1
            assert (
                read(api, f"/v1/sessions/{key}/events", after, len(streamed[at:])) == streamed[at:]
            )


def test_a_read_that_is_given_up_as_too_slow_leaves_no_gap(new_database, monkeypatch):
    async def replay(store):
        lease = await store.create(header("slow"))
        await store.append([Undone((), (), seq=n, id=f"{n:08x}") for n in (1, 2)], 0, lease)
        await store.sync(lease)
        feeds, operator = Feeds(store.database, store.holds), Caller("", "", frozenset())
        async with aclosing(feeds.session_bursts("slow", operator, 0)) as bursts:
            await anext(bursts)

            async def too_slow(query):
                monkeypatch.undo()
                await store.database.read(query)
                raise Unavailable("The database is too slow.")

            monkeypatch.setattr(store.database, "read", too_slow)
            return [frame.seq for frame in await asyncio.wait_for(anext(bursts), 30)]

    assert with_store(new_database(), replay) == [1, 2]


def test_an_attachment_is_kept_apart_from_the_prompt_and_served_as_a_download(api):
    page = b"<script>alert(1)</script>"
    file = api.post("/v1/attachments?name=a.html", page)
    typed = "The file b.txt:\n\nis missing."
    run = api.post("/v1/runs?wait=50", {"prompt": typed, "attachments": [file["id"]]})
    path = f"/v1/sessions/{run['sessionId']}"
    started = api.get(f"{path}/transcript")["events"][0]
    assert (started["prompt"], [one["name"] for one in started["attachments"]]) == (
        typed,
        ["a.html"],
    )
    reply = api.request("GET", f"{path}/entries/1/parts/1")
    assert (reply.raw, reply.headers.get_content_type()) == (page, "text/plain")
    assert reply.headers["Content-Disposition"].startswith("attachment")
    api.get(f"{path}/entries/1/parts/2", code=404)
