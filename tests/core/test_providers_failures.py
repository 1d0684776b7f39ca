"""Failed requests, retry, time-outs, cancellation and connections."""

import asyncio
import time
from email.utils import formatdate

import pytest

from ergo_runtime import Options, Runtime
from ergo_runtime.events import AttemptFailed, TextDelta
from ergo_runtime.providers import transport

from .model_server import (
    CHAT,
    DROP,
    END,
    HEAD,
    HOLD,
    both_protocols,
    chunk,
    closed_port,
    stream,
    whole,
)
from .model_server import rig_fixture as rig_fixture
from .openai_streams import several_protocols

NO_RETRY = Options(retries=0)


def cancel_at(rig, kind, wire, answer, hang_up=False):
    async def main():
        async with Runtime(rig.root, **rig.settings(wire, answer, options=Options())) as runtime:
            run = runtime.start("agent", "Go.")
            async for event in run:
                if isinstance(event, kind):
                    run.cancel()
            assert not hang_up or await asyncio.to_thread(rig.server.hung_up.wait, 5)
            return event

    return asyncio.run(asyncio.wait_for(main(), 10))


@several_protocols
@pytest.mark.parametrize("ending", [[DROP], [END], [chunk(b'data: {"ty'), END]])
def test_s8_a_cut_stream_is_retried_and_forgotten(rig, wire, ending):
    partial = chunk(*wire.start(), *wire.text("Half"), *wire.call("note", "{}", index=1))
    played = rig.run(wire, [HEAD + partial, 0.02, *ending], wire.says())
    [failed] = played.of(AttemptFailed)
    assert failed.attempt == played.of(TextDelta)[0].attempt and "closed before" in failed.error
    assert (played.result.text, rig.notes) == ("Done.", [])
    assert rig.requests[0].raw == rig.requests[1].raw


@both_protocols
@pytest.mark.parametrize("ending", [DROP, HOLD, END])
def test_s8_a_stop_reason_is_enough(rig, wire, ending, monkeypatch):
    monkeypatch.setattr(transport, "_WAIT_FOR_USAGE", 0.05)
    answer = [HEAD + chunk(*wire.text("Done."), wire.end()[0]), 0.02, ending]
    assert rig.run(wire, answer, options=NO_RETRY).result.status == "completed"


@several_protocols
@pytest.mark.parametrize(
    ("kind", "retried"),
    [
        ("overloaded_error", True),
        ("rate_limit_error", True),
        ("invalid_request_error", False),
        ("insufficient_quota", False),
    ],
)
def test_s9_an_error_inside_a_stream(rig, wire, kind, retried):
    played = rig.run(
        wire, wire.reply(*wire.text("a"), wire.error(kind, "Their words")), wire.says()
    )
    assert "Their words" in played.of(AttemptFailed)[0].error
    assert played.result.status == ("completed" if retried else "failed")


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ({"error": "Boom"}, "Boom"),
        ({"choices": [{"finish_reason": "error"}]}, "finish_reason"),
        ({"choices": [{"finish_reason": "error", "error": {"message": "Boom"}}]}, "Boom"),
        ({"object": "error", "message": "Boom", "code": 400}, "Boom"),
        (b"event: error\ndata: Boom\n\n", "Boom"),
        ('{"choices": [{"delta": {"content": "lost', "broken event"),
    ],
)
def test_s9_other_shapes_of_error(rig, event, words):
    result = rig.run(CHAT, CHAT.reply(*CHAT.text("a"), event), options=NO_RETRY).result
    assert result.status == "failed" and words in result.error


@several_protocols
@pytest.mark.parametrize("silence", ["before headers", "after headers", "pings"])
def test_s13_no_model_data_times_out(rig, wire, silence):
    pings = [HEAD, *[chunk(wire.ping), 0.02] * 100, chunk(*wire.text("Late."), *wire.end()), END]
    answer = {"before headers": [HOLD], "after headers": [HEAD, HOLD], "pings": pings}[silence]
    played = rig.run(wire, answer, wire.says(), options=Options(idle_timeout=0.2, max_retry_wait=0))
    assert "no model data for 0.2 s" in played.of(AttemptFailed)[0].error
    assert played.result.text == "Done."


@both_protocols
def test_s13_a_slow_stream_has_no_deadline(rig, wire):
    slow = [step for event in wire.text(*"x" * 20) for step in (chunk(event), 0.05)]
    answer = [HEAD, *slow, chunk(*wire.end()), END]
    assert (
        rig.run(wire, answer, options=Options(idle_timeout=0.5, retries=0)).result.text == "x" * 20
    )


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        (lambda: {"Retry_After": "30"}, 30, 30),
        (lambda: {"Retry_After": "30", "retry_after_ms": "20000"}, 20, 20),
        (lambda: {"Retry_After": formatdate(time.time() + 40, usegmt=True)}, 30, 40),
        (lambda: {"Retry_After": "soon", "retry_after_ms": "nan"}, 0.3, 0.5),
        (lambda: {"Retry_After": "-5"}, 0.3, 0.5),
    ],
)
def test_s14_retry_after(rig, headers, least, most):
    async def main():
        settings = rig.settings(CHAT, whole(429, **headers()), options=Options())
        async with Runtime(rig.root, **settings) as runtime:
            async for event in runtime.start("agent", "Go."):
                if isinstance(event, AttemptFailed):
                    return event.retry_in
        return None

    assert least <= asyncio.run(main()) <= most


@both_protocols
def test_s14_the_wait_is_kept(rig, wire):
    played = rig.run(wire, whole(529, retry_after_ms=100), wire.says(), options=Options())
    assert played.result.text == "Done." and rig.requests[1].time - rig.requests[0].time >= 0.1


def test_s14_three_days_stop_the_run(rig):
    result = rig.run(CHAT, whole(429, Retry_After=3 * 86400), options=Options()).result
    assert (result.status, len(rig.requests)) == ("stopped", 1) and "UTC" in result.error


@pytest.mark.parametrize("retries", [0, 2])
@pytest.mark.parametrize("answer", [whole(500), [DROP]])
def test_s14_only_one_layer_retries(rig, answer, retries):
    played = rig.run(CHAT, *[answer] * 9, options=Options(retries=retries, max_retry_wait=0))
    assert (played.result.status, len(rig.requests)) == ("failed", retries + 1)


def test_s14_cancel_during_a_wait(rig):
    result = cancel_at(rig, AttemptFailed, CHAT, whole(429, Retry_After=50))
    assert (result.status, len(rig.requests)) == ("cancelled", 1)


@both_protocols
def test_cancel_during_a_stream_closes_the_connection(rig, wire):
    result = cancel_at(rig, TextDelta, wire, [HEAD + chunk(*wire.text("a")), HOLD], hang_up=True)
    assert result.status == "cancelled"


@several_protocols
@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (whole(429, {"error": {"code": "insufficient_quota", "message": "No."}}), "Add credit"),
        (whole(400, {"error": {"message": "Your credit balance is too low"}}), "Add credit"),
        (whole(400), "answered HTTP 400."),
        (whole(400, [{"error": {"message": "Bad\x1b[2J"}}]), "Bad\\x1b[2J"),
        (whole(404, {"detail": "Not Found"}), "Not Found. Check the base URL"),
        (whole(403, b"<html><title>Blocked</title>\n<body>"), "a web page (Blocked)."),
        (whole(200, b"<!doctype html>\n\n<title>Sign in</title>"), "a web page (Sign in)."),
        (whole(200, {"status": "ok"}), "did not answer as a model does"),
        (whole(200, {"error": {"message": "No such model", "code": 404}}), "No such model"),
        (whole(307, Location="/elsewhere"), "a redirect to /elsewhere"),
        (whole(400, b"x" * 2**20), "more characters"),
        ([b"SSH-2.0-server\r\n\r\n", DROP], "did not answer in HTTP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_failures_that_a_retry_would_not_cure(rig, wire, answer, words):
    result = rig.run(wire, answer).result
    assert (result.status, len(rig.requests)) == ("failed", 1)
    assert words in result.error and len(result.error) < 1500 and "\n" not in result.error


def test_a_local_server_that_is_not_running(rig):
    origin = f"http://127.0.0.1:{closed_port()}"
    played = rig.run(CHAT, base_url=origin)
    assert f"Can't connect to {origin}: Connection refused." in played.result.error
    assert len(played.of(AttemptFailed)) == 1


@pytest.mark.parametrize("kind", ["text", "thinking", "arguments"])
def test_a_runaway_reply_is_dropped_and_not_tried_again(rig, kind):
    pieces = ["again " * 2000] * 250
    events = CHAT.call("note", *pieces) if kind == "arguments" else getattr(CHAT, kind)(*pieces)
    result = rig.run(CHAT, CHAT.reply(*events)).result
    assert "ran past 2,000,000 characters" in result.error and len(rig.requests) == 1
    assert (result.status, result.text) == ("failed", "")


def test_an_endless_reply_is_refused(rig, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 2**20)
    result = rig.run(CHAT, stream(CHAT.text(*["x" * 2**16] * 17))).result
    assert "a reply of over 1 MiB" in result.error and len(rig.requests) == 1


@both_protocols
def test_turns_share_a_connection(rig, wire):
    late_end = [HEAD + chunk(*wire.call("note"), *wire.end()), 0.02, END]
    rig.run(wire, late_end, wire.reply(*wire.call("note")), whole(500, b"x"), wire.says())
    assert [request.port for request in rig.requests] == [rig.requests[0].port] * 4


@both_protocols
def test_a_body_left_open_after_the_end_marker(rig, wire):
    played = rig.run(wire, [HEAD + chunk(*wire.text("Done."), *wire.end()), HOLD], options=NO_RETRY)
    assert played.result.text == "Done." and rig.server.hung_up.wait(5)


@both_protocols
def test_a_stale_connection_is_no_failure(rig, wire):
    played = rig.run(wire, wire.reply(*wire.call("note")), [DROP], wire.says(), options=NO_RETRY)
    assert (played.result.text, played.of(AttemptFailed), rig.notes) == ("Done.", [], ["none"])


def test_a_runtime_works_again_on_another_event_loop(rig):
    runtime = Runtime(rig.root, **rig.settings(CHAT, CHAT.says("One."), CHAT.says("Two.")))
    assert [runtime.run_sync("agent", "Go.").text for _ in range(2)] == ["One.", "Two."]
