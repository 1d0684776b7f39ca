import asyncio
import shutil

import pytest

from ergo_runtime import Budget, Decision, InputError, MemoryStore, Runtime, tool
from ergo_runtime.events import MessageDelivered
from ergo_runtime.messages import ToolResult, text_of
from ergo_runtime.testing import call

from .desk import desk_fixture  # noqa: F401
from .kit import play, write_agent


def heard(played):
    """The last request's conversation."""
    messages = played.model.requests[-1].messages
    return ["result" if isinstance(m, ToolResult) else text_of(m) or "calls" for m in messages]


def send(desk, text, **settings):
    asyncio.run(desk.runtime().send(desk.last.session_id, text, **settings))


def test_a5_steering_lands_after_the_results_and_follow_ups_one_for_each_answer(desk):
    @tool(tier="read_only", concurrent=False)
    async def wait(n: int) -> None:
        await desk.run.follow_up(f"then {n}")
        await desk.run.steer(f"now {n}")

    desk.give(wait)
    played = desk.start([[call("wait", n=1), call("wait", n=2)], "A", "B", "C"])
    middle = ["now 1", "now 2", "A", "then 1", "B", "then 2"]
    assert heard(played) == ["Go.", "calls", "result", "result", *middle]
    assert len(played.of(MessageDelivered)) == 4 and played.result.unread == ()


def test_steering_that_comes_during_the_last_request_is_still_answered(desk):
    async def last(request):
        await desk.run.steer("Wait!")
        return "A"

    assert heard(desk.start([last, "B"])) == ["Go.", "A", "Wait!"]


def test_steering_goes_to_the_entry_agent_and_not_to_its_delegate(desk):
    async def working(request):
        await desk.run.steer("Hurry.")
        return call("read", path="a")

    played = desk.start([call("subagent", agent="worker", task="x"), working, "found", "done"])
    assert heard(played) == ["Go.", "calls", "result", "Hurry."]
    assert len(played.model.requests[2].messages) == 3


def test_a5_messages_outlast_a_pause_and_a_stop(desk):
    desk.start([call("send", to="a")], budget=Budget(turns=1))
    send(desk, "later", follow_up=True)
    send(desk, "now")
    assert desk.resume([]).result.unread == ("later", "now")
    assert desk.resume([], Decision(True)).result.unread == ("later",)
    played = desk.resume(["A", "B"], budget=Budget(turns=9))
    assert heard(played) == ["Go.", "calls", "result", "now", "A", "later"]


def test_a_message_that_a_run_never_read_is_reported_and_goes_to_the_next(desk):
    async def cancelled(request):
        await desk.run.follow_up("later")
        desk.run.cancel()
        await asyncio.Event().wait()

    result = desk.start([cancelled]).result
    assert (result.status, result.unread) == ("cancelled", ("later",))
    assert heard(desk.start(["A", "B"], session=result.session_id))[-2:] == ["A", "later"]


def test_a_copy_of_a_queued_message_is_not_delivered_again(desk):
    desk.start([call("send", to="a")])
    send(desk, "once")
    [queued] = desk.folder.glob("*.inbox/*")
    shutil.copy(queued, queued.with_stem(f"{queued.stem} (copy)"))
    assert heard(desk.resume(["done"], Decision(True))).count("once") == 1


def test_an_empty_message_or_an_unknown_session_is_refused(desk):
    desk.start(["done"])
    with pytest.raises(InputError, match="empty"):
        send(desk, " \n")
    with pytest.raises(InputError, match="no session"):
        asyncio.run(desk.runtime().send("nowhere", "Hello."))
    assert not list(desk.folder.glob("*.inbox"))


def test_an_inbox_takes_1000_messages_and_loses_none_when_it_is_full(root):
    write_agent(root, "agent", role="main", tools="none")
    store = MemoryStore()
    session = play(root, ["Ready."], store=store).result.session_id

    async def fill():
        runtime = Runtime(root, store=store)
        for number in range(1000):
            await runtime.send(session, str(number))
        with pytest.raises(InputError, match="1,000 messages"):
            await runtime.send(session, "One more.")

    asyncio.run(fill())
    played = play(root, ["Read."], session=session, store=store)
    assert heard(played)[3:] == [str(number) for number in range(1000)]
