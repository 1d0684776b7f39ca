import asyncio
import itertools
import time

import pytest

from ergo_runtime import InputError, MemoryStore, Options, Runtime, tool
from ergo_runtime.errors import ProviderError
from ergo_runtime.events import AttemptFailed, Notice
from ergo_runtime.messages import AssistantMessage, Text, ToolResult
from ergo_runtime.testing import ScriptedModel, call

from .kit import BYPASS, play, write_agent


@pytest.fixture(autouse=True)
def agent(root):
    write_agent(root, "agent", tools="todo", optional_tools="poll, step")


def test_the_turn_ceiling_is_hard(root):
    script = (["Still going.", call("todo", action="add", text="x")] for _ in itertools.count())
    played = play(root, script, options=Options(max_agent_turns=7))
    assert (played.result.status, played.result.exit_code) == ("stopped", 4)
    assert (len(played.model.requests), played.result.text) == (7, "Still going.")


@pytest.mark.parametrize("cycle", [["a"], ["a", "b"], ["a", "b", "c"]])
def test_l3_repeats_with_the_same_results_are_warned_of_then_stopped(root, cycle):
    played = play(root, (call("todo", action="list", text=text) for text in itertools.cycle(cycle)))
    assert (played.result.status, len(played.model.requests)) == ("stopped", 6 * len(cycle))
    assert "same results" in played.of(Notice)[0].text
    assert "same results" in played.model.requests[3 * len(cycle)].messages[-1].content[0].text


def test_l3_polling_with_changing_results_is_left_alone(root):
    counter = itertools.count()

    @tool(tier="read_only")
    async def poll() -> int:
        return next(counter)

    played = play(root, [call("poll")] * 30 + ["ok"], tools=[poll])
    assert played.result.status == "completed" and not played.of(Notice)


@pytest.mark.parametrize(
    ("reply", "status", "code"),
    [
        (AssistantMessage([Text("Half")], "length"), "stopped", 4),
        (
            AssistantMessage([Text("No."), call("todo", action="list")], "refusal", "filter"),
            "refused",
            1,
        ),
        (AssistantMessage([]), "failed", 1),
        (ProviderError("Bad key."), "failed", 1),
        (RuntimeError("bug"), "failed", 1),
    ],
)
def test_l2_no_failure_looks_like_a_success(root, reply, status, code):
    played = play(root, [reply])
    assert (played.result.status, played.result.exit_code) == (status, code)
    assert played.result.error and not played.tool_results and played.result.cost is None


def test_retries_are_bounded(root):
    script = [ProviderError("Busy.", retryable=True)] * 9
    played = play(root, script, options=Options(retries=2, max_retry_wait=0))
    assert [event.retry_in for event in played.of(AttemptFailed)] == [0, 0, None]


def test_the_todo_list_is_rebuilt_from_the_session(root):
    store = MemoryStore()
    adds = [call("todo", action="add", text=text) for text in ("a", "b")]
    first = play(root, [adds, "ok"], store=store).result
    script = [call("todo", action="toggle", id=2), call("todo", action="toggle", id=3), "ok"]
    toggled, wrong = play(root, script, store=store, session=first.session_id).tool_results
    assert toggled.text == "[ ] 1. a\n[x] 2. b" and wrong.is_error


@pytest.mark.parametrize("how", ["cancel", "consumer", "close", "swallowed"])
def test_h1_after_a_cancel_every_call_has_one_result(root, how):
    store, ran = MemoryStore(), []

    async def main():
        reached = asyncio.Event()

        @tool
        async def step(n: int) -> str:
            ran.append(n)
            if n == 2:
                reached.set()
                try:
                    await asyncio.sleep(60)
                except asyncio.CancelledError:
                    if how != "swallowed":
                        raise
            return "Interrupted, and said so" if n == 2 else "done"

        model = ScriptedModel([[call("step", n=n) for n in (1, 2, 3)]])
        async with Runtime(root, tools=[step], model=model, policy=BYPASS, store=store) as runtime:
            run = runtime.start("agent", "Go.")
            consumer = asyncio.ensure_future(run)
            await reached.wait()
            if how != "close":
                (consumer if how == "consumer" else run).cancel()
                await asyncio.wait([consumer])
        return await run

    result = asyncio.run(main())
    assert (result.status, ran) == ("cancelled", [1, 2])
    log = asyncio.run(store.read(result.session_id)).entries
    assert sum(isinstance(getattr(entry, "message", None), ToolResult) for entry in log) == 3
    messages = play(root, ["ok"], store=store, session=result.session_id).model.requests[0].messages
    texts = [message.text[:11] for message in messages if isinstance(message, ToolResult)]
    assert texts == ["done", "Interrupted", "Not started"] and len(messages) == 6


def test_a_blocking_tool_does_not_hold_up_a_cancel(root):
    @tool
    def step() -> None:
        time.sleep(600)

    async def main():
        model = ScriptedModel([call("step")])
        async with Runtime(root, tools=[step], model=model, policy=BYPASS) as runtime:
            run = runtime.start("agent", "Go.")
            asyncio.get_running_loop().call_later(0.05, run.cancel)
            return await run

    assert asyncio.run(main()).status == "cancelled"


def test_a_run_cancelled_at_once_asks_no_model(root):
    model = ScriptedModel(["ok"])

    async def main():
        async with Runtime(root, model=model) as runtime:
            run = runtime.start("agent", "Go.")
            run.cancel()
            return await run

    assert asyncio.run(main()).status == "cancelled" and not model.requests


def test_run_sync_can_be_called_again(root):
    runtime = Runtime(root, model=ScriptedModel(["one", "two"]))
    assert [runtime.run_sync("agent", "Go.").text for _ in range(2)] == ["one", "two"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"prompt": " "}, "empty"),
        ({"agent": "agnet"}, "Did you mean 'agent'"),
        ({"session": "nope"}, "no session"),
        ({"cwd": "gone"}, "not there"),
    ],
)
def test_bad_input_is_named(root, settings, cause):
    with pytest.raises(InputError, match=cause):
        play(root, ["ok"], **settings)


def test_nothing_starts_after_a_cancel_even_if_no_step_ever_waits(root):
    ran = []

    async def main():
        @tool
        async def step(n: int) -> None:
            ran.append(n)
            run.cancel()

        model = ScriptedModel([[call("step", n=1), call("step", n=2)], "ok"])
        async with Runtime(root, tools=[step], model=model, policy=BYPASS) as runtime:
            run = runtime.start("agent", "Go.")
            return (await run).status, len(model.requests)

    assert (*asyncio.run(main()), ran) == ("cancelled", 1, [1])


def test_a_tools_own_task_group_does_not_cancel_the_run(root):
    async def fail():
        raise ValueError

    @tool
    async def step() -> str:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())
        except* ValueError:
            pass
        return "coped"

    assert (
        play(root, [call("step"), "ok"], tools=[step], policy=BYPASS).result.status == "completed"
    )
