import random
import re

import pytest

from ergo_runtime import Policy
from ergo_runtime.events import ToolFinished, ToolStarted
from ergo_runtime.testing import call

from .kit import BYPASS, play, write_agent
from .tool_kit import after, plant, use


def edit(path, *pairs):
    return call("edit", path=path, edits=[{"oldText": old, "newText": new} for old, new in pairs])


@pytest.fixture
def edited(root, workspace):
    def run(before, *pairs):
        plant(workspace, {"a": before})
        (result,) = use(root, edit("a", *pairs))
        return result, (workspace / "a").read_bytes()

    return run


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        (b"a\r\nb\r\nc\r\n", b"a\r\nx\r\ny\r\nz\r\n"),
        (b"a\nb\r\nc\nd\r", b"a\nx\r\ny\r\nz\nd\r"),
        (b"a\r\nb\nc\r\n", b"a\r\nx\ny\nz\r\n"),
        (b"\xef\xbb\xbfb\r\nc", b"\xef\xbb\xbfx\r\ny\r\nz"),
    ],
)
def test_f1_new_lines_take_the_local_ending(edited, before, expected):
    assert edited(before, ("b\nc", "x\ny\nz"))[1] == expected


def test_f1_a_last_line_with_no_ending(edited):
    assert edited(b"a\r\nb", ("b", "b\nc"))[1] == b"a\r\nb\r\nc"


def test_f2_a_byte_that_is_not_utf8_is_kept(edited):
    assert edited(b"caf\xe9\nold\n", ("old", "new"))[1] == b"caf\xe9\nnew\n"
    result, content = edited(b"caf\xe9\n", ("caf\ufffd", "tea"))
    assert "not UTF-8" in result.text and content == b"caf\xe9\n"


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("", "x")], "edit 1 is empty"),
        ([("same", "x")], "more than once, at lines 1, 3."),
        ([("aa", "x")], "more than once, at lines 2, 2."),
        ([("end\n", "x\n")], "ends in a newline"),
        ([("end", "x"), ("absent", "y")], "edit 2 is not in the file"),
        ([("aaa\nother", "x")], "first line is at line 2"),
        ([("same\naaa", "x"), ("aaa\nsame", "y")], "Edits 1 and 2 overlap at line 2"),
        ([("end", "fin"), ("fin", "x")], "edit 2 is not in the file"),
        ([("end", "end")], "change nothing"),
        ([], "`edits` is empty"),
    ],
)
def test_f3_a_failure_says_why_and_changes_nothing(edited, pairs, message):
    result, content = edited(b"same\naaa\nsame\nend", *pairs)
    assert result.is_error and message in result.text
    assert content == b"same\naaa\nsame\nend"


def test_f4_a_loose_match_changes_only_its_span(edited):
    result, content = edited(
        "keep “this”  \nsay “hi”  \r\nnext \nkeep\t\n", ('say "hi"\nnext', "done")
    )
    assert content.decode() == "keep “this”  \ndone \nkeep\t\n"
    assert edited(b"x = 1\nx = 12\n", ("x = 1  ", "y"))[1] == b"y\nx = 12\n"
    assert edited("'a' \u2018a\u2019", ("'a'", "b"))[1].decode() == "b \u2018a\u2019"
    assert not result.is_error


def test_f5_edits_under_two_spellings_land_in_order(root, workspace):
    plant(workspace, {"sub/a": "one\n"})
    (workspace / "link").symlink_to("sub/a")
    write_agent(root, "agent", tools="edit")
    edits = [edit("sub/a", ("one", "two")), edit("sub/../link", ("two", "three"))]
    steps = play(root, [edits, "Done."], policy=BYPASS).of((ToolStarted, ToolFinished))
    assert list(map(type, steps)) == [ToolStarted, ToolFinished] * 2
    assert (workspace / "sub/a").read_text() == "three\n"


def test_f5_parallel_delegates_all_land(root, workspace):
    plant(workspace, {"a": "".join(f"<{n}>\n" + "filler\n" * 5000 for n in range(8))})
    names = [f"worker{n}" for n in range(8)]
    write_agent(root, "agent", role="sub", tools="subagent", delegates=", ".join(names))
    script = {"agent": [call("subagent", tasks=[{"agent": n, "task": "Go"} for n in names]), "Ok"]}
    for n, name in enumerate(names):
        write_agent(root, name, tools="edit")
        script[name] = [edit("./" * n + "a", (f"<{n}>", "done")), "Done."]
    play(root, script, policy=BYPASS)
    assert (workspace / "a").read_text().count("done") == 8


def test_f7_an_edit_of_a_file_that_changed_is_refused(root, workspace):
    plant(workspace, {"a": "one\n"})
    change = after(lambda: plant(workspace, {"a": "one\ntwo\n"}), edit("a", ("one", "1")))
    assert "changed on disk" in use(root, call("read", path="a"), change)[1].text


def test_the_diff_of_a_secret_file_is_not_recorded(root, workspace):
    plant(workspace, {".env": "KEY=HIDDEN\nPORT=1\n"})
    (result,) = use(root, edit(".env", ("PORT=1", "PORT=2")))
    assert not result.is_error and "HIDDEN" not in repr(result)


def test_an_edit_that_cannot_work_troubles_no_approver(root, workspace):
    plant(workspace, {"a": "one\n"})
    results = use(root, edit("a", ("two", "2")), edit("b", ("two", "2")), policy=Policy())
    assert "not in the file" in results[0].text and "no such file" in results[1].text


def test_bytes_outside_the_match_never_change(root, workspace):
    rng = random.Random(1)
    bits = [b"a", b" ", b"\t", b"\n", b"\r\n", b"\r", b"\xe9", b"\xff", "“é\u2028".encode(), b"'"]
    cases = {}
    for n in range(150):
        head, tail = (b"".join(rng.choices(bits, k=rng.randrange(30))) for _ in range(2))
        words = [f"w{i}'" for i in range(rng.randint(1, 4))]
        stored = "".join(word + rng.choice(["\n", "\r\n", " \n", "\t\r\n"]) for word in words)
        stored = stored.replace("'", rng.choice("'\u2019"))
        plant(workspace, {str(n): head + f"<{stored}>".encode() + tail})
        cases[str(n)] = head, tail, "<" + "\n".join(words) + "\n>"
    use(root, [edit(name, (old, "x\ny")) for name, (_, _, old) in cases.items()])
    for name, (head, tail, _) in cases.items():
        assert (workspace / name).read_bytes() in (head + b"x\ny" + tail, head + b"x\r\ny" + tail)


def patched(before, diff):
    old, new, at = before.splitlines(keepends=True), [], 0
    marked = diff.replace("\n\\ No newline at end of file", "\0")
    for line in marked.split("\n")[2:-1]:
        if found := re.fullmatch(r"@@ -(\d+),(\d+) \+(\d+),(\d+) @@", line):
            start = int(found[1]) - (found[2] != "0")
            new += old[at:start]
            at = start
            assert len(new) == int(found[3]) - (found[4] != "0")
            continue
        text = (line[1:] + "\n").replace("\0\n", "")
        if line[0] != "+":
            assert old[at] == text
            at += 1
        if line[0] != "-":
            new.append(text)
    return "".join(new + old[at:])


def test_a_diff_turns_the_old_file_into_the_new(root, workspace):
    rng = random.Random(2)
    cases = []
    for n in range(150):
        lines = rng.choices("abcdefgh"[: rng.randint(1, 8)], k=rng.randrange(60))
        before = "\n".join(lines) + rng.choice(["", "\n"])
        for _ in range(rng.randrange(5)):
            at = rng.randint(0, len(lines))
            lines[at : at + rng.randrange(4)] = rng.choices("abxy", k=rng.randrange(4))
        plant(workspace, {str(n): before})
        cases.append((before, "\n".join(lines) + rng.choice(["", "\n"])))
    writes = [call("write", path=str(n), content=new) for n, (_, new) in enumerate(cases)]
    for (before, new), result in zip(cases, use(root, writes), strict=True):
        assert patched(before, result.details["diff"]) == new


def test_a_diff_of_a_large_repetitive_file_holds_only_the_changes(edited):
    result, _ = edited("top\n" + "same\n" * 100_000 + "end\n", ("top", "a"), ("end", "b"))
    changed = [line for line in result.details["diff"].splitlines()[2:] if line[0] in "+-"]
    assert changed == ["-top", "+a", "-end", "+b"]
