import asyncio
import json
import random
from pathlib import Path
from typing import get_args

import pytest

from ergo_runtime import Decision, FileStore, InputError, MemoryStore
from ergo_runtime.errors import StoreError
from ergo_runtime.messages import text_of
from ergo_runtime.sessions import entries, manage
from ergo_runtime.sessions.session import Session
from ergo_runtime.testing import call

from .kit import play, resume
from .session_kit import act, context, grow, read, record, write_team
from .test_sessions import assert_valid


@pytest.fixture(params=["file", "memory"])
def store(request, root, tmp_path):
    write_team(root)
    return FileStore(tmp_path / "log") if request.param == "file" else MemoryStore()


def say(root, store, session, prompt, answer="ok"):
    return play(root, [answer], prompt=prompt, session=session, store=store, tools=[act])


@pytest.mark.parametrize("seed", range(8))
def test_a_fork_or_a_switch_has_the_context_that_there_was_at_its_entry(root, store, seed):
    session = grow(root, store, seed)
    before = read(store, session).entries
    for at in random.Random(seed).choices(range(len(before) + 1), k=5):
        expected = context(store, session, at)
        assert_valid(expected)
        copy = asyncio.run(manage.fork(store, session, at))
        asyncio.run(manage.switch(store, session, at))
        for key in (copy, session):
            assert context(store, key) == expected and not Session(read(store, key)).approvals
        assert read(store, copy).entries[:at] == before[:at]
        assert manage.name_of(read(store, copy).entries) == ""
    assert read(store, session).entries[: len(before)] == before


@pytest.mark.parametrize("copy", [manage.fork, manage.snapshot])
def test_an_approval_is_good_only_in_the_session_that_asked(root, store, copy):
    settings = {"store": store, "tools": [act]}
    paused = play(root, [call("subagent", agent="kid", task="x"), call("act")], **settings).result
    asked = paused.approvals[0].id
    other = asyncio.run(copy(store, paused.session_id))
    for decisions in ({}, {asked.replace(paused.session_id, other): Decision(True)}):
        with pytest.raises(InputError):
            resume(root, ["ok"] * 2, other, decisions, **settings)
    done = resume(root, ["ok"] * 2, paused.session_id, {asked: Decision(True)}, **settings)
    assert done.tool_results[0].text == "acted 0"


def test_j9_a_fork_keeps_the_last_boundary_and_no_other_branch(root, store):
    session = say(root, store, None, "one").result.session_id
    for prompt, summary in (("two", "first summary"), ("three", "second summary")):
        start = len(read(store, session).entries) + 1
        say(root, store, session, prompt)
        record(store, session, entries.Compacted(summary, start, 0))
    boundary = len(read(store, session).entries)
    say(root, store, session, "a dead end")
    asyncio.run(manage.switch(store, session, boundary))
    played = say(root, store, asyncio.run(manage.fork(store, session)), "four")
    texts = [text_of(message) for message in played.model.requests[0].messages]
    assert texts == ["second summary", "three", "ok", "four"]


def test_a_copy_keeps_what_this_release_does_not_know_and_drops_what_was_torn(root, tmp_path):
    write_team(root)
    store = FileStore(tmp_path / "log")
    session = say(root, store, None, "one").result.session_id
    header, *lines = map(json.loads, store.path(session).read_bytes().splitlines())
    lines[1]["later"] = {"field": 1}
    lines.append({"type": "later", "seq": len(lines) + 1, "entry": [2]})
    text = "\n".join(map(json.dumps, [header | {"later": 3}, *lines]))
    store.path(session).write_text(text + '\n{"type":"mess')
    copy = store.path(asyncio.run(manage.snapshot(store, session)))
    new_header, *copied, _ = map(json.loads, copy.read_bytes().splitlines())
    assert (new_header["later"], new_header["parent"], copied) == (3, session, lines)
    assert copy.stat().st_mode & 0o077 == 0 and len(list(store.folder.iterdir())) == 2


def test_a_copy_that_fails_leaves_nothing(root):
    class Full(MemoryStore):
        async def append(self, entries, expected_seq, lease):
            if len(entries) > 1:
                failed.append(lease.session_id)
                raise StoreError("Full.")
            await super().append(entries, expected_seq, lease)

    write_team(root)
    store, failed = Full(), []
    with pytest.raises(StoreError, match="Full"):
        asyncio.run(manage.fork(store, say(root, store, None, "one").result.session_id))
    with pytest.raises(InputError, match="no session"):
        read(store, failed[0])


def test_a_version_1_log_with_branches_opens_whole(root, tmp_path):
    write_team(root)
    store = FileStore(tmp_path / "log")
    sample = Path(__file__).parent / "samples/session-v1-branches.jsonl"
    store.add("sample", [sample.read_bytes()])
    log = read(store, "sample")
    assert entries.EntryBase not in map(type, log.entries)
    assert manage.name_of(log.entries) == "Sample"
    assert [text_of(message) for message in context(store, "sample")] == [
        "The user said one.",
        "two, edited",
        "ok",
        "Three was a dead end.",
        "A note.",
        "[The user undid your changes to: note.txt]",
        "four",
        "ok",
    ]


def test_every_kind_of_entry_has_a_stored_sample_that_opens(tmp_path):
    store, kinds = FileStore(tmp_path / "log"), set()
    for sample in (Path(__file__).parent / "samples").glob("session-v*.jsonl"):
        store.add(sample.stem, [sample.read_bytes()])
        kinds |= set(map(type, read(store, sample.stem).entries))
    assert kinds == set(get_args(entries.KnownEntry))
    session = Session(read(store, "session-v1-programs"))
    assert [offer.proposal.arguments for offer in session.proposals.values()] == [{"order": 2}]
    assert session.notes == {"seen": [{"order": 1}]} and session.outcome.text == "Two refunds."
