"""User code that `mypy --strict` must accept. Each `type: ignore` is an error that it must find."""

from dataclasses import dataclass
from typing import Literal, assert_never, assert_type

from ergo_agent import default_runtime
from ergo_runtime import (
    AssistantMessage,
    Binding,
    Deltas,
    Event,
    MemoryStore,
    Profile,
    Request,
    Result,
    Runtime,
    Text,
    ToolContext,
    ask,
    events,
    tool,
)


@dataclass
class Ticket:
    title: str


class Own:
    async def reply(self, request: Request, deltas: Deltas) -> AssistantMessage:
        return AssistantMessage([Text(request.system)])


def resolve(agent: Profile, tenant: str) -> Binding:
    return Binding(instructions=agent.instructions + tenant, model=Own())


@tool(tier="read_only")
async def confirm(context: ToolContext[Ticket]) -> int:
    assert_type(context.deps, Ticket)
    assert_type(await context.ask("Which?", Ticket | None), Ticket | None)
    return await context.ask("How many?", int)


async def main() -> None:
    runtime = Runtime(model=Own(), store=MemoryStore(), resolve=resolve, tools=[confirm])
    assert_type(await ask(runtime, "data"), str)
    assert_type(await ask(runtime, "data", Ticket, instructions="Sort."), Ticket)
    assert_type(await ask(runtime, "data", list[Ticket]), list[Ticket])
    assert_type(await ask(runtime, "data", Ticket | None), Ticket | None)
    assert_type(await ask(runtime, "data", Literal["a", "b"]), Literal["a", "b"])
    assert_type(await runtime.start("agent", "Go.").value(), str)
    assert_type(await runtime.start("agent", "Go.", output=Ticket).value(), Ticket)
    assert_type(await runtime.start("agent", "Go.", output=Ticket | None).value(), Ticket | None)
    assert_type(await runtime.start("agent", "Go.", output={"type": "object"}), Result)
    assert_type(runtime.sync(lambda runtime: ask(runtime, "data", Ticket)), Ticket)
    assert_type(default_runtime().run_sync("Go."), Result)
    await ask(runtime, "data", instuctions="Sort.")  # type: ignore[call-overload]
    Runtime(model=object())  # type: ignore[arg-type]


def forgetful(event: Event) -> None:
    match event:
        case Result():
            pass
        case _:
            assert_never(event)  # type: ignore[arg-type]


def exhaustive(event: Event) -> None:
    match event:
        case events.RunStarted() | events.RunResumed() | events.Result():
            assert_type(event.session_id, str)
        case events.TextDelta() | events.ThinkingDelta() | events.Notice():
            assert_type(event.text, str)
        case events.AgentStarted() | events.AgentFinished() | events.MessageDelivered():
            pass
        case events.AttemptFailed() | events.ModelChanged() | events.Replied() | events.Compacted():
            pass
        case events.ToolStarted() | events.ToolProgress() | events.ToolFinished():
            pass
        case events.ApprovalRequested() | events.ApprovalDecided():
            pass
        case events.Proposed() | events.Reported():
            pass
        case _:
            assert_never(event)
