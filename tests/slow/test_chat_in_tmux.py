"""`ergo chat` as a user sees it."""

import os
import re
import signal
import time

import pytest

from ..cli.models import calls, says
from ..cli.models import model_fixture as model_fixture
from ..core.model_server import CHAT, HEAD, HOLD, chunk, whole
from .tmux_kit import pane

HELD = [HEAD + chunk(*CHAT.text("Working")), HOLD]


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def editor(screen):
    """What stands between the last prompt mark and the status line."""
    return screen.text.rpartition("\n>")[2].rpartition("\n")[0].strip()


def send(screen, text, expected, count=1):
    screen.wait_for(" · context ")
    screen.type(text, "Enter")
    return screen.wait_for(expected, count)


def user_texts(model):
    return [m["content"] for m in model.requests[-1].body["messages"] if m["role"] == "user"]


@pytest.mark.parametrize("columns", [80, 200])
def test_a_long_answer_is_in_the_scrollback_once(ergo, model, columns):
    lines = [f"value_{n:03} = 1\n" for n in range(450)]
    lines[250] += "\n"
    items = [f"{n}. item_{n:03}\n" for n in range(1, 251)]
    pieces = ["**Bold**\n\n```python\n", *lines, "```\n\n", *items, "\nEnd."]
    model.will(CHAT.reply(*CHAT.thinking("Pondering."), *CHAT.text(*pieces)))
    with pane(ergo, "chat", "Go.", "--context-window", 100_000, columns=columns) as screen:
        screen.wait_for("End.")
        until(lambda: "Esc" not in screen.text and "writing" not in screen.text)
        text = screen.text
    assert re.findall(r"^value_(\d+) = 1$", text, re.M) == [f"{n:03}" for n in range(450)]
    assert re.findall(r"(\d+) item_", text) == [str(n) for n in range(1, 251)]
    assert text.count("Pondering.") == text.count("\nBold\n") == text.count(" · context ") == 1
    assert re.search(r"m · chief-agent · default · context \d+% of 100k · cost unknown", text)


def test_enter_steers_tab_queues_and_a_command_waits(ergo, model):
    model.will([2.0, *calls("ls")], says("One."), says("Two."))
    with pane(ergo, "chat", "Go.") as screen:
        until(lambda: model.requests)
        screen.type("afterwards", "Tab")
        screen.type("right now", "Enter")
        screen.type("/name my work", "Enter")
        screen.wait_for("follow-up: afterwards\n  steering: right now\n  next: /name my work")
        text = screen.wait_for("now called my work")
    assert user_texts(model) == ["Go.", "right now", "afterwards"]
    assert re.search(r"> right now\s+One\.\s+> afterwards\s+Two\.", text)


def test_a_stricter_mode_reaches_the_run_that_is_going(ergo, model):
    model.will([3.0, *calls("write", path="a", content="x")], says("Over."))
    with pane(ergo, "chat", "Go.", "--permission-mode", "acceptEdits") as screen:
        until(lambda: model.requests)
        send(screen, "/mode wild", "not a permission mode")
        send(screen, "/mode plan", "The mode is now plan")
        screen.wait_for("Over.")
    assert "plan mode only reads" in model.last_text() and not (ergo.cwd / "a").exists()


def test_esc_gives_back_what_was_not_delivered(ergo, model):
    model.will(HELD, says())
    with pane(ergo, "chat", "Go.") as screen:
        screen.wait_for("Working")
        screen.type("first", "Enter")
        screen.type("second", "Tab")
        screen.type("draft", "Escape")
        screen.wait_for("Interrupted.")
        until(lambda: editor(screen) == "first\n  second\n  draft")
        screen.press("C-c")
        send(screen, "other", "Done.")
    assert model.hung_up.is_set() and "first" not in str(user_texts(model))


def test_typing_that_is_under_way_does_not_answer_a_request(ergo, model):
    model.will([1.0, *calls("bash", command="touch b")], says())
    with pane(ergo, "chat", "Go.") as screen:
        until(lambda: model.requests)
        while "stop typing" not in screen.text:
            screen.type("x")
        screen.press("C-u")
        screen.type("y", "Enter")
        screen.type("draft")
        screen.wait_for("or l for later:")
        screen.type("n Too risky.", "Enter")
        screen.wait_for("Done.")
        until(lambda: editor(screen) == "draft")
    assert not (ergo.cwd / "b").exists() and "Too risky." in str(model.requests[-1].body)


def test_no_error_ends_the_chat_or_loses_the_message(ergo, model):
    model.will(whole(400, {"error": {"message": "Out of order"}}), says())
    with pane(ergo, "chat") as screen:
        for typed, error in (
            ("/compcat x", "Did you mean '/compact'"),
            ("/model anthropic/x", "ANTHROPIC_API_KEY"),
            ("/agent nobody", "'nobody'"),
            ("/mode wild", "not a permission mode"),
            ("/resume none", "no session 'none'"),
        ):
            send(screen, typed, error)
            until(lambda typed=typed: editor(screen) == typed)
            screen.press("C-c")
        send(screen, "my long thought", "error: http")
        until(lambda: editor(screen) == "my long thought")
        screen.press("Enter")
        screen.wait_for("Done.")
        screen.press("C-c", "C-c")
        screen.wait_for("exit=0")


def test_a5_j2_a_paused_or_busy_session_refuses_a_prompt_and_keeps_it(ergo, model):
    model.will(calls("bash", command="touch b"), HELD)
    with pane(ergo, "chat", "Go.") as first:
        first.wait_for("or l for later:")
        first.type("l", "Enter")
        first.wait_for("Paused.")
        send(first, "more", "waits for you")
        with pane(ergo, "chat") as second:
            send(second, "/resume", "[paused] Go.")
            second.wait_for("Which one?")
            second.press("Enter")
            second.wait_for("or l for later:")
            second.type("y", "Enter")
            assert "> Go." in second.wait_for("Working") and (ergo.cwd / "b").exists()
            first.press("Enter")
            first.wait_for("error:", 2)
            until(lambda: editor(first) == "more")


def test_a_crashed_run_goes_on(ergo, model):
    model.will(HELD, says("Recovered."))
    with pane(ergo, "chat", "Go.") as screen:
        screen.wait_for("Working")
        os.killpg(int(screen.tmux("display", "-p", "#{pane_pid}")), signal.SIGKILL)
    with pane(ergo, "chat", "-c") as screen:
        screen.wait_for("has not ended")
        send(screen, "/resume", "Which one?")
        screen.press("Enter")
        screen.wait_for("Recovered.")


def test_closing_the_terminal_ends_the_run(ergo, model):
    model.will(HELD)
    with pane(ergo, "chat", "Go.") as screen:
        screen.wait_for("Working")
    (log,) = (ergo.config / "ergo" / "sessions").glob("*.jsonl")
    until(lambda: '"cancelled"' in log.read_text().splitlines()[-1])


def test_model_agent_mode_fork_compact_and_new(ergo, model):
    write = calls("write", path="a", content="1")
    long = "word " * 3000
    model.will(says(long + "One."), write, says("Two."), says("The gist."), says("Three."))
    with pane(ergo, "chat", "First.") as screen:
        screen.wait_for("One.")
        send(screen, "/fork", "goes back")
        send(screen, "/model openai-chat/big", "model is now")
        send(screen, "/agent worker", "agent is now")
        send(screen, "/mode accept-edits", "big · worker · acceptEdits")
        send(screen, "Second.", "Two.")
        assert model.requests[-1].body["model"] == "big" and (ergo.cwd / "a").exists()
        send(screen, "/compact", "The context went from")
        send(screen, "/new", "a new session")
        send(screen, "Third.", "Three.")
    assert user_texts(model) == ["Third."]
    logs = [path.read_text() for path in (ergo.config / "ergo" / "sessions").glob("*.jsonl")]
    assert sorted(("First." in log, "Second." in log) for log in logs) == [
        (False, False),
        (True, False),
        (True, True),
    ]


def test_planning_lasts_until_a_plan_is_accepted(ergo, model):
    plan = calls("propose_plan", plan="Do it.", steps=["Edit", "Test"])
    model.will(says("Which file?"), plan, HELD)
    with pane(ergo, "chat") as screen:
        send(screen, "/plan Fix it.", "Which file?")
        assert "plan first" in send(screen, "That one.", "Accept this plan?")
        screen.type("y", "Enter")
        screen.wait_for("Todo: 0 of 2 done\n  [ ] Edit\n  [ ] Test")
        until(lambda: "plan first" not in screen.text)


def test_completion_history_and_resizing(ergo, model):
    (ergo.cwd / "notes.txt").write_text("NOTED")
    model.will(says())
    with pane(ergo, "chat", columns=200) as screen:
        screen.wait_for(" · context ")
        screen.type("Read @not")
        screen.wait_for("notes.txt")
        screen.press("Tab", "Enter")
        screen.wait_for("Done.")
        screen.tmux("resize-window", "-x", 60)
        until(lambda: "openai-chat" not in screen.text)
        assert screen.text.count("Done.") == screen.text.count(" · context ") == 1
    assert "NOTED" in str(user_texts(model))
    with pane(ergo, "chat") as screen:
        screen.wait_for(" · context ")
        screen.press("Up")
        until(lambda: editor(screen) == "Read @notes.txt")
