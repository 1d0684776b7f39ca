import asyncio
import enum
import json
import random
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any, Literal, TypedDict

import msgspec
import pytest

from ergo_runtime import (
    Decision,
    FileStore,
    InputError,
    Options,
    Profile,
    RunFailed,
    RunPaused,
    Runtime,
    ask,
    tool,
)
from ergo_runtime.shapes import Misfit, shape_of
from ergo_runtime.testing import ScriptedModel, call

from .wire_kit import NOTE, body_of, wire_model

PROTOCOLS = [
    "anthropic",
    "bedrock",
    "gemini",
    "mistral",
    "openai_chat",
    "openai_responses",
    "pi_messages",
]


class Team(enum.Enum):
    BILLING = "billing"


@dataclass
class Ticket:
    title: str
    rank: int

    def __post_init__(self):
        assert self.rank > 0, "rank starts at 1"


@dataclass
class Brief:
    title: str


@dataclass
class Node:
    name: str
    children: list["Node"] = field(default_factory=list)


class Row(TypedDict):
    team: Team
    due: date


class Cat(msgspec.Struct, tag=True):
    lives: Annotated[int, msgspec.Meta(le=9)]


class Dog(msgspec.Struct, tag=True):
    pass


def asked(output, *replies, **options):
    model = ScriptedModel(replies)
    return Runtime(model=model, **options).sync(lambda r: ask(r, "Go.", output)), model


def holds(output, bad, good, value):
    """The bad answer is sent back, and the good one is taken and fits what the model was sent."""
    sent = shape_of(output).for_model
    wrap = (lambda v: {"result": v}) if [*sent["properties"]] == ["result"] else (lambda v: v)
    got, model = asked(output, json.dumps(wrap(bad)), json.dumps(wrap(good)))
    assert got == value and type(got) is type(value) and len(model.requests) == 2
    assert shape_of(sent).read(json.dumps(wrap(good))) and sent["type"] == "object"
    return model.requests[1].messages[-1].content[0].text


TICKET = {"title": "a", "rank": 1}
DEEP = {"name": "a", "children": [{"name": "b", "children": [{"name": "c"}]}]}
CASES = [
    (Ticket, {**TICKET, "rank": 0}, TICKET, Ticket("a", 1)),
    (Ticket | None, 3, None, None),
    (Brief | Ticket | None, {}, TICKET, Ticket("a", 1)),
    (list[Brief | Ticket], [3], [{"title": "b"}, TICKET], [Brief("b"), Ticket("a", 1)]),
    (Node, {"name": "a", "children": [{}]}, DEEP, Node("a", [Node("b", [Node("c")])])),
    (Node | Brief, {}, DEEP, Node("a", [Node("b", [Node("c")])])),
    (
        Row,
        {"team": "x", "due": "2030-01-02"},
        {"team": "billing", "due": "2030-01-02"},
        {"team": Team.BILLING, "due": date(2030, 1, 2)},
    ),
    (Cat | Dog, {"type": "Cat", "lives": 10}, {"type": "Cat", "lives": 9}, Cat(9)),
    (Literal["yes", "no"], "maybe", "no", "no"),
    (int | str, 1.5, "1", "1"),
    (bool, "true", False, False),
    (tuple[int, str], [1], [1, "a"], (1, "a")),
    ({"type": "array", "items": {"$ref": "#"}}, [[1]], [[[]]], [[[]]]),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case[0])[-40:])
def test_each_kind_of_type_is_validated_and_repaired(case):
    assert "doesn't fit" in holds(*case)


def test_pydantic_types_keep_their_validators_wherever_they_are():
    pydantic = pytest.importorskip("pydantic")

    class Part(pydantic.BaseModel, strict=True):
        size: int
        due: date | None = None
        parts: list["Part"] = pydantic.Field(default_factory=list)

        @pydantic.field_validator("size")
        @classmethod
        def even(cls, size):
            assert size % 2 == 0, "sizes are even"
            return size

    class Other(pydantic.BaseModel):
        name: str

    @pydantic.dataclasses.dataclass
    class Small:
        size: int = pydantic.Field(le=3)

    bad = {"size": 2, "parts": [{"size": 2, "parts": [{"size": 1}]}]}
    good = {"size": 2, "due": "2030-01-02", "parts": [{"size": 4}]}
    part = Part(size=2, due=date(2030, 1, 2), parts=[Part(size=4)])
    assert "sizes are even" in holds(Part, bad, good, part)
    holds(list[Part], [bad], [good], [part])
    holds(Part | None, bad, good, part)
    holds(Other | Part, bad, good, part)
    holds(Small, {"size": 4}, {"size": 3}, Small(3))
    holds(Annotated[int, pydantic.Field(ge=1)], 0, 1, 1)
    with pytest.raises(Misfit, match="parts"):  # the recorded schema goes all the way down too
        shape_of(shape_of(Part).schema).read('{"size":2,"parts":[{"size":2,"parts":[{}]}]}')


def test_repair_is_bounded():
    with pytest.raises(RunFailed, match="not JSON") as failure:
        asked(int, "no", "no", "1", options=Options(repairs=1))
    assert failure.value.code == "invalid-output"
    assert asked(int, "no", "no", "Here:\r\n```json\r\n1\r\n```")[0] == 1


def test_the_model_is_told_that_it_may_give_nothing():
    assert "nothing worth acting on" in str(asked(Ticket | None, "null")[1].requests[0])
    assert "nothing worth" not in str(asked(list[Ticket], "[]")[1].requests[0])


@pytest.mark.parametrize(
    "output",
    [
        *(asyncio.Lock, list[asyncio.Lock], [int], "Ticket", 3, Brief | asyncio.Lock),
        *({"type": "text"}, {"$schema": []}, {"$ref": "#"}, {"pattern": "("}),
        {"properties": {"a": {"items": {"$ref": "#/$defs/gone"}}}},
        {"properties": {"a": {"$ref": "other.json"}}},
    ],
    ids=str,
)
def test_an_unusable_output_fails_before_any_request(output):
    with pytest.raises(InputError):
        asked(output)


def test_any_answer_is_either_a_misfit_or_printable_json():
    dice, shape = random.Random(6), shape_of(Any)
    pieces = ["[", "]", '"', "\x9b", "\u2028", "\\", "\ud800", "1e999", "```\n", "\n", "1", ","]
    taken = 0
    for _ in range(3000):
        try:
            text = shape.read(
                dice.choice(['"{}"', "{}"]).format("".join(dice.choices(pieces, k=3)))
            )
        except Misfit:
            continue
        taken += 1
        assert text.isprintable() and json.loads(text) == shape.value(text)
    assert taken > 100
    with pytest.raises(Misfit):
        shape.read("[" * 100_000)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_calls_differ_only_in_their_data(protocol):
    model = ScriptedModel(["null"] * 2)
    runtime = Runtime(model=model)
    for data in ({"n": "first"}, {"n": "second"}):
        runtime.sync(lambda r, data=data: ask(r, data, Ticket | None, instructions="Sort it."))
    wire = wire_model(protocol, at_vendor=True)
    first, second = (b"".join(wire.body(request)) for request in model.requests)
    assert first.replace(b"first", b"second") == second
    assert first.index(b"Sort it.") < first.index(b"first")


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("tools", [[], [NOTE]])
@pytest.mark.parametrize("at_vendor", [True, False])
def test_every_protocol_tells_the_model_the_shape(protocol, tools, at_vendor):
    for output in (Ticket | None, Node, Cat | Dog, dict[str, Brief]):
        schema = shape_of(output).for_model
        body = body_of(wire_model(protocol, at_vendor=at_vendor), tools=tools, output_schema=schema)
        assert any(key in str(body) for key in ("rank", "children", "lives", "title"))
        assert "discriminator" not in str(body) and "#/ours" not in str(body)


@pytest.mark.parametrize("protocol", ["anthropic", "bedrock"])
def test_claude_is_held_only_to_what_it_can_be(protocol):
    def native(output):
        schema = shape_of(output).for_model
        body = body_of(wire_model(protocol, at_vendor=True), output_schema=schema)
        return bool(body.keys() & {"output_config", "outputConfig"})

    assert all(map(native, (Ticket | None, Row, list[Brief], Literal["a", "b"])))
    assert not any(map(native, (Node, Cat, dict, dict[str, int], list[Any], list[dict])))


def test_openai_gets_a_plain_type_in_strict_mode():
    wire = wire_model("openai_responses", at_vendor=True)
    form = body_of(wire, output_schema=shape_of(Row).for_model)["text"]["format"]
    assert form["strict"] and form["schema"]["properties"]["team"]["type"] == "string"


def test_ask_takes_data_literally_and_leaves_no_session_in_memory():
    model = ScriptedModel(["Hello.", "no", "no", "no"])
    runtime = Runtime(model=model)
    assert runtime.sync(lambda r: ask(r, "/etc is full", instructions="Help.")) == "Hello."
    with pytest.raises(RunFailed):
        runtime.sync(lambda r: ask(r, "Go.", int))
    assert model.requests[0].system == "Help." and not runtime.store._logs


@pytest.mark.parametrize("output", [Ticket | None, None])
def test_a_typed_run_goes_on_after_an_approval(tmp_path, output):
    @tool(tier="external")
    def send() -> None: ...

    def runtime(*script):
        return Runtime(tools=[send], model=ScriptedModel(script), store=FileStore(tmp_path / "s"))

    agent = Profile(name="a", instructions="", tools=("send",))
    with pytest.raises(RunPaused) as pause:
        runtime(call("send")).sync(lambda r: ask(r, "Go.", Ticket | None, agent=agent))
    result = pause.value.result
    yes = {result.approvals[0].id: Decision(True)}
    later = runtime("3", '{"result": null}')
    assert later.sync(lambda r: r.resume(result.session_id, yes, output=output).value()) is None
