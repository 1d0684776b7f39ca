import asyncio
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from ergo_runtime import Decision, FileStore, InputError, MemoryStore, tool
from ergo_runtime.errors import SessionBusy, StoreError
from ergo_runtime.events import Notice
from ergo_runtime.messages import AssistantMessage, ToolCall, ToolResult
from ergo_runtime.testing import call
from ergo_runtime.testing.stores import STORE_CHECKS

from .kit import BYPASS, play, resume, write_agent

TODO = call("todo", action="list")


@pytest.fixture
def store(root, tmp_path):
    write_agent(
        root, "agent", role="main", tools="todo, subagent", optional_tools="act", delegates="kid"
    )
    write_agent(root, "kid", tools="todo", optional_tools="act")
    return FileStore(tmp_path / "log")


def assert_valid(messages):
    """Each call is followed at once by its one result."""
    due = []
    for message in messages:
        if isinstance(message, ToolResult):
            assert message.tool_call_id == due.pop(0)
        else:
            assert not due
            due = [block.id for block in message.content if isinstance(block, ToolCall)]
    assert not due


@pytest.mark.parametrize("on_disk", [True, False])
@pytest.mark.parametrize("check", STORE_CHECKS)
def test_a_store_keeps_the_contract(tmp_path, on_disk, check):
    asyncio.run(check(FileStore(tmp_path / "log") if on_disk else MemoryStore()))


@pytest.mark.parametrize("method", ["append", "release", "delete", "post", "discard"])
def test_the_contract_notices_a_method_that_does_nothing(method):
    async def nothing(*_):
        pass

    with pytest.raises((AssertionError, StoreError)):
        for check in STORE_CHECKS:
            asyncio.run(check(type("Lazy", (MemoryStore,), {method: nothing})()))


def test_s11_h11_a_continued_session_has_the_same_messages_and_is_private(root, store):
    first = play(root, [["a\u2028b\x85c\r\n", TODO], "one"], prompt="odd \udc80", store=store)
    second = play(root, ["two"], store=store, session=first.result.session_id)
    assert second.model.requests[0].messages[:3] == first.model.requests[1].messages
    assert store.path(first.result.session_id).stat().st_mode & 0o077 == 0
    assert store.folder.stat().st_mode & 0o077 == 0


def test_j1_h1_a_log_cut_at_any_byte_opens_and_gives_a_valid_request(root, store):
    script = [[TODO, call("subagent", agent="kid", task="é"), TODO], TODO, "kid's", "done"]
    session = play(root, script, store=store).result.session_id
    whole, dice = store.path(session).read_bytes(), random.Random(4)
    ends = [at for at, byte in enumerate(whole) if byte == 10]
    for cut in [*ends, *(at + 1 for at in ends), *dice.sample(range(ends[0], len(whole)), 60)]:
        store.path(session).write_bytes(whole[:cut])
        played = play(root, ["ok"], store=store, session=session)
        assert_valid(played.model.requests[0].messages)
        assert bool(played.of(Notice)) == (cut not in ends and cut - 1 not in ends)
        assert store.path(session).read_bytes().startswith(whole[:cut])
        assert asyncio.run(store.read(session)).entries[-1].seq == played.result.seq


def test_a_run_cut_after_any_entry_resumes_and_never_repeats_an_effect_unasked(root, store):
    effects = []

    @tool
    def act(n: int) -> None:
        effects.append(n)

    def step(request):
        if len(request.messages) > 1:
            return "done"
        handover = [call("subagent", agent="kid", task="x")] if request.agent == "agent" else []
        return [call("act", n=len(handover)), *handover]

    session = play(root, [step] * 9, store=store, tools=[act], policy=BYPASS).result.session_id
    lines = store.path(session).read_bytes().splitlines(keepends=True)
    pauses = 0
    for kept in range(2, len(lines)):
        store.path(session).write_bytes(b"".join(lines[:kept]))
        effects.clear()
        result = resume(root, [step] * 9, session, store=store, tools=[act]).result
        if result.status == "paused":
            pauses += 1
            assert "before a crash" in result.approvals[0].reason
            answer = {result.approvals[0].id: Decision(False)}
            result = resume(root, [step] * 9, session, answer, store=store, tools=[act]).result
        started = b"".join(lines[:kept]).count(b'"tier":"irreversible"')
        assert (result.status, effects) == ("completed", [1, 0][started:])
    assert pauses == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"notes\n", "not an Ergo"),
        (b"", "not an Ergo"),
        (b"\xff\x00", "not an Ergo"),
        (b'{"type":"session","version":3,"id":"x","cwd":"/"}\n', "not an Ergo"),
        (b'{"type":"session","format":"ergo","version":2}\n', "Upgrade"),
    ],
)
def test_j1_a_foreign_file_is_refused_and_left_untouched(root, store, content, cause):
    store.folder.mkdir()
    store.path("other").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        play(root, ["ok"], store=store, session="other")
    assert store.path("other").read_bytes() == content


def test_damage_in_the_middle_is_an_error_and_not_a_shorter_history(root, store):
    session = play(root, [TODO, "ok"], store=store).result.session_id
    lines = store.path(session).read_text().split("\n")
    store.path(session).write_text("\n".join([*lines[:2], lines[2][:20], *lines[3:]]))
    with pytest.raises(StoreError, match=r"jsonl:3: The log is damaged"):
        play(root, ["ok"], store=store, session=session)


def test_a_line_that_nests_too_deeply_is_damage(root, store):
    session = play(root, ["ok"], store=store).result.session_id
    lines, deep = store.path(session).read_text().split("\n"), '{"a":' * 20_000
    for at, error in ((0, InputError), (1, StoreError)):
        store.path(session).write_text("\n".join([*lines[:at], deep, *lines[at + 1 :]]))
        with pytest.raises(error):
            store.read_sync(session)


def test_h1_unknown_entries_and_stray_results_do_not_spoil_a_session(root, store):
    first = play(root, ["one"], store=store).result
    stray = {"role": "toolResult", "toolCallId": "x", "toolName": "t", "content": []}
    with store.path(first.session_id).open("a") as log:
        print(json.dumps({"type": "label", "seq": first.seq + 1, "label": "x"}), file=log)
        print(json.dumps({"type": "message", "seq": first.seq + 2, "message": stray}), file=log)
    played = play(root, ["two"], store=store, session=first.session_id)
    assert len(played.model.requests[0].messages) == 3


def child(root, store, body):
    code = f"""
import os, resource, signal, sys, time
from ergo_runtime import FileStore, Policy, Runtime, tool
from ergo_runtime.testing import ScriptedModel, call
@tool
def act() -> None: print("acted", flush=True)
def go(*script):
    store, policy = FileStore({str(store.folder)!r}), Policy("bypassPermissions")
    model = ScriptedModel(script)
    runtime = Runtime({str(root)!r}, model=model, store=store, tools=[act], policy=policy)
    return runtime.run_sync("agent", "Remember me.")
{body}"""
    return subprocess.Popen([sys.executable, "-B", "-c", code], stdout=subprocess.PIPE, text=True)


def test_j2_j3_a_second_writer_is_refused_until_the_first_is_killed(root, store):
    with child(root, store, "go(lambda _: print(flush=True) or time.sleep(60))") as holder:
        try:
            holder.stdout.readline()
            session = next(store.recent())[0].id
            with pytest.raises(SessionBusy, match="busy"):
                play(root, ["ok"], store=store, session=session)
            assert len(asyncio.run(store.read(session)).entries) == 1
        finally:
            holder.kill()
    played = play(root, ["ok"], store=store, session=session)
    assert played.model.requests[0].messages[0].content[0].text == "Remember me."


def test_j3_a_full_disk_stops_the_run_before_the_next_effect(root, store):
    body = """
resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
result = go(["x" * 9000, call("act")], "ok")
print(result.status, result.error)"""
    with child(root, store, body) as process:
        output = process.stdout.read()
    assert output.startswith("failed") and "File too large" in output and "acted" not in output
    played = play(root, ["ok"], store=store, session=next(store.recent())[0].id)
    assert not any(isinstance(m, AssistantMessage) for m in played.model.requests[0].messages)


def test_the_log_is_synced_before_an_effect_and_before_the_result(root, store):
    trace = []

    class Watched(MemoryStore):
        async def append(self, entries, expected_seq, lease):
            trace.append(type(entries[0]).__name__)
            await super().append(entries, expected_seq, lease)

        async def sync(self, lease):
            trace.append("sync")

    @tool
    def act() -> None:
        trace.append("effect")

    play(root, [call("act"), "ok"], store=Watched(), tools=[act], policy=BYPASS)
    assert trace[2:5] == ["ToolStarted", "sync", "effect"] and trace[-1] == "sync"


def test_a_version_1_log_opens_whole(root, store):
    store.folder.mkdir()
    store.path("sample").write_bytes(
        (Path(__file__).parent / "samples/session-v1.jsonl").read_bytes()
    )
    played = play(root, ["ok"], store=store, session="sample")
    texts = [message.content[0].text for message in played.model.requests[0].messages]
    assert texts == ["Save a note.", "Handing it on.", "Saved.", "The note is saved.", "Go."]
