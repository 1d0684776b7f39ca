import asyncio
from contextlib import suppress

import pytest

from ergo_runtime import Decision, InputError, Question, ToolContext, tool
from ergo_runtime.testing import call

from .desk import desk_fixture  # noqa: F401
from .kit import BYPASS

YES = Decision(True)
TEXT = {"type": "string"}
DATABASE = {"id": "db", "prompt": "Which?", "options": [{"value": "pg"}], "allowOther": False}
FORM = call("questionnaire", questions=[DATABASE, {"id": "name", "prompt": "Its name?"}])
DOWN = [call("subagent", agent="lead", task="x"), call("subagent", agent="worker", task="y")]


def says(answer):
    return Decision(True, answer=answer)


@pytest.fixture
def prompts(desk):
    """What the tool `book` asks, before it has its effect."""
    prompts = ["Seat?", "Meal?"]

    @tool(tier="external", asks=True)
    async def book(context: ToolContext) -> None:
        desk.sent.append([await context.put_question(Question(p, TEXT)) for p in prompts])

    desk.give(book)
    return prompts


def test_d7_a_grandchilds_question_waits_even_in_a_bypass_and_takes_only_a_fitting_answer(desk):
    [question] = desk.start([*DOWN, FORM], policy=BYPASS).result.approvals
    assert question.agents == ("agent", "lead", "worker")
    for wrong in (None, {"db": "pg"}, {"db": "other", "name": "x"}, {"db": "pg", "name": ""}):
        with pytest.raises(InputError, match="The question"):
            desk.resume([], says(wrong))
    played = desk.resume(["a", "b", "done"], says({"db": "pg", "name": "é"}))
    assert (played.result.text, played.tool_results[0].text) == ("done", '{"db":"pg","name":"é"}')


def test_a_declined_question_gives_the_model_the_reason(desk):
    desk.start([FORM])
    [result] = desk.resume(["ok"], Decision(False, "You choose.")).tool_results
    assert result.is_error and "You choose." in result.text


def test_parallel_children_each_get_their_own_answer(desk):
    desk.start([call("subagent", tasks=[{"agent": "worker", "task": t} for t in "ab"]), FORM, FORM])
    played = desk.resume(["1", "2", "done"], *(says({"db": "pg", "name": n}) for n in "AB"))
    heard = {r.messages[0].content[0].text: r.messages[-1].text for r in played.model.requests[:2]}
    assert '"A"' in heard["a"] and '"B"' in heard["b"]


def test_a_tool_that_asks_is_approved_once_and_has_its_effect_once(desk, prompts):
    assert desk.start([call("book")]).result.approvals[0].question is None
    assert desk.resume([], YES).result.approvals[0].question.prompt == "Seat?"
    assert desk.resume([]).result.approvals[0].question.prompt == "Seat?"
    assert desk.resume([], says("1A")).result.approvals[0].question.prompt == "Meal?"
    assert desk.resume(["done"], says("fish")).result.text == "done"
    assert desk.sent == [["1A", "fish"]]


def test_a4_an_answer_is_only_for_the_question_that_was_shown(desk, prompts):
    prompts[:] = ["Pay $5?"]
    desk.start([call("book")], policy=BYPASS)
    prompts[:] = ["Pay $500?", "Pay $500?"]
    assert desk.resume([], says("yes")).result.approvals[0].question.prompt == "Pay $500?"
    assert desk.resume([], says("no")).result.status == "paused"
    desk.resume(["done"], says("never"))
    assert desk.sent == [["no", "never"]]


def test_a3_a_crash_after_the_last_answer_is_of_unknown_outcome(desk, prompts):
    async def approver(approval):
        return says("any")

    desk.start([call("book"), "done"], policy=BYPASS, approver=approver)
    desk.forget_end(3)
    assert "before a crash" in desk.resume([]).result.approvals[0].reason
    assert "may already have had" in desk.resume(["ok"], Decision(False)).tool_results[0].text
    assert len(desk.sent) == 1


def test_a3_a_tool_that_gave_up_waiting_is_no_longer_safe_to_start_again(desk):
    @tool(tier="external", asks=True)
    async def hasty(context: ToolContext) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(context.put_question(Question("Now?", TEXT)), 0.05)

    async def absent(approval):
        await asyncio.Event().wait()

    desk.give(hasty)
    desk.start([call("hasty"), "done"], policy=BYPASS, approver=absent)
    desk.forget_end(3)
    assert "before a crash" in desk.resume([]).result.approvals[0].reason


def test_a_tool_with_effects_may_ask_only_if_it_says_so(desk):
    @tool(tier="external")
    async def rash(context: ToolContext) -> None:
        await context.put_question(Question("Now?", TEXT))

    desk.give(rash)
    assert "asks=True" in desk.start([call("rash"), "ok"], policy=BYPASS).tool_results[0].text
