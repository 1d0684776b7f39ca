import asyncio
import math
import time

import pytest

from ergo_runtime import Budget, Decision, InputError, tool
from ergo_runtime.errors import ProviderError
from ergo_runtime.events import Notice
from ergo_runtime.messages import AssistantMessage, Text, ToolCall, Usage
from ergo_runtime.testing import ScriptedModel, call

from .desk import desk_fixture  # noqa: F401
from .kit import BYPASS

THREE = call("subagent", tasks=[{"agent": "worker", "task": name} for name in "abc"])


def paid(part, cost=1.0):
    """A reply of 100 tokens, which lets the siblings start before it comes."""

    async def step(request):
        await asyncio.sleep(0.01)
        block = Text(part) if isinstance(part, str) else ToolCall(part.name, part.arguments)
        return AssistantMessage([block], model="x/m", usage=Usage(60, 40), cost=cost)

    return step


async def never(request):
    await asyncio.Event().wait()


def stopped(played):
    result = played.result
    return (result.status, result.exit_code, result.error_code) == ("stopped", 4, "budget")


def test_d4_parallel_children_cannot_slip_past_the_turns_together(desk):
    first = desk.start([paid(THREE), *[paid("found")] * 3], budget=Budget(turns=3))
    assert stopped(first) and len(first.model.requests) == 3
    assert stopped(again := desk.resume([])) and not again.model.requests
    last = desk.resume([paid("found"), paid("done")], budget=Budget(turns=5))
    assert (last.result.text, last.result.usage.total, last.result.cost) == ("done", 500, 5)
    assert last.tool_results[0].text.count("found") == 3


@pytest.mark.parametrize(("name", "limit"), [("tokens", 400), ("tokens", 4e2), ("cost", 4)])
def test_d4_tokens_and_money_are_shared_and_kept_over_a_crash(desk, name, limit):
    script = [paid(THREE), *[paid(call("send", to=to)) for to in "abc"]]
    assert stopped(desk.start(script, budget=Budget(**{name: limit}), policy=BYPASS))
    desk.forget_end()
    assert stopped(desk.resume([], budget=Budget(turns=99)))
    assert stopped(desk.resume([paid("ok")] * 3, budget=Budget(**{name: limit * 1.5})))
    desk.forget_end()
    assert (
        "of its budget of " + {"tokens": "600", "cost": "$6"}[name] in desk.resume([]).result.error
    )
    last = desk.resume([paid("done")], budget=Budget(**{name: math.inf}))
    assert (last.result.text, last.result.cost, sorted(desk.sent)) == ("done", 8, list("abc"))


def test_an_open_request_comes_before_the_budget(desk):
    script = [THREE, call("send", to="a")]
    assert desk.start(script, budget=Budget(turns=2)).result.status == "paused"
    assert stopped(desk.resume([], Decision(True))) and desk.sent == ["a"]


def test_each_run_in_a_session_has_its_own_budget(desk):
    session = desk.start(["one"], budget=Budget(turns=1)).result.session_id
    assert desk.start(["two"], budget=Budget(turns=1), session=session).result.text == "two"


def test_s17_tokens_are_estimated_when_the_server_gives_none(desk):
    played = desk.start([["word " * 4000, call("read", path="a")]], budget=Budget(tokens=4000))
    assert stopped(played) and played.result.usage is None


def test_s17_a_money_cap_stops_at_an_unknown_cost_and_goes_on_once_it_is_known(desk):
    played = desk.start([paid(call("read", path="a"), None)], budget=Budget(cost=5))
    assert stopped(played) and "can't be enforced: what x/m costs" in played.result.error
    assert stopped(desk.resume([paid(call("read", path="b"), None)]))
    played = desk.resume([paid(call("read", path="c")), paid("done")])
    assert (played.result.text, played.result.cost) == ("done", None)


def test_s17_a_run_that_ends_at_once_still_says_that_its_cap_did_not_hold(desk):
    assert "can't be enforced" in desk.start(["done"], budget=Budget(cost=5)).of(Notice)[0].text


@pytest.mark.parametrize("end", ["broken", "cancelled"])
def test_d4_a_request_that_gave_no_reply_is_counted(desk, end):
    class Model:
        def price(self, usage):
            return usage.total / 1000

        async def reply(self, request, deltas):
            deltas.text("word " * 4000)
            if end == "broken":
                raise ProviderError("It broke off.", retryable=True, retry_after=0)
            desk.run.cancel()
            await never(request)

    played = desk.start(Model(), budget=Budget(cost=4))
    assert stopped(played) if end == "broken" else played.result.status == "cancelled"
    assert played.result.spend[0].requests == 1 and played.result.cost > 4


def test_time_cuts_a_grandchilds_request_short_and_it_goes_on_later(desk):
    script = [call("subagent", agent="lead", task="x"), call("subagent", agent="worker", task="y")]
    assert stopped(desk.start([*script, never], budget=Budget(seconds=0.5)))
    assert stopped(again := desk.resume([])) and not again.model.requests
    last = desk.resume(["a", "b", "done"], budget=Budget(seconds=60))
    assert [request.agent for request in last.model.requests] == ["worker", "lead", "agent"]


def test_a_command_that_time_cut_short_is_not_run_again(desk, workspace):
    script = [[call("bash", command="echo x | tee -a log; sleep 99"), call("send", to="a")]]
    played = desk.start(script, budget=Budget(seconds=1.5), policy=BYPASS)
    assert stopped(played) and "Interrupted" in played.tool_results[0].text and not desk.sent
    assert desk.resume(["done"], budget=Budget(seconds=60)).result.text == "done"
    assert ((workspace / "log").read_text(), desk.sent) == ("x\n", ["a"])


def test_time_runs_out_even_if_no_step_ever_waits(desk):
    @tool(tier="read_only")
    async def hog() -> None:
        time.sleep(0.3)

    desk.give(hog)
    assert stopped(desk.start([call("hog"), "done"], budget=Budget(seconds=0.25)))


@pytest.mark.parametrize("answer", [Decision(True), None], ids=["yes", "later"])
def test_time_spent_waiting_for_a_human_does_not_count(desk, answer):
    async def approver(approval):
        await asyncio.sleep(0.7 * (approval.arguments["to"] == "a"))
        return answer

    model = ScriptedModel([[call("send", to="a"), call("send", to="b")], "done"])
    desk.start(model, budget=Budget(seconds=0.6), approver=approver)
    if answer is None:
        time.sleep(0.7)
        desk.resume(model, Decision(True), Decision(True))
    assert (desk.last.status, desk.sent) == ("completed", ["a", "b"])


@pytest.mark.parametrize("limit", [0, -1, 2.5, math.nan, -math.inf, "3"])
def test_a_bad_limit_is_named(limit):
    with pytest.raises(InputError, match="budget for turns"):
        Budget(turns=limit)
