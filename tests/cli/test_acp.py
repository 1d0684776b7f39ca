"""Turns over `ergo acp`: what is shown, what is asked, and how each ends."""

import base64
import json
import os
import random

import pytest

from ergo_agent.acp_server.diffs import NEW, OLD, diff_content
from ergo_runtime.tools.diffs import unified_diff

from ..core.kit import write_agent
from ..core.model_server import CHAT, DROP, HEAD, HOLD, chunk, whole
from .editor_kit import editor_fixture as editor_fixture
from .editor_kit import shared_fixture as shared_fixture
from .models import calls, says

DONE = {"stopReason": "end_turn"}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
SLEEPER = "echo $$ > pid; echo be''gun; exec sleep 60"


def partly(*pieces, then=DROP):
    return [HEAD + chunk(*CHAT.start(), *CHAT.text(*pieces)), 0.05, then]


def is_gone(pid_file):
    try:
        os.kill(int(pid_file.read_text()), 0)
    except ProcessLookupError:
        return True
    return False


def test_text_thoughts_and_usage_stream(editor):
    usage = {"choices": [], "usage": {"prompt_tokens": 70, "completion_tokens": 5}}
    editor.model.will(CHAT.reply(*CHAT.thinking("Hm", "m."), *CHAT.text("Hel", "lo."), usage))
    result = editor.prompt("Hi.")
    assert result["stopReason"] == "end_turn" and result["usage"]["totalTokens"] == 75
    assert [u["content"]["text"] for u in editor.updates("agent_message_chunk")] == ["Hel", "lo."]
    assert editor.text("agent_thought_chunk") == "Hmm."
    last = editor.updates("usage_update")[-1]
    assert (last["used"], last["size"], last["cost"]) == (75, 100_000, None)


@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [
        (["The an", "swer"], ["The", " answer is", " 4."], "The answer is 4."),
        (["It is 5"], ["It ", "is 4."], "It is 5|It is 4."),
        (["Yes, and"], ["Yes"], "Yes, and|Yes"),
        (["```py\nx"], ["No."], "```py\nx\n```|No."),
    ],
)
def test_a_retry_never_garbles_the_answer(editor, first, second, shown):
    editor.model.will(partly(*first), CHAT.reply(*CHAT.text(*second)))
    assert editor.prompt("Hi.") == DONE
    assert editor.text() == shown.replace("|", "\n\n*[That reply broke off. Disregard it.]*\n\n")


def test_every_kind_of_block_reaches_the_model_and_a_link_is_not_read(editor):
    (editor.folder / "my notes").write_text("unread")
    wav = base64.b64encode(b"RIFF\0\0\0\0WAVEfmt ").decode()
    editor.model.will(says())
    assert (
        editor.prompt(
            "Compare \ud83d",
            {"type": "resource_link", "name": "n", "uri": (editor.folder / "my notes").as_uri()},
            {"type": "resource", "resource": {"uri": "file:///a/b.py#L2", "text": "unsaved = 1"}},
            {"type": "image", "mimeType": "image/png", "data": PNG},
            {"type": "audio", "mimeType": "audio/wav", "data": wav},
        )
        == DONE
    )
    sent = json.dumps(editor.model.last_text())
    for part in (f"{editor.folder}/my notes", "/a/b.py#L2", "unsaved = 1", PNG, wav):
        assert part in sent
    assert "unread" not in sent
    for data, fault in (("???", "not base64"), (PNG[:40], "damaged")):
        error = editor.prompt("Look.", {"type": "image", "mimeType": "image/png", "data": data})
        assert error["message"].startswith("image: ") and fault in error["message"]


def test_an_edit_is_a_diff_of_the_file_before_and_after_and_can_be_undone(editor):
    before = "".join(f"line {n}\n" for n in range(30))
    (path := editor.folder / "a.txt").write_text(before)
    edits = [{"oldText": "line 20\n", "newText": "twenty\n"}]
    editor.model.will(calls("edit", path="a.txt", edits=edits), says())
    turn, after = editor.begin("Edit."), before.replace("line 20", "twenty")
    diff = {"type": "diff", "path": str(path), "oldText": before, "newText": after}
    asked = editor.choose("allow_once")["toolCall"]
    assert editor.reply(turn) == DONE and path.read_text() == after
    (card,) = editor.cards()
    assert asked["content"][0] == diff and asked["toolCallId"] == card["toolCallId"]
    assert (card["kind"], card["status"], card["content"]) == ("edit", "completed", [diff])
    assert card["locations"] == [{"path": str(path), "line": 18}]
    assert editor.prompt("/undo") == DONE and path.read_text() == before


def test_any_diff_gives_back_both_files(tmp_path):
    rng, path = random.Random(7), tmp_path / "f"
    pieces = ["a\n", "b\r\n", "\n", "-- c\n", "@@ -1,1 +1,1 @@\n", "\\ d\n", "[e", "\r", "é\x0c"]
    for _ in range(120):
        old = rng.choices(pieces, k=rng.randrange(40))
        new = [rng.choice(pieces) * rng.randrange(3) if rng.random() < 0.1 else p for p in old]
        texts = "".join(old), "".join(new)
        diff = unified_diff("f", *(text.encode() for text in texts))
        for side in (OLD, NEW) if diff else ():
            path.write_bytes(texts[side].encode())
            (found,) = diff_content(str(path), diff, side)
            assert (found["oldText"], found["newText"]) == texts
    assert diff_content(str(path), unified_diff("f", b"", b"x\n" * 100_000), None) == []


def test_a4_once_is_once_and_always_is_its_rule(editor):
    writes = [calls("write", path=p, content=str(n)) for n, p in enumerate("aaab")]
    editor.model.will(*writes[:2], says(), *writes[2:], says())
    turn, first = editor.begin("Write."), editor.request()
    editor.choose("allow_once", first)
    second = editor.request()
    editor.choose("allow_once", first)  # sent twice
    assert editor.set_mode("default") == {} and (editor.folder / "a").read_text() == "0"
    rule = editor.choose("allow_always", second)["options"][1]
    assert rule["kind"] == "allow_always" and "write(" in rule["name"]
    assert editor.reply(turn) == DONE
    editor.model.answers[1] = calls("bash", command="touch b")
    turn = editor.begin("More.")
    assert "touch b" in editor.choose("reject_once")["toolCall"]["title"]
    assert editor.reply(turn) == DONE and (editor.folder / "a").read_text() == "2"
    assert not (editor.folder / "b").exists() and editor.cards()[-1]["status"] == "failed"


@pytest.mark.parametrize(
    "answer",
    [
        {"result": {"outcome": {"outcome": "selected", "optionId": "yes"}}},
        {"result": "allow_once"},
        {"error": {"code": -32601, "message": "Method not found"}},
    ],
)
def test_a5_what_is_no_answer_pauses_and_the_next_prompt_waits_its_turn(editor, answer):
    editor.model.will(calls("write", path="a", content="1"), says("One."), says("Two."))
    turn, request = editor.begin("First."), editor.request()
    assert "still at work" in editor.prompt("Too soon.")["message"]
    editor.post(id=request["id"], **answer)
    assert "/resume" in editor.reply(turn)["message"] and not (editor.folder / "a").exists()
    turn = editor.begin("Second.")
    editor.choose("allow_once")
    assert editor.reply(turn) == DONE and len(editor.cards()) == 1
    roles = [message["role"] for message in editor.model.requests[-1].body["messages"]]
    assert roles[1:] == ["user", "assistant", "tool", "assistant", "user"]


def test_d7_a_grandchilds_request_names_the_chain_and_its_todos_are_a_plan(editor):
    editor.model.will(
        calls("subagent", agent="coding-agent", task="Build."),
        calls("todo", action="add", text="Dig"),
        calls("subagent", agent="worker", task="Write it."),
        calls("bash", command="touch '```' # \u202e"),
        *map(says, ("Wrote.", "Built.", "All done.")),
    )
    turn = editor.begin("Go.")
    asked = editor.choose("allow_once")["toolCall"]
    assert asked["title"].startswith("chief-agent > coding-agent > worker: bash touch")
    shown = asked["content"][0]["content"]["text"]
    assert shown.startswith("````") and "touch '```'" in shown and "\\u202e" in shown
    assert editor.reply(turn) == DONE and editor.text() == "All done."
    cards = {card["title"]: card for card in editor.cards()}
    assert {card["status"] for card in cards.values()} == {"completed"}
    assert "Wrote." in str(cards["chief-agent > coding-agent > worker: Write it."]["content"])
    plans = [[item["content"] for item in plan["entries"]] for plan in editor.updates("plan")]
    assert plans == [["coding-agent: Dig"], []]


@pytest.mark.parametrize("during", ["model", "tool", "request", "withdrawn request", "nothing yet"])
def test_m9_cancel_answers_once_and_the_session_goes_on(editor, during):
    editor.model.will(
        partly("So", then=HOLD) if during == "model" else calls("bash", command=SLEEPER)
    )
    turn = editor.begin("Go.")
    if during == "model":
        editor.until_shown('"So"')
    elif during == "tool":
        editor.choose("allow_once")
        editor.until_shown("begun")  # live output
    elif during != "nothing yet":
        request = editor.request()
    if during == "withdrawn request":
        editor.post(id=request["id"], result={"outcome": {"outcome": "cancelled"}})
    else:
        editor.cancel()
    if during == "nothing yet":  # the request may or may not have been put
        editor.until(lambda m: m.get("id") == turn and "method" not in m)
    assert editor.reply(turn)["stopReason"] == "cancelled"
    assert all(card["status"] == "failed" for card in editor.cards())
    if during == "request":
        editor.choose("allow_once", request)  # too late
    editor.model.will(says("Still here."), says("Still here."))
    assert editor.prompt("And now?") == DONE and editor.text().endswith("Still here.")
    assert is_gone(editor.folder / "pid") if during == "tool" else not os.listdir(editor.folder)
    assert sum(m.get("id") == turn and "method" not in m for m in editor.seen) == 1


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (CHAT.reply(*CHAT.text("So"), reason="length"), "max_tokens"),
        (CHAT.reply(*CHAT.text("No"), reason="content_filter"), "refusal"),
        (whole(400, {"error": {"message": "Bad day"}}), "Bad day"),
        (says(""), "without an answer"),
        (calls("ls"), "repeated the same calls"),
    ],
)
def test_no_failure_passes_for_the_end_of_a_turn(editor, answer, expected):
    editor.model.will(*[answer] * 8)
    result = editor.prompt("Go.")
    assert expected in (result.get("stopReason") or result["message"])


def test_a_stricter_mode_holds_from_the_next_call_and_bypass_is_not_offered(editor):
    modes = [mode["id"] for mode in editor.opened["modes"]["availableModes"]]
    assert modes == ["plan", "default", "acceptEdits"]
    assert "not offered" in editor.set_mode("bypassPermissions")["message"]
    editor.set_mode("acceptEdits")
    writes = [calls("write", path=name, content="x") for name in "abc"]
    editor.model.will(writes[0], calls("write", path="../out", content="x"), *writes[1:], says())
    turn, outside = editor.begin("Go."), editor.request()
    editor.set_mode("default")
    editor.choose("reject_once", outside)
    second = editor.request()
    editor.set_mode("plan")
    assert editor.choose("allow_once", second)["toolCall"]["rawInput"]["path"] == "b"
    assert editor.reply(turn) == DONE and os.listdir(editor.folder) == ["a"]


def test_commands_a_plan_a_displaced_template_and_compact(editor):
    (editor.ergo.config / "prompts").mkdir(exist_ok=True)
    (editor.ergo.config / "prompts/undo.md").write_text("Take back $1.")
    editor.new(editor.folder)
    plan = calls("propose_plan", plan="Do it.", steps=["One", "Two"])
    editor.model.will(plan, calls("todo", action="toggle", id=1), says(), says("x" * 4000))
    turn = editor.begin("/plan Tidy up.")
    assert "Do it." in str(editor.choose("allow_once")["toolCall"]["content"])
    assert editor.reply(turn) == DONE
    assert [e["status"] for e in editor.updates("plan")[-1]["entries"]] == ["completed", "pending"]
    (listed,) = editor.updates("available_commands_update")
    names = {command["name"] for command in listed["availableCommands"]}
    assert {"undo", "template:undo", "review", "skill:writing-ergo-agents"} <= names
    assert editor.prompt("/template:undo that") == DONE
    assert editor.model.last_text() == "Take back that."
    editor.model.will(says("A summary."))
    assert editor.prompt("/compact") == DONE and "The context went from" in editor.text()


def test_without_forms_a_question_is_answered_by_the_next_prompts(editor):
    options = [{"value": "sqlite"}, {"value": "pg", "label": "Postgres"}]
    items = [
        {"id": "db", "prompt": "Which database?", "options": options, "allowOther": False},
        {"id": "name", "prompt": "Its name?"},
    ]
    editor.model.will(calls("questionnaire", questions=items), says())
    for said, shown in [
        ("Go.", "Postgres (pg)"),
        ("oracle", "not one of the choices"),
        ("postgres", "Its name?"),
        ("Order service", "Done."),
    ]:
        assert shown not in editor.text() and editor.prompt(said) == DONE and shown in editor.text()
    assert json.loads(editor.model.last_text()) == {"db": "pg", "name": "Order service"}


def test_sessions_run_at_once_each_with_its_own_folder_and_trust(editor, tmp_path):
    folders = [tmp_path.resolve() / name for name in ("trusted", "stranger")]
    for folder in folders:
        write_agent(folder, "own", f"You are {folder.name}.", tools="write")
    editor.ergo("trust", cwd=folders[0], input="y\n")
    editor.model.will(*[calls("write", path="a", content="x")] * 2, says(), says())
    waiting = []
    for folder in folders:
        editor.new(folder)
        waiting.append((editor.begin("Go."), editor.request()))
    assert "not trusted" in editor.text()
    assert "You are trusted" in editor.model.system(0)
    assert "You are stranger" not in editor.model.system(1)
    for turn, request in reversed(waiting):
        editor.choose("allow_once", request)
        assert editor.reply(turn) == DONE
    assert all((folder / "a").exists() for folder in folders)


def test_m6_a_long_line_is_read_and_past_the_cap_its_call_fails(editor):
    assert "sessions" in editor.call("session/list", _meta={"padding": "x" * 5_000_000})
    huge = "x" * (65 << 20)
    assert "64 MiB" in editor.prompt(huge)["message"]
    editor.model.will(calls("write", path="a", content="1"))
    turn = editor.begin("Go.")
    editor.post(result={"padding": huge}, id=editor.request()["id"])
    assert "/resume" in editor.reply(turn)["message"]


def test_bad_messages_get_errors_and_the_connection_goes_on(editor):
    for line in (b"{", b"\xff\xfe\0", b"[]", b"7", b'{"id": 1, "method": []}', b"[" * 99_999):
        editor.write(line)
        assert editor.until(lambda m: "id" in m)["error"]["code"] in (-32700, -32600)
    assert editor.call("no/such")["code"] == -32601
    assert editor.call("session/prompt", sessionId=editor.session, prompt=7)["code"] == -32602
    assert "empty" in editor.prompt(" ")["message"]
    assert editor.call("session/list", cwd=str(editor.folder)) == {"sessions": []}
    for cwd, fault in (("here", "absolute"), (editor.folder / "gone", "not there")):
        assert editor.new(cwd) is None and fault in editor.opened["message"]
    for key in ("0" * 16, "../../settings", ""):
        assert editor.load(key)["code"] == editor.prompt("Hi.")["code"] == -32002
