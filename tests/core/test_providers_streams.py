"""What is read from a model's stream."""

import gzip
import json
import random

import pytest

from ergo_runtime.events import TextDelta, ThinkingDelta
from ergo_runtime.messages import Text, Thinking, Usage

from .model_server import CHAT, END, HEAD, MESSAGES, chunk, sse, stream, whole
from .model_server import rig_fixture as rig_fixture
from .openai_streams import RESPONSES, several_protocols

A, B = '{"text":"a"}', '{"text":"b"}'
fragment = CHAT.fragment


@several_protocols
def test_a_call_and_an_answer(rig, wire):
    first = wire.reply(*wire.text("Let", " me."), *wire.call("note", '{"te', 'xt":"a"}', index=1))
    played = rig.run(wire, first, wire.says())
    assert (played.result.status, played.result.text, rig.notes) == ("completed", "Done.", ["a"])
    assert [event.text for event in played.of(TextDelta)] == ["Let", " me.", "Done."]
    last = played.replies[-1]
    assert (last.model, last.raw_stop_reason, last.usage) == (wire.model, wire.stop, None)
    assert wire.calls_in(rig.requests[1].body) == [("c1", {"text": "a"})]
    assert wire.results_in(rig.requests[1].body) == [("c1", "a")]


@several_protocols
@pytest.mark.parametrize("index", [0, None])
def test_s1_two_calls_with_one_index(rig, wire, index):
    calls = [*wire.call("note", A, id="x", index=index), *wire.call("note", B, id="y", index=index)]
    rig.run(wire, wire.reply(*calls), wire.says())
    assert wire.calls_in(rig.requests[1].body) == [("x", {"text": "a"}), ("y", {"text": "b"})]


@pytest.mark.parametrize(
    "later",
    [
        {"index": 0},
        {},
        {"index": 0, "id": "changed"},
        {"index": 0, "id": "", "name": ""},
        {"index": 0, "id": "x", "name": "note"},
        {"index": 0, "name": "note"},
    ],
)
def test_s2_later_fragments_extend_the_open_call(rig, later):
    rest = [fragment(piece, **later) for piece in (':"}', '{a"}', "")]
    rig.run(CHAT, CHAT.reply(fragment('{"text"', "note", id="x", index=0), *rest), CHAT.says())
    assert CHAT.calls_in(rig.requests[1].body) == [("x", {"text": "}{a"})]


@pytest.mark.parametrize("place", [lambda n: {"index": n}, lambda n: {"index": 0, "id": f"c{n}"}])
def test_s2_interleaved_calls(rig, place):
    starts = [fragment('{"text":', "note", **{"id": f"c{n}", **place(n)}) for n in (0, 1)]
    ends = [fragment('"a"}', **place(0)), fragment('"b"}', **place(1))]
    rig.run(CHAT, CHAT.reply(*starts, *ends), CHAT.says())
    assert CHAT.results_in(rig.requests[1].body) == [("c0", "a"), ("c1", "b")]


def test_a_name_in_pieces_and_arguments_as_an_object(rig):
    events = [fragment(None, "no", id="x", index=0), fragment({"text": "a"}, "te", index=0)]
    rig.run(CHAT, CHAT.reply(*events), CHAT.says())
    assert rig.notes == ["a"]


@several_protocols
@pytest.mark.parametrize("second_index", [0, 1])
@pytest.mark.parametrize("id", [None, "call_0"])
def test_s3_missing_and_repeated_ids(rig, wire, id, second_index):
    two = wire.reply(*wire.call("note", A, id=id), *wire.call("note", B, id=id, index=second_index))
    rig.run(wire, two, wire.reply(*wire.call("note", '{"text":"c"}', id=id)), wire.says())
    ids = [id for id, _ in wire.calls_in(rig.requests[2].body)]
    assert len(set(ids)) == 3 and all(ids) and sorted(rig.notes) == ["a", "b", "c"]
    assert wire.results_in(rig.requests[2].body) == list(zip(ids, "abc", strict=True))


@several_protocols
def test_s4_the_content_decides_whether_to_go_on(rig, wire):
    calls = wire.reply(*wire.call("note", A), reason=wire.stop)
    reason = wire.stop if wire is RESPONSES else "tool_use"
    played = rig.run(wire, calls, wire.reply(*wire.text("Done."), reason=reason))
    assert (played.result.status, rig.notes, len(rig.requests)) == ("completed", ["a"], 2)


@several_protocols
def test_s5_nothing_runs_from_a_reply_cut_at_the_output_limit(rig, wire):
    calls = [*wire.call("note", A), *wire.call("note", '{"text":"b', id="c2", index=1)]
    rig.run(wire, wire.reply(*calls, reason=wire.length), wire.says())
    body = rig.requests[1].body
    assert rig.notes == [] and wire.calls_in(body) == [("c1", {"text": "a"}), ("c2", {})]
    assert ["cut off" in text for _, text in wire.results_in(body)] == [True, True]


@several_protocols
@pytest.mark.parametrize("raw", ['{"text":"a","tags":["x', "[1]", A + B, '{"times":NaN}'])
def test_s6_broken_arguments_never_run(rig, wire, raw):
    rig.run(wire, wire.reply(*wire.call("note", raw)), wire.says())
    body = rig.requests[1].body
    assert rig.notes == [] and wire.calls_in(body) == [("c1", {})]
    assert raw in wire.results_in(body)[0][1]


@several_protocols
@pytest.mark.parametrize("depth", [101, 5000])
def test_s6_arguments_nested_too_deeply(rig, wire, depth):
    raw = '{"tags":' + "[" * depth + "]" * depth + "}"
    played = rig.run(wire, wire.reply(*wire.call("note", raw)), wire.says())
    assert (played.result.status, rig.notes) == ("completed", [])
    assert wire.calls_in(rig.requests[1].body) == [("c1", {})]


@several_protocols
@pytest.mark.parametrize(
    ("pieces", "noted"),
    [
        ([], "none"),
        ([" "], "none"),
        (['{"text":"5","tags":null}'], "5"),
        (['{"text":"[]","times":"5","tags":"[\\"x\\"]"}'], ("[]", 5, ["x"])),
    ],
)
def test_s7_empty_and_stringly_arguments(rig, wire, pieces, noted):
    rig.run(wire, wire.reply(*wire.call("note", *pieces)), wire.says())
    assert rig.notes == [noted]


def test_s10_odd_chat_chunks(rig):
    odd = ["null", "7", {}, {"choices": None}, {"choices": [None]}, {"choices": [{"delta": None}]}]
    parts = [{"type": "thinking", "thinking": [{"text": "3"}]}, {"type": "text", "text": "b"}]
    events = [
        CHAT.delta(content="a", reasoning="1", tool_calls=None),
        CHAT.delta(reasoning="2", reasoning_content="2"),
        CHAT.delta(content=parts, tool_calls=[{"index": 0}]),
    ]
    played = rig.run(CHAT, CHAT.reply(*odd, {"type": "news"}, *events))
    assert played.replies[0].content == [Thinking("123", "reasoning_content"), Text("ab")]
    assert isinstance(played.of((TextDelta, ThinkingDelta))[0], ThinkingDelta)
    assert (played.thought, played.streamed) == ("123", "ab")


def test_s10_odd_messages_events(rig):
    unknown = {"type": "input_json_delta", "partial_json": "{}"}
    events = [
        "null",
        {"type": "news", "delta": "of another shape"},
        *MESSAGES.block(0, {"type": "thinking", "thinking": "1"}),
        *MESSAGES.block(1, {"type": "server_tool_use", "id": "s", "name": "note"}, unknown),
        *MESSAGES.block(2, {"type": "text", "text": "a"}, {"type": "citations_delta"}),
        MESSAGES.text("b", index=3)[1],
        *MESSAGES.block(4, {"type": "tool_use", "id": "t", "name": "note", "input": {"text": "c"}}),
    ]
    played = rig.run(MESSAGES, MESSAGES.reply(*events), MESSAGES.says())
    assert played.replies[0].content[:3] == [Thinking("1"), Text("a"), Text("b")]
    assert (played.thought, played.streamed, rig.notes) == ("1", "abDone.", ["c"])


@several_protocols
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_s11_any_cutting_of_the_bytes_gives_the_same_events(rig, wire, ending):
    pieces = ["é\u2028😀", "\u2029\x85", "\r\n\n"]
    events = [*wire.start(), *wire.thinking("hm…"), *wire.text(*pieces, index=1), *wire.end()]
    raw = sse(*(e if isinstance(e, str) else json.dumps(e, ensure_ascii=False) for e in events))
    raw, chance = raw.replace(b"\n", ending), random.Random(11)
    inside = [raw.index("😀".encode()) + 2, raw.index(ending) + 1]
    for _ in range(3):
        cuts = sorted({*inside, *chance.sample(range(1, len(raw)), 15)})
        parts = [raw[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        played = rig.run(wire, [HEAD, *(s for part in parts for s in (chunk(part), 0.001)), END])
        assert [event.text for event in played.of((TextDelta, ThinkingDelta))] == ["hm…", *pieces]
        assert played.result.text == "".join(pieces)


@several_protocols
@pytest.mark.parametrize("reason", [None, "never_heard_of"])
def test_s12_a_refusal_is_its_own_outcome(rig, wire, reason):
    reason = reason or wire.refusal
    played = rig.run(wire, wire.reply(*wire.call("note", A), reason=reason))
    assert (played.result.status, rig.notes, len(rig.requests)) == ("refused", [], 1)
    assert reason in played.result.error


def test_s12_a_refusal_field(rig):
    result = rig.run(CHAT, CHAT.reply(CHAT.delta(refusal="I can't."))).result
    assert (result.status, result.text) == ("refused", "I can't.")


def test_s16_chat_usage(rig):
    early = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 60}}
    late = {"completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 4}}
    finish, done = CHAT.end()
    text = {**CHAT.delta(content="a"), "usage": {**early, "completion_tokens": 1}}
    answer = [HEAD + chunk(text, text, finish), 0.02, chunk({"usage": late}, done) + END]
    assert rig.run(CHAT, answer).result.usage == Usage(40, 9, 60, 0)


def test_s16_messages_usage(rig):
    cache = {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 5}
    start = MESSAGES.start(input_tokens=10, output_tokens=1, **cache)
    end = MESSAGES.end(input_tokens=12, output_tokens=9, cache_read_input_tokens=None)
    played = rig.run(MESSAGES, stream([*start, *MESSAGES.text("a"), *end]))
    assert played.result.usage == Usage(12, 9, 60, 5)


@several_protocols
def test_h11_surrogates_in_a_stream(rig, wire):
    events = [
        *wire.thinking("t\ud83d", "\ude00"),
        *wire.text("a\ud83d", "\ude00b\udc00", "\ud83d", "c\ud83d", index=1),
        *wire.call("note", '{"text":"\ud83d', '\ude00\\ud800\udfff!"}', id="c\ud800", index=2),
    ]
    played = rig.run(wire, wire.reply(*events), wire.says(), context="x\ud800y")
    assert played.replies[0].text == "a😀b\ufffd\ufffdc\ufffd"
    assert (played.thought, played.streamed) == ("t😀", played.replies[0].text + "Done.")
    assert rig.notes == ["😀\ufffd\ufffd!"]
    assert "x\ufffdy" in rig.requests[1].raw.decode()


@several_protocols
def test_h11_bytes_that_are_not_utf8(rig, wire):
    events = sse(*wire.text("caf#!")).replace(b"#", b"\xe9")
    assert rig.run(wire, wire.reply(events)).result.text == "caf\ufffd!"


@several_protocols
def test_a_large_argument_in_small_pieces(rig, wire):
    call = wire.call("note", '{"text":"', *["x" * 128] * 2**13, '"}')
    played = rig.run(wire, wire.reply(*call), wire.says())
    assert (played.result.status, rig.notes) == ("completed", ["x" * 2**20])
    assert wire.calls_in(rig.requests[1].body) == [("c1", {"text": "x" * 2**20})]


@several_protocols
def test_a_whole_reply_to_a_streamed_request(rig, wire):
    if wire is RESPONSES:
        items = [wire.text("Hi."), wire.call("note", A), wire.call("note", B, id="c2", index=1)]
        body = {"object": "response", "output": [events[-1]["item"] for events in items]}
    elif wire is not MESSAGES:
        calls = [{"id": "c", "function": {"name": "note", "arguments": raw}} for raw in (A, B)]
        body = {"choices": [{"message": {"content": "Hi.", "tool_calls": calls}}]}
    else:
        calls = [{"type": "tool_use", "name": "note", "input": json.loads(raw)} for raw in (A, B)]
        body = {"type": "message", "content": [{"type": "text", "text": "Hi."}, *calls]}
    spaced = json.dumps(body, indent=1).replace("\n", "\n\n").encode()
    played = rig.run(wire, whole(200, spaced), wire.says())
    assert (played.streamed, sorted(rig.notes)) == ("Hi.Done.", ["a", "b"])


@pytest.mark.parametrize("zipped", [False, True])
def test_a_reply_that_outruns_its_reader_arrives_whole_and_so_does_the_next(rig, zipped):
    padding = [b": " + b"x" * 1000 + b"\n\n"] * 2000
    events = [*CHAT.start(), *padding, *CHAT.call("note", A), *CHAT.end()]
    first = [HEAD + b"".join(map(chunk, events)) + END]
    if zipped:
        first = whole(200, gzip.compress(sse(*events)), Content_Encoding="gzip")
    played = rig.run(CHAT, first, CHAT.says())
    assert (played.result.text, rig.notes, len(rig.requests)) == ("Done.", ["a"], 2)
