import os
from dataclasses import dataclass

import pytest

from ergo_runtime import (
    Decision,
    FileStore,
    InputError,
    Profile,
    Program,
    Runtime,
    ToolContext,
    tool,
)
from ergo_runtime.testing import ScriptedModel, call


@dataclass
class Seats:
    count: int

    def __post_init__(self):
        if self.count % 2:  # no two faults read the same, as when they name the time
            raise ValueError(f"seats come in pairs ({os.urandom(4).hex()})")


@tool(tier="read_only")
async def book(context: ToolContext) -> str:
    """Book a table."""
    name = await context.ask("Who for?")
    return f"{name} {(await context.ask('How many?', Seats)).count}"


AGENT = Profile(name="host", instructions="", tools=("book",))


def echo(request):
    return request.messages[-1].text


@pytest.mark.parametrize("entry", [AGENT, Program(book)])
def test_each_answer_may_come_to_another_runtime_and_a_bad_one_is_asked_again(tmp_path, entry):
    def runtime(step):
        return Runtime(tools=[book], model=ScriptedModel([step]), store=FileStore(tmp_path / "s"))

    def answer(value):
        decisions = {result.approvals[0].id: Decision(True, answer=value)}
        return runtime(echo).sync(lambda r: r.resume(result.session_id, decisions))

    result = runtime(call("book")).run_sync(entry, "Go.")
    result = answer("Ada")
    with pytest.raises(InputError, match="can't take that"):
        answer({"count": "two"})
    result = answer({"count": 3})
    question = result.approvals[0].question
    assert question.prompt == "How many?" and "seats come in pairs" in question.problem
    assert answer(Seats(4)).text == "Ada 4"


def test_an_approver_that_never_learns_is_not_asked_for_ever():
    async def stubborn(approval):
        return Decision(True, answer="Ada" if "Who" in approval.question.prompt else {"count": 1})

    result = Runtime(tools=[book], approver=stubborn).run_sync(Program(book))
    assert result.status == "failed" and "seats come in pairs" in result.error
