import json
from pathlib import Path

import pytest

from ergo_runtime import FileStore, InputError
from ergo_runtime.messages import text_of

from ..core.kit import play
from ..core.session_kit import act, context, grow, write_team
from ..core.test_sessions import assert_valid
from .pi_sessions import PiSession, give_out, random_session, take_in, text


@pytest.fixture
def store(tmp_path):
    return FileStore(tmp_path / "log")


def entries_of(store, session):
    return [json.loads(line) for line in store.lines(session)[1:]]


def texts(store, session):
    return [text_of(message) for message in context(store, session)]


@pytest.mark.parametrize("seed", range(40))
def test_a_session_of_pis_comes_back_byte_for_byte(store, tmp_path, seed):
    given = random_session(seed).save(tmp_path / "in")
    session = take_in(store, given)
    assert give_out(store, session, tmp_path / "out").read_bytes() == given.read_bytes()
    assert_valid(context(store, session))


def test_edits_that_need_too_many_copies_are_refused(store, tmp_path):
    pi = PiSession()
    first, *_ = (pi.say("user", "Hello.") for _ in range(1000))
    for change in [None, *[{"content": "Back."}] * 201]:
        pi.add("context_edit", targetId=first, replacement=change)
    with pytest.raises(InputError, match="over 200,000 copies"):
        take_in(store, pi.save(tmp_path / "in"))
    assert not store.files()


@pytest.mark.parametrize("seed", range(12))
def test_a_session_of_ours_comes_back_whole(store, tmp_path, seed):
    session = grow(tmp_path / "root", store, seed)
    with store.path(session).open("a") as log:
        print(json.dumps({"type": "later", "seq": len(store.lines(session)), "x": 1}), file=log)
    exported = give_out(store, session, tmp_path / "out")
    back = take_in(store, exported)
    assert entries_of(store, back) == entries_of(store, session)
    assert context(store, back) == context(store, session)
    assert give_out(store, back, tmp_path / "again").read_bytes() == exported.read_bytes()


@pytest.mark.parametrize("seed", range(6))
def test_a_session_that_both_have_written_in_comes_back_whole(store, tmp_path, seed):
    write_team(root := tmp_path / "root")
    session = take_in(store, random_session(seed).save(tmp_path / "in"))
    play(root, ["ours"], session=session, store=store, tools=[act])
    back = take_in(store, give_out(store, session, tmp_path / "out"))
    assert entries_of(store, back) == entries_of(store, session)


def test_an_export_of_version_1_gives_back_its_entries(store):
    samples = Path(__file__).parent / "samples"
    log = (samples / "../../core/samples/session-v1.jsonl").read_bytes().splitlines()
    session = take_in(store, samples / "pi-export-v1.jsonl")
    assert entries_of(store, session) == [json.loads(line) for line in log[1:]]


def test_a_message_that_was_changed_in_an_export_is_taken_as_changed(store, tmp_path):
    write_team(root := tmp_path / "root")
    session = play(root, ["ok"], prompt="before", store=store, tools=[act]).result.session_id
    exported = give_out(store, session, tmp_path / "out")
    exported.write_text(exported.read_text().replace("before", "after", 1))
    assert texts(store, take_in(store, exported)) == ["after", "ok"]


def test_an_export_with_changed_entries_of_ours_can_be_exported_again(store, tmp_path):
    sample = (Path(__file__).parent / "samples/pi-export-v1.jsonl").read_text()
    changed = sample.replace("The kid agent.", "Changed.").replace('"seq":3,', '"seq":0,')
    (path := tmp_path / "changed.jsonl").write_text(changed)
    session = take_in(store, path)
    again = take_in(store, give_out(store, session, tmp_path / "out"))
    assert texts(store, again) == texts(store, session)


def test_the_model_gets_what_pis_would(store, tmp_path):
    pi = PiSession()
    pi.say("system", "", sections={"preamble": "You are Pi."})
    pi.say("user", "dropped")
    kept = pi.add("thinking_level_change", thinkingLevel="high")
    edited = pi.say("user", "first wording")
    pi.say("assistant", text("broken off"), stopReason="aborted")
    pi.add("compaction", summary="SUMMARY", firstKeptEntryId=kept, tokensBefore=9)
    pi.add("context_edit", targetId=edited, replacement=None)
    pi.add("context_edit", targetId=edited, replacement={"content": "restored"})
    pi.say("assistant", [{"type": "toolCall", "id": "c", "name": "t", "arguments": {}}])
    pi.say("system", "Be brief.")
    pi.say("toolResult", text("result"), toolCallId="c", toolName="t")
    pi.add("message", message={"role": "bashExecution", "command": "ls", "output": "a.txt"})
    pi.add("custom_message", customType="x", content="injected", display=False)
    found = texts(store, take_in(store, pi.save(tmp_path / "in")))
    expected = ["SUMMARY", "restored", "", "result", "Be brief.", "$ ls\na.txt", "injected"]
    assert all(text.endswith(end) for text, end in zip(found, expected, strict=True))


def test_j1_a_torn_end_a_bom_and_crlf_change_nothing(store, tmp_path):
    given = random_session(1).save(tmp_path / "in")
    expected = texts(store, take_in(store, given))
    given.write_bytes(b"\xef\xbb\xbf" + given.read_bytes().replace(b"\n", b"\r\n") + b'{"type":"m')
    assert texts(store, take_in(store, given)) == expected


OURS = '{"type":"session","format":"ergo","version":1,"id":"x","cwd":"/"}\n'
PIS = '{"type":"session","version":3}\n'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not a session"),
        ("[1]\n", "not a session"),
        ("[" * 9000, "not a session"),
        ('{"type":"session","version":2}\n', "Open it once in Pi"),
        ('{"type":"session","version":4}\n', "Upgrade"),
        ('{"type":"session","version":"3"}\n', "version '3'"),
        (PIS + '{"type":"label","id":"a","parentId":"a"}', "in:2: The entry's parent"),
        (OURS + '{"type":"later","seq":2}', "in:2: The log is damaged"),
        (OURS + '{"type":"branch","to":1,"seq":1}', "Entry 1 refers"),
        (OURS + '{"type":"later","thread":5,"seq":1}', "Entry 1"),
    ],
)
def test_j1_a_file_that_is_no_whole_session_is_refused(store, tmp_path, content, cause):
    (tmp_path / "in").write_text(content)
    with pytest.raises(InputError, match=cause):
        take_in(store, tmp_path / "in")
    assert not store.files()
