import asyncio
import json
import os
import subprocess
import threading
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from ergo_agent.branches import branches
from ergo_agent.history import find_session, latest_session, list_sessions
from ergo_runtime import FileStore, InputError
from ergo_runtime.sessions import entries, manage
from ergo_runtime.sessions.session import Session
from ergo_runtime.testing import call

from ..core.kit import BYPASS, play, write_agent
from ..core.model_server import ModelServer
from ..core.session_kit import grow, read
from .models import calls, events_of, says
from .pi_sessions import PIXEL, PiSession, take_in, text


@pytest.fixture
def store(ergo):
    return FileStore(ergo.config / "ergo/sessions")


@pytest.fixture
def root(tmp_path):
    write_agent(tmp_path / "root", "agent", role="main", tools="write, subagent", delegates="kid")
    write_agent(tmp_path / "root", "kid", tools="write")
    return tmp_path / "root"


@pytest.fixture
def begin(ergo, root, store):
    def run(prompt, *script, **settings):
        settings = {"store": store, "cwd": ergo.cwd, **settings}
        return play(root, script or ["ok"], prompt=prompt, **settings).result.session_id

    return run


def report(ergo, *arguments):
    return json.loads(ergo("sessions", *arguments, "--json").stdout)


def run(ergo, root, prompt, *flags, code=0):
    done = ergo("run", prompt, "--root", root, "-a", "agent", "--json", *flags, code=code)
    return events_of(done)[-1]["sessionId"]


def sent(model):
    return [message["content"] for message in model.requests[-1].body["messages"][1:]]


def test_naming_or_a_snapshot_does_not_change_which_session_is_the_latest(ergo, store, begin):
    old, new, elsewhere = begin("old"), begin("new"), begin("elsewhere", cwd=ergo.home)
    ergo("sessions", "name", old[:10], "The Old One")
    copy = report(ergo, "snapshot", "--name", "kept")["id"]
    listed = [(found["id"], found["name"], found["prompt"]) for found in report(ergo, "list")]
    assert listed == [(new, "", "new"), (copy, "kept", "new"), (old, "The Old One", "old")]
    assert (latest_session(store, ergo.cwd), find_session(store, "the old one")) == (new, old)
    assert elsewhere in ergo("sessions", "list", "--all").stdout
    asyncio.run(manage.rename(store, new, "kept"))
    for wanted, cause in (("kept", "fits 2"), ("kep", "mean 'kept'"), ("", "no"), ("../x", "no")):
        with pytest.raises(InputError, match=cause):
            find_session(store, wanted)


def test_the_index_is_only_a_cache(store, begin):
    session, gone = begin("one"), begin("two")
    assert len(list_sessions(store, None)) == 2
    store.path(gone).unlink()
    begin("again", call("write", path="a", content="a"), session=session)
    fresh = list_sessions(store, None)
    assert [(found.status, found.waiting) for found in fresh] == [("paused", 1)]
    (store.folder / "index.msgpack").write_bytes(b"\xc1 junk")
    assert list_sessions(store, None) == fresh


@pytest.mark.parametrize("seed", range(8))
def test_the_branches_hold_every_message_and_one_is_current(tmp_path, store, seed):
    log = read(store, grow(tmp_path / "team", store, seed, steps=25))
    found = branches(log.entries)
    reached = {entry.seq for branch in found for entry in entries.branch(log.entries, branch.head)}
    assert reached >= {e.seq for e in log.entries if isinstance(e, entries.MessageAdded)}
    [current] = [branch for branch in found if branch.current]
    said = Session(log, current.head).main.messages
    assert Session(log).main.messages[: len(said)] == said


def test_fork_switch_and_compact_decide_what_the_model_sees(ergo, root, model):
    model.will(says("one"), says("two"), says("NOTES"), says("three"))
    session = run(ergo, root, "first")
    run(ergo, root, "second", "-c")
    assert "\n2  agent: one" in ergo("sessions", "show").stdout
    assert "NOTES" in report(ergo, "switch", session, "3")["summary"]
    run(ergo, root, "third", "-c")
    assert "NOTES" in str(sent(model)) and "second" not in str(sent(model))
    assert [branch["current"] for branch in report(ergo, "branches")] == [False, True]
    model.will(says("SHORT"), says())
    assert "SHORT" in report(ergo, "compact", "--instructions", "Keep paths")["summary"]
    assert "Keep paths" in str(model.requests[0].body)
    run(ergo, root, "other", "--session", report(ergo, "fork", "--at", "6")["id"])
    assert sent(model) == ["first", "one", "second", "two", "other"]
    assert "no entry 99" in ergo("sessions", "fork", "--at", "99", code=2).stderr


def test_undo_in_a_copy_leaves_the_origins_changes_and_delete_forgets_them(ergo, root, model):
    model.will(calls("write", path="a.txt", content="a"), says())
    session = run(ergo, root, "write", "--permission-mode", "acceptEdits")
    copy = report(ergo, "fork")["id"]
    assert "before a fork" in ergo("undo", "--session", copy, code=2).stderr
    assert (ergo.cwd / "a.txt").exists()
    assert "--yes" in ergo("sessions", "delete", session, code=2).stderr
    assert list((ergo.config / "ergo/checkpoints").glob("*/*"))
    ergo("sessions", "delete", session, "--yes")
    assert not list((ergo.config / "ergo/checkpoints").glob("*/*"))
    assert [found["id"] for found in report(ergo, "list")] == [copy]


def test_a_damaged_log_can_be_deleted_at_a_terminal(ergo, begin, store):
    path = store.path(session := begin("Go."))
    header, _, rest = path.read_bytes().split(b"\n", 2)
    path.write_bytes(header + b"\n" + rest)
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", 0) as keys, open(terminal, "rb") as tty:
        keys.write(b"y\n")
        command = [*ergo.argv, "sessions", "delete", session]
        subprocess.run(command, env=ergo.env, stdin=tty, stderr=tty, check=True, timeout=120)
    assert not path.exists()


def test_json_before_the_subcommand_counts_and_a_bare_name_gets_markdown(ergo, begin):
    begin("Go.")
    assert (
        json.loads(ergo("sessions", "--json", "export", "-o", "a").stdout)["format"] == "markdown"
    )


def test_delete_takes_the_saved_output_of_its_commands(ergo, root, model):
    write_agent(root, "agent", tools="bash")
    model.will(calls("bash", command="seq 2001"), says())
    session = run(ergo, root, "count", "--allow", "bash")
    log = (ergo.config / f"ergo/sessions/{session}.jsonl").read_text()
    saved = log.partition('"saved":"')[2].partition('"')[0]
    ergo("sessions", "delete", report(ergo, "fork")["id"], "--yes")
    assert os.path.exists(saved)
    ergo("sessions", "delete", session, "--yes")
    assert not os.path.exists(saved)


def test_j2_a_busy_session_can_be_read_and_steered_but_not_deleted(ergo, root, model, store):
    (root / "prompts/templates").mkdir(parents=True)
    (root / "prompts/templates/also.md").write_text("Also do $1.")
    asked, go_on = threading.Event(), threading.Event()

    def slow():
        asked.set()
        go_on.wait(30)
        yield from says("first")

    model.will(slow(), says("second"), says("third"))
    argv = [*ergo.argv, "run", "Go.", "--root", root, "-a", "agent"]
    with subprocess.Popen(argv, cwd=ergo.cwd, env=ergo.env, stdout=subprocess.PIPE) as process:
        try:
            assert asked.wait(30)
            session = report(ergo, "show")["session"]["id"]
            assert "busy" in ergo("sessions", "delete", session, "-y", code=1).stderr
            assert report(ergo, "send", session, "/also this", "--follow-up")["state"] == "queued"
            assert report(ergo, "send", session, "Steer.")["state"] == "queued"
        finally:
            go_on.set()
        assert process.communicate()[0].strip().endswith(b"third")
    assert sent(model) == ["Go.", "first", "Steer.", "second", "Also do this."]
    assert "nothing was sent" in ergo("sessions", "send", session, "Late.", code=2).stderr


def test_a_message_for_a_crashed_run_is_said_to_wait(ergo, store, begin):
    session = begin("Go.")
    store.path(session).write_bytes(b"".join(store.lines(session)[:2]))
    assert "No run is under way" in ergo("sessions", "send", session, "Hello.").stdout


@pytest.mark.parametrize("form", ["ergo", "pi"])
def test_j4_an_import_brings_only_the_conversation(ergo, root, model, store, form):
    (theirs := ergo.home / "theirs").mkdir()
    with ModelServer() as other:
        other.answers[:] = [calls("write", path="a.txt", content="a")]
        flags = ["--base-url", other.url, "--cwd", theirs, "--deny", "write(b.txt)"]
        origin = run(ergo, root, "Theirs.", *flags, code=3)
        ergo("sessions", "export", origin, "--format", form, "-o", "file")
        ergo("sessions", "delete", origin, "-y")
        session = report(ergo, "import", "file")["id"]
        assert json.loads(ergo("approvals", "--json").stdout) == []
        assert "no run" in ergo("resume", session, code=2).stderr
        assert "--no-summary" in ergo("sessions", "switch", session, "1", code=2).stderr
        copy = asyncio.run(manage.fork(store, session, 3))
        assert not Session(read(store, copy)).run_id
        model.will(calls("write", path="b.txt", content="b"), says())
        ergo("run", "Mine.", "--session", session, "--permission-mode", "acceptEdits")
        assert len(other.requests) == 1
    assert sent(model)[0] == "Theirs." and "Do the job" not in model.system()
    assert (ergo.cwd / "b.txt").exists() and not list(theirs.iterdir())


def test_an_imported_result_opens_no_file_for_reading(ergo, store, begin, tmp_path):
    lines = store.lines(begin("Go.", call("write", path="a", content="a"), "ok", policy=BYPASS))
    forged = b"".join(lines).replace(b'"details":{', b'"details":{"saved":"/elsewhere",')
    (tmp_path / "in").write_bytes(forged)
    store.add("own", [forged])
    assert Session(read(store, "own")).main.saved_outputs == {"/elsewhere"}
    assert not Session(read(store, take_in(store, tmp_path / "in"))).main.saved_outputs


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found |= {tag, *(name for name, _ in attributes)}
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_text_stays_text_in_every_view(ergo, store, tmp_path):
    bad = '"><script>one</script><img src=x onerror=two> ![a](y) \x1b[2J\n```\n</pre><iframe>'
    pi = PiSession()
    pi.add("session_info", name=bad)
    pictures = [{"type": "image", "data": data, "mimeType": "image/png"} for data in (PIXEL, bad)]
    pi.say("user", [*text(bad), *pictures])
    calling = {"type": "toolCall", "id": "c", "name": bad, "arguments": {bad: bad}}
    pi.say("assistant", [*text(bad), *text("**bold** [x](javascript:three)"), calling])
    pi.say("toolResult", text(bad), toolCallId="c", toolName=bad, details={"diff": f"+{bad}"})
    take_in(store, pi.save(ergo.cwd / "in"))
    html, markdown = (ergo("sessions", "export", "--format", f).stdout for f in ("HTML", "md"))
    for tags in (Tags(html), Tags(MarkdownIt().render(markdown))):
        assert not tags.found & {"script", "iframe", "onerror"} and "strong" in tags.found
        assert tags.text.count("<script>one</script>") >= 6
    assert Tags(MarkdownIt().render(markdown)).links == []
    assert [link for link in Tags(html).links if link != "y"] == [f"data:image/png;base64,{PIXEL}"]
    assert "\x1b" not in html + markdown + ergo("sessions", "show").stdout + ergo("sessions").stdout


def test_delegates_nest_and_an_export_is_private_and_overwrites_nothing(ergo, begin):
    script = call("subagent", agent="kid", task="Write."), call("write", path="a", content="new\n")
    begin("Go.", *script, "Written.", "Done.", policy=BYPASS)
    [delegate, _] = report(ergo, "show")["items"][1]["items"]
    assert [item["title"] for item in delegate["items"]] == ["task", "write", "kid"]
    ergo("sessions", "export", "-o", "out.html")
    page = (ergo.cwd / "out.html").read_text()
    assert "<ins>+new</ins>" in page and (ergo.cwd / "out.html").stat().st_mode & 0o077 == 0
    again = ergo("sessions", "export", "-o", "out.html", "--format", "pi", code=2)
    assert "exists" in again.stderr and (ergo.cwd / "out.html").read_text() == page
