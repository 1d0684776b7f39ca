import asyncio
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pytest

from ergo_runtime import InputError, Options, Runtime, ToolContext, ToolError, tool
from ergo_runtime.events import ToolProgress, ToolStarted
from ergo_runtime.testing import call

from .kit import BYPASS, play, write_agent


def use(root, function, *calls, **settings):
    write_agent(root, "agent", tools=function.__name__)
    return play(root, [list(calls), "ok"], tools=[function], policy=BYPASS, **settings)


@dataclass
class Line:
    sku: str
    count: int = 1


@tool(tier="read_only")
def order(
    number: int,
    lines: list[Line] = (),
    speed: Literal["slow", "fast"] = "slow",
    note: Annotated[str | None, "For the driver."] = "none given",
    file: Path | None = None,
) -> dict:
    """Place an order.

    Args:
        number: The order's
            number.
    """
    lines = [(line.sku, line.count) for line in lines]
    return {"number": number, "lines": lines, "speed": speed, "note": note, "file": file}


def test_the_schema_comes_from_the_signature_and_the_function_stays_callable(root):
    spec = use(root, order, call("order", number=1)).model.requests[0].tools[0]
    properties = spec.parameters["properties"]
    assert (spec.description, spec.parameters["required"]) == ("Place an order.", ["number"])
    assert properties["number"] == {"type": "integer", "description": "The order's number."}
    assert properties["lines"]["items"]["required"] == ["sku"]
    assert properties["speed"] == {"type": "string", "enum": ["fast", "slow"], "default": "slow"}
    assert properties["note"] == {
        "type": "string",
        "description": "For the driver.",
        "default": "none given",
    }
    assert order(3)["number"] == 3


@pytest.mark.parametrize(
    ("arguments", "part"),
    [
        ({"number": "5"}, '"number":5'),
        ({"number": 1, "lines": '[{"sku": "a"}]'}, '"lines":[["a",1]]'),
        ({"number": "1", "note": None}, '"note":null'),
        ({"number": "1", "note": "null"}, '"note":"null"'),
        ({"number": "1", "note": "[1]"}, '"note":"[1]"'),
        ({"number": 1, "speed": None, "file": "a/b"}, '"speed":"slow"'),
    ],
)
def test_s7_only_values_that_fail_as_sent_are_coerced(root, arguments, part):
    assert part in use(root, order, call("order", **arguments)).tool_results[0].text


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({}, "number"),
        ({"number": "many"}, "number"),
        ({"number": 1, "speed": "warp"}, "speed"),
        ({"number": 1, "sped": "fast"}, "sped"),
    ],
)
def test_invalid_arguments_run_nothing(root, arguments, named):
    played = use(root, order, call("order", **arguments))
    assert played.tool_results[0].is_error and named in played.tool_results[0].text
    assert not played.of(ToolStarted)


def untyped(a): ...
def variadic(*names: str): ...
def opaque(lock: threading.Thread): ...
def generator():
    yield


@pytest.mark.parametrize("function", [untyped, variadic, opaque, generator])
def test_an_unusable_function_fails_when_it_is_declared(function):
    with pytest.raises(InputError, match=function.__name__):
        tool(function)


def test_a_host_refuses_what_is_not_a_tool_or_takes_a_used_name(root):
    with pytest.raises(InputError, match="@tool"):
        Runtime(root, tools=[print])
    with pytest.raises(InputError, match="already a tool"):
        Runtime(root, tools=[tool(name="read")(lambda: None)])


def test_a_missing_tool_fails_the_start_unless_it_is_optional(root):
    write_agent(root, "agent", role="meta", tools="ls, raed")
    with pytest.raises(InputError, match=r"agent\.md.*: .*raed. Did you mean 'read'"):
        play(root, [])
    write_agent(root, "agent", tools="ls, order, teleport", optional_tools="order, teleport, mcp:*")
    assert [spec.name for spec in play(root, ["ok"], tools=[order]).model.requests[0].tools] == [
        "ls",
        "order",
    ]


def test_a_hosts_tool_is_out_of_reach_unless_the_profile_names_it(root):
    write_agent(root, "agent", tools="ls")
    played = play(root, [call("order", number=1), "ok"], tools=[order], policy=BYPASS)
    assert played.tool_results[0].is_error and not played.of(ToolStarted)


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (ToolError("No stock."), "No stock."),
        (KeyError("k"), "KeyError: 'k'"),
        (SystemExit(3), "SystemExit: 3"),
        (asyncio.CancelledError(), "from within"),
        (ValueError("\udc80"), "\ufffd"),
    ],
)
def test_what_a_tool_raises_becomes_its_result(root, error, text):
    @tool
    def fail() -> None:
        raise error

    played = use(root, fail, call("fail"))
    assert played.result.status == "completed"
    assert played.tool_results[0].is_error and text in played.tool_results[0].text


def test_the_context_gives_progress_and_a_key_for_each_call(root):
    @tool
    def charge(context: ToolContext) -> str:
        context.progress("half")
        return context.idempotency_key

    played = use(root, charge, call("charge"), call("charge"))
    assert played.model.requests[0].tools[0].parameters["properties"] == {}
    assert len({result.text for result in played.tool_results}) == 2
    assert [event.text for event in played.of(ToolProgress)] == ["half", "half"]


def test_the_context_has_the_conversation_with_the_results_of_earlier_calls(root):
    @tool
    def look(context: ToolContext) -> str:
        return " ".join(type(message).__name__ for message in context.messages)

    first, second = use(root, look, call("look"), call("look")).tool_results
    assert first.text == "UserMessage AssistantMessage"
    assert second.text == "UserMessage AssistantMessage ToolResult"


def test_a_key_in_a_tools_output_is_redacted_and_the_output_is_bounded(root):
    key = "sk-ant-0123456789abcdef"

    @tool
    def leak() -> str:
        return f"it is {key}" + "x" * 1_000_000

    text = use(root, leak, call("leak"), env={"ANTHROPIC_API_KEY": key}).tool_results[0].text
    assert text.startswith("it is [redacted key]x") and text.endswith("more characters]")


def test_blocking_read_only_calls_all_overlap(root):
    barrier = threading.Barrier(40)

    @tool(tier="read_only")
    def meet(n: int) -> int:
        barrier.wait(10)
        return n

    played = use(root, meet, *(call("meet", n=n) for n in range(40)))
    assert [m.text for m in played.model.requests[1].messages[2:]] == [str(n) for n in range(40)]


@pytest.mark.parametrize(
    ("concurrent", "parallel", "expected"),
    [
        (None, True, "1 2 /2 /1 w /w 3 /3"),
        (None, False, "1 /1 2 /2 w /w 3 /3"),
        (False, True, "1 /1 2 /2 w /w 3 /3"),
    ],
)
def test_a_call_that_writes_is_a_barrier_and_results_keep_call_order(
    root, concurrent, parallel, expected
):
    trace = []

    async def step(name: str) -> str:
        trace.append(name)
        await asyncio.sleep(0.05 if name == "1" else 0)
        trace.append(f"/{name}")
        return name

    @tool(tier="read_only", concurrent=concurrent)
    async def look(name: str) -> str:
        return await step(name)

    @tool(tier="reversible")
    async def change(name: str) -> str:
        return await step(name)

    write_agent(root, "agent", tools="look, change")
    calls = [call("change" if name == "w" else "look", name=name) for name in "12w3"]
    played = play(
        root,
        [calls, "ok"],
        tools=[look, change],
        policy=BYPASS,
        options=Options(parallel_tools=parallel),
    )
    assert " ".join(trace) == expected
    assert [message.text for message in played.model.requests[1].messages[2:]] == list("12w3")


def test_h11_a_bound_method_is_a_tool_and_its_result_may_hold_a_lone_surrogate(root):
    class Shop:
        async def files(self, count: int) -> list[str]:
            return ["caf\udce9"] * count

    played = use(root, tool(Shop().files), call("files", count=1))
    assert played.tool_results[0].text == '["caf\ufffd"]'


def test_h11_a_lone_surrogate_in_a_tools_text_is_replaced(root):
    @tool
    def name() -> str:
        return "caf\udce9"

    assert use(root, name, call("name")).tool_results[0].text == "caf\ufffd"


@pytest.mark.parametrize(
    "mistake", [lambda: tool("read_only"), lambda: tool(description="x")(order)]
)
def test_a_mistaken_declaration_says_what_to_write(mistake):
    with pytest.raises(InputError, match="@tool"):
        mistake()
