"""The tests that every protocol shares, run over Gemini, Bedrock Converse and Pi Messages."""

import random
from functools import wraps

import pytest

from ergo_runtime.events import AttemptFailed, TextDelta, ThinkingDelta
from ergo_runtime.providers import eventstream, sse

from . import test_providers_failures as failures
from . import test_providers_streams as streams
from .cloud_streams import CONVERSE, GEMINI, PI, prelude
from .model_server import END, HEAD, HOLD, chunk
from .model_server import rig_fixture as rig_fixture
from .model_server import sse as to_bytes


def over(*wires):
    return pytest.mark.parametrize("wire", wires, ids=lambda wire: type(wire).__name__)


def shared(test, *wires):
    @wraps(test)
    def again(**arguments):
        test(**arguments)

    again.pytestmark = [mark for mark in test.pytestmark if mark.args[0] != "wire"]
    return over(*wires or (GEMINI, CONVERSE, PI))(again)


test_a_call_and_an_answer = shared(streams.test_a_call_and_an_answer)
test_s1 = shared(streams.test_s1_two_calls_with_one_index)
test_s3 = shared(streams.test_s3_missing_and_repeated_ids)
test_s4 = shared(streams.test_s4_the_content_decides_whether_to_go_on)
test_s5 = shared(streams.test_s5_nothing_runs_from_a_reply_cut_at_the_output_limit)
test_s6 = shared(streams.test_s6_broken_arguments_never_run)
test_s6_nesting = shared(streams.test_s6_arguments_nested_too_deeply)
test_s7 = shared(streams.test_s7_empty_and_stringly_arguments)
test_s8 = shared(failures.test_s8_a_cut_stream_is_retried_and_forgotten)
test_s8_stop = shared(failures.test_s8_a_stop_reason_is_enough)
test_s9 = shared(failures.test_s9_an_error_inside_a_stream)
test_s11 = shared(streams.test_s11_any_cutting_of_the_bytes_gives_the_same_events, GEMINI, PI)
test_s12 = shared(streams.test_s12_a_refusal_is_its_own_outcome)
test_s13 = shared(failures.test_s13_no_model_data_times_out)
test_s15 = shared(failures.test_failures_that_a_retry_would_not_cure)
test_h11 = shared(streams.test_h11_surrogates_in_a_stream, CONVERSE)
test_a_large_argument = shared(streams.test_a_large_argument_in_small_pieces)
test_cancel = shared(failures.test_cancel_during_a_stream_closes_the_connection)
test_connection = shared(failures.test_turns_share_a_connection)


@over(GEMINI, CONVERSE, PI)
@pytest.mark.parametrize("seed", range(3))
def test_s11_any_cutting_gives_the_same_events_up_to_an_error(rig, wire, seed):
    error = wire.error("invalid_request_error", "Their words")
    raw = to_bytes(*wire.start(), *wire.thinking("hm…"), *wire.text("é", "😀", index=1), error)
    cuts = sorted(random.Random(seed).sample(range(1, len(raw)), 20 * seed))
    parts = [raw[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    played = rig.run(wire, [HEAD, *(s for part in parts for s in (chunk(part), 0.001)), END])
    assert [event.text for event in played.of((TextDelta, ThinkingDelta))] == ["hm…", "é", "😀"]
    assert "Their words" in played.of(AttemptFailed)[0].error


@over(GEMINI, PI)
def test_h11_surrogates_where_calls_come_whole(rig, wire):
    events = [
        *wire.thinking("t\ud83d", "\ude00"),
        *wire.text("a\ud83d", "\ude00b\udc00", "c\ud83d", index=1),
        *wire.call("note", '{"text":"\\ud800!"}', id="c\ud800", index=2),
    ]
    played = rig.run(wire, wire.reply(*events), wire.says())
    assert (played.result.error, played.thought, rig.notes) == (None, "t😀", ["\ufffd!"])
    assert played.streamed == played.replies[0].text + "Done." == "a😀b\ufffdc\ufffdDone."


@over(GEMINI, CONVERSE, PI)
def test_an_endless_event_is_cut_off(rig, wire, monkeypatch):
    for module in (sse, eventstream):
        monkeypatch.setattr(module, "MAX_EVENT_BYTES", 2**20)
    start = prelude(2**20 + 1, 0) if wire is CONVERSE else b"data: "
    result = rig.run(wire, [HEAD + chunk(start), *[chunk(b"x" * 2**16)] * 17, HOLD]).result
    assert "an event of over 1 MiB" in result.error and len(rig.requests) == 1
