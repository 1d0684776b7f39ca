"""`read`, `write` and `ls`."""

import base64
import errno
import json
import os
import stat
import tracemalloc

import msgspec
import pytest

from ergo_runtime import Policy
from ergo_runtime.events import Decision
from ergo_runtime.sessions.store import MemoryStore
from ergo_runtime.testing import call

from .kit import play, resume, write_agent
from .test_attachments import GIF, JPEG, WEBP
from .tool_kit import after, once, plant, use

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def test_read_pages_add_up_to_the_file(root, workspace):
    text = "".join(f"line {n} {'é' * (n % 40)}\n" for n in range(1, 4501))
    plant(workspace, {"a.txt": "\ufeff" + text})
    pages, offset = [], 1
    while offset:
        page, _, note = once(root, "read", path="a.txt", offset=offset).text.partition("\n[")
        assert len(page.encode()) <= 50 * 1024
        pages.append(page)
        offset = note and int(note.partition("offset=")[2].rstrip(".]"))
    assert len(pages) > 2
    assert "".join(pages) == text


def test_read_at_the_edges(root, workspace):
    plant(workspace, {"a": "1\n2\n3", "empty": "", "short": "x\n" * 2001, "old": b"caf\xe9\n"})
    assert once(root, "read", path="a", offset=3).text == "3"
    assert once(root, "read", path="a", offset=2, limit=1).text.endswith("offset=3.]")
    assert "only 3 lines" in once(root, "read", path="a", offset=4).text
    assert once(root, "read", path="empty").text == "[The file is empty.]"
    assert "offset=2001" in once(root, "read", path="short", limit=9999).text
    assert "not UTF-8" in once(root, "read", path="old").text


def test_f8_ten_lines_of_a_2_gb_file_take_little_memory(root, workspace):
    plant(workspace, {"big": "a line of text\n" * 1000})
    os.truncate(workspace / "big", 2 * 2**30)
    once(root, "ls")
    tracemalloc.start()
    result = once(root, "read", path="big", limit=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.text.count("a line of text") == 10
    assert "offset=11" in result.text
    assert peak < 5 * 2**20


def test_f8_a_huge_line_is_cut_and_the_next_can_be_read(root, workspace):
    plant(workspace, {"a": "€" * 2_000_000 + "\nnext\n"})
    first = once(root, "read", path="a").text
    assert first.startswith("€€€") and "\ufffd" not in first
    assert len(first.encode()) < 52 * 1024
    assert "Line 1 is cut" in first and "offset=2" in first
    assert once(root, "read", path="a", offset=2).text == "next\n"


def test_f8_content_decides_what_a_file_is(root, workspace):
    words = "GIF89a is a format.\n"
    plant(workspace, {"a.gif": words, "b.txt": PNG, "c.png": b"\0\1" * 9999, "d": PNG * 60_000})
    assert once(root, "read", path="a.gif").text == words
    image = once(root, "read", path="b.txt").content[1]
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", PNG)
    assert once(root, "read", path="c.png").text.startswith("[c.png is a binary file of 19,998")
    assert "smaller copy" in once(root, "read", path="d").text


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (JPEG, "image/jpeg"),
        (GIF, "image/gif"),
        (WEBP, "image/webp"),
    ],
)
def test_other_image_formats(root, workspace, start, kind):
    plant(workspace, {"a": start})
    assert once(root, "read", path="a").content[1].mime_type == kind


def test_pipes_folders_and_link_loops_are_refused(root, workspace):
    os.mkfifo("pipe")
    os.mkdir("folder")
    os.symlink("loop", "loop")
    edits = [{"oldText": "a", "newText": "b"}]
    for path, cause in [("pipe", "pipe, socket"), ("folder", "a folder"), ("loop", "symbolic")]:
        for result in use(
            root,
            call("read", path=path),
            call("write", path=path, content="x"),
            call("edit", path=path, edits=edits),
        ):
            assert result.is_error and cause in result.text
    assert once(root, "grep", pattern="a", path="pipe").is_error
    assert once(root, "ls", path="pipe").is_error
    assert once(root, "write", path="new/", content="x").is_error
    assert sorted(os.listdir()) == ["folder", "loop", "pipe"]


def test_write_makes_folders_and_obeys_the_umask(root, workspace):
    old = os.umask(0o027)
    try:
        result = once(root, "write", path="a/b/c.txt", content="é\r\n")
    finally:
        os.umask(old)
    assert (workspace / "a/b/c.txt").read_bytes() == "é\r\n".encode()
    assert stat.S_IMODE(os.stat("a/b/c.txt").st_mode) == 0o640
    assert result.details["diff"] == "--- /dev/null\n+++ b/a/b/c.txt\n@@ -0,0 +1,1 @@\n+é\r\n"


@pytest.mark.parametrize("content", ["x", "much longer than before"])
def test_f6_links_and_modes_survive(root, workspace, content):
    plant(workspace, {"script": "old text", "one": "old text"})
    os.chmod("script", 0o755)
    os.utime("script", (1, 1))
    os.symlink("script", "link")
    os.link("one", "two")
    with open("script") as reader:
        use(root, [call("write", path=path, content=content) for path in ("link", "two")])
        assert reader.read() == "old text"  # swapped whole, so no reader sees half of it
    assert os.readlink("link") == "script"
    assert stat.S_IMODE(os.stat("script").st_mode) == 0o755
    assert os.stat("script").st_mtime > 1
    assert (workspace / "script").read_text() == (workspace / "one").read_text() == content
    assert sorted(os.listdir()) == ["link", "one", "script", "two"]


@pytest.mark.parametrize(
    ("other", "status"),
    [
        ("../backup", "paused"),
        ("AGENTS.md", "paused"),
        (".env", "paused"),
        ("sub/denied", "paused"),
        ("sub/twin", "completed"),
        ("node_modules/.pnpm/own/name", "completed"),  # as pnpm links a `file:` dependency
    ],
)
@pytest.mark.parametrize("mode", ["acceptEdits", "default"])
def test_a_write_asks_if_a_hard_link_takes_it_further(root, workspace, other, status, mode):
    plant(workspace, {other: "old"})
    os.link(other, "name")
    write_agent(root, "agent", tools="write")
    policy = Policy(mode, allow=["write(**)"] * (mode == "default"), deny=["write(denied)"])
    played = play(root, [call("write", path="name", content="new"), "Done."], policy=policy)
    assert played.result.status == status
    assert (workspace / other).read_text() == ("old" if status == "paused" else "new")


@pytest.mark.parametrize("old", [b"caf\xe9\n", b"key = sk-0123456789abcdefghij\n"])
def test_what_read_shows_in_place_of_bytes_is_not_written_over_them(root, workspace, old):
    plant(workspace, {"a": old})

    def write_back(request):
        return call("write", path="a", content=request.messages[-1].text.split("\n")[0] + "\nb\n")

    env = {"OPENAI_API_KEY": "sk-0123456789abcdefghij"}
    _, written = use(root, call("read", path="a"), write_back, env=env)
    assert "Use `edit`" in written.text and (workspace / "a").read_bytes() == old


def test_the_replacement_character_may_be_written_where_it_stands_for_nothing(root, workspace):
    plant(workspace, {"a": "café"})
    use(root, call("write", path="a", content="BAD = '\ufffd'"))
    assert (workspace / "a").read_text() == "BAD = '\ufffd'"


def test_a_read_only_file_is_refused(root, workspace):
    plant(workspace, {"a": "old"})
    os.chmod("a", 0o444)
    assert "read-only" in once(root, "write", path="a", content="new").text
    assert (workspace / "a").read_text() == "old"


def test_a_full_disk_leaves_the_old_file(root, workspace, monkeypatch):
    def fsync(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    plant(workspace, {"a": "old"})
    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in once(root, "write", path="a", content="new").text
    assert os.listdir() == ["a"] and (workspace / "a").read_text() == "old"


def test_f7_a_change_since_the_read_blocks_until_a_new_read(root, workspace):
    plant(workspace, {"a": "one"})
    read, write = call("read", path="a"), call("write", path="a", content="ours")

    def change_in_disguise():
        status = os.stat("a")
        plant(workspace, {"a": "two"})
        os.utime("a", ns=(status.st_atime_ns, status.st_mtime_ns))

    results = use(root, read, after(change_in_disguise, write), read, write)
    assert [result.is_error for result in results] == [False, True, False, False]
    assert "Read it again" in results[1].text and results[2].text == "two"


def test_f7_a_touch_and_our_own_writes_do_not_block(root, workspace):
    plant(workspace, {"a": "one"})
    writes = [call("write", path="a", content=text) for text in ("two", "three")]
    use(root, call("read", path="a"), after(lambda: os.utime("a", (1, 1)), writes))
    assert (workspace / "a").read_text() == "three"


def test_f7_a_deleted_file_blocks_until_a_read_finds_it_gone(root, workspace):
    plant(workspace, {"a": "one"})
    read, write = call("read", path="a"), call("write", path="a", content="ours")
    results = use(root, read, after(lambda: os.unlink("a"), write), read, write)
    assert [result.is_error for result in results] == [False, True, True, False]


@pytest.mark.parametrize("before", [{}, {"a": "old\n"}])
def test_f7_a_change_since_the_approval_request_blocks(root, workspace, before):
    plant(workspace, before)
    write_agent(root, "agent", tools="write")
    store = MemoryStore()
    paused = play(root, [call("write", path="a", content="ours\n")], store=store).result
    assert "+ours" in paused.approvals[0].diff
    plant(workspace, {"a": "theirs\n"})
    decisions = {paused.approvals[0].id: Decision(True)}
    played = resume(root, ["Done."], paused.session_id, decisions, store=store)
    assert "changed on disk" in played.tool_results[0].text
    assert (workspace / "a").read_text() == "theirs\n"


def test_a_long_diff_says_that_it_is_cut(root):
    diff = once(root, "write", path="a", content="some text\n" * 50_000).details["diff"]
    assert len(diff) < 110_000
    assert "cut here" in diff and "adds 50,000 lines" in diff


def test_ls_marks_kinds_and_stops_at_the_limit(root, workspace):
    plant(workspace, {"B": "", "a/x": "", ".hidden": "", "two\nlines": ""})
    os.symlink("nowhere", "c")
    assert once(root, "ls").text == ".hidden\na/\nB\nc@\ntwo\\nlines"
    assert once(root, "ls", limit=2).text.startswith(".hidden\na/\n\n[The first 2 of 5.")
    assert "no such file" in once(root, "ls", path="gone").text


def test_p4_denied_files_are_neither_read_nor_named(root, workspace):
    plant(workspace, {".env": "KEY=1", "sub/a": "", "private/plans": "", "../app2/b": "far"})
    os.symlink(".env", "link")
    policy = Policy("plan", deny=["read(.env)", "read(private/**)"])
    reads = [call("read", path=path) for path in (".env", "link", "sub/../.env", "../app2/b")]
    *refused, top, private = use(root, reads, call("ls"), call("ls", path="private"), policy=policy)
    assert all(result.text.startswith("Denied") for result in refused)
    assert ".env" not in top.text and "Held back" in top.text
    assert "plans" not in private.text


def test_h11_names_that_are_not_utf8(root, workspace):
    try:
        plant(workspace, {b"caf\xe9": "needle\n"})
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    os.symlink(b"caf\xe9", b"link")
    results = use(
        root,
        call("ls"),
        call("find", pattern="caf*"),
        call("grep", pattern="needle"),
        call("edit", path="link", edits=[{"oldText": "needle", "newText": "pin"}]),
        call("bash", command="ls"),
        call("read", path="link"),
    )
    assert not any(result.is_error for result in results)
    assert all("caf\ufffd" in result.text for result in results[:-1])
    assert len(json.loads(msgspec.json.encode(results))) == 6


def test_a_path_that_runs_on_is_refused_before_it_is_judged(root):
    endless = "a/" * 20_000 + "x"
    results = use(
        root,
        call("write", path=endless, content="a"),
        call("bash", command=f"echo a > {endless}"),
        call("write", path="./" * 2046 + "fits", content="a"),
        call("bash", command=f"test -n '{endless}'"),
    )
    assert ["at most 4,096 characters" in result.text for result in results[:2]] == [True, True]
    assert [result.is_error for result in results] == [True, True, False, False]
