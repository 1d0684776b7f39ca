"""`ergo chat` on a pseudo-terminal. How it looks is tested in tmux, under tests/slow."""

import asyncio
import json
import os
import signal
from contextlib import chdir, contextmanager
from unittest.mock import patch

from ergo_cli.chat.conversation import Conversation
from ergo_cli.chat.mentions import FileIndex
from ergo_cli.chat.status import status_line
from ergo_cli.commands.options import RunOptions
from ergo_runtime.permissions.workspace import Workspace

from ..core.kit import write_agent
from ..core.model_server import CHAT, HEAD, HOLD, chunk
from ..core.sandbox_kit import needs_sandbox
from .models import calls, says
from .test_terminal import terminal


@contextmanager
def chat(ergo, *arguments):
    with terminal(ergo, "chat", *arguments) as screen:
        screen.wait_for("context")
        screen.type = lambda text: os.write(screen.descriptor, text.encode())

        def send(text, expected):
            screen.type(f"{text}\r")
            screen.wait_for(expected)

        screen.send = send
        yield screen


def said(model):
    return json.dumps([m["content"] for m in model.requests[-1].body["messages"][1:]])


def test_without_a_terminal_it_points_to_run(ergo):
    assert "ergo run" in ergo("chat", code=2).stderr


def test_a_conversation_with_a_paste_a_template_and_private_history(ergo, model):
    (ergo.config / "prompts").mkdir(parents=True)
    (ergo.config / "prompts" / "greet.md").write_text("Say hello to $1.")
    model.will(says("First."), says("Second."))
    with chat(ergo) as screen:
        screen.send("\x1b[200~one\r\ntwo\x1b[201~\nthree\\\rfour", "First.")
        screen.send("/greet Mars", "Second.")
        screen.send("/quit", "ergo chat --session")
        assert screen.process.wait(30) == 0
    assert json.loads(said(model)) == ["one\ntwo\nthree\nfour", "First.", "Say hello to Mars."]
    (history,) = (ergo.config / "ergo" / "history").iterdir()
    assert history.stat().st_mode & 0o077 == 0 and "/greet Mars" in history.read_text()


def test_an_always_rule_holds_for_later_prompts_and_undo_goes_back(ergo, model):
    write = [calls("write", path="a", content=text) for text in "12"]
    model.will(write[0], says("First."), write[1], says("Second."))
    with chat(ergo, "Go.") as screen:
        screen.wait_for("later:")
        screen.send("a", "First.")
        screen.send("Again.", "Second.")
        assert (ergo.cwd / "a").read_text() == "2"
        screen.send("/undo", "restored a")
    assert (ergo.cwd / "a").read_text() == "1"


def test_a_secret_or_outside_file_is_attached_only_knowingly(ergo, model):
    for name, text in (("a b.txt", "PLAIN"), (".env", "HIDDEN"), ("../out.txt", "OUTER")):
        (ergo.cwd / name).write_text(text)
    (ergo.cwd / "link").symlink_to(".env")
    model.will(says())
    with chat(ergo) as screen:
        screen.send('See @"a b.txt", @link and @../out.txt. Use @cache.', ".env may hold secrets")
        screen.wait_for("only:")
        screen.send("n", "outside")
        screen.wait_for("only:")
        screen.send("y", "Done.")
    assert "PLAIN" in said(model) and "OUTER" in said(model) and "HIDDEN" not in said(model)


def test_a_file_that_a_rule_denies_is_attached_only_knowingly(ergo, model):
    (ergo.cwd / "pay.csv").write_text("HIDDEN")
    model.will(says())
    with chat(ergo, "Pasted: @pay.csv", "--deny", "read(*.csv)") as screen:
        screen.wait_for("only:")
        screen.send("n", "Done.")
    assert "HIDDEN" not in said(model)


def test_a_hang_up_closes_the_run_and_keeps_what_was_typed(ergo, model):
    model.will([HEAD + chunk(*CHAT.text("Working")), HOLD])
    with chat(ergo, "Go.") as screen:
        screen.wait_for("Working")
        screen.type("unsent")
        screen.wait_for("unsent")
        screen.process.send_signal(signal.SIGHUP)
        screen.wait_for("ergo chat --session")
        assert screen.process.wait(30) == 130
    (log,) = (ergo.config / "ergo" / "sessions").glob("*.jsonl")
    assert '"cancelled"' in log.read_text().splitlines()[-1]
    assert "unsent" in next((ergo.config / "ergo" / "history").iterdir()).read_text()


def test_files_complete_by_name_or_by_letters_and_obey_gitignore(tmp_path):
    for name in ("src/main.py", "src/domain.py", "build/main.o"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / ".gitignore").write_text("build/\n")

    async def main():
        index = FileIndex(Workspace(str(tmp_path.resolve())))
        return [await index.matching(typed) for typed in ("MAIN", "sdmn", "^]\\")]

    assert asyncio.run(main()) == [["src/main.py", "src/domain.py"], ["src/domain.py"], []]


def test_what_a_python_tool_prints_stays_text(ergo, model):
    (ergo.cwd / "pyproject.toml").write_text('[tool.ergo]\nroot = "."\ntools = "noisy:TOOLS"\n')
    (ergo.cwd / "noisy.py").write_text(
        "from ergo_runtime import tool\n"
        "@tool(tier='read_only')\n"
        "def shout() -> None:\n"
        "    'Shout.'\n"
        "    print('\\x1b]0;owned')\n"
        "TOOLS = [shout]\n"
    )
    write_agent(ergo.cwd, "agent", tools="shout")
    model.will(calls("shout"), says())
    with chat(ergo, "Go.", "--trust") as screen:
        screen.wait_for("\\x1b]0;owned")
        assert b"\x1b]" not in screen.raw


def test_a_template_with_a_commands_name_is_still_reachable(ergo, model):
    (ergo.config / "prompts").mkdir(parents=True)
    (ergo.config / "prompts" / "Undo.md").write_text("Revert $1.")
    model.will(says())
    with chat(ergo) as screen:
        assert screen.raw.count(b"/template:") == 1
        screen.send("/template:undo that", "Done.")
    assert model.last_text() == "Revert that."


def test_only_an_attachment_that_is_at_fault_is_dropped(ergo, model):
    (ergo.cwd / "good").write_text("GOOD")
    model.will(says())
    with chat(ergo, "Go.", "--attach", "good", "--attach", "absent") as screen:
        screen.wait_for("absent is no longer attached")
        screen.wait_for("Go.")
        screen.send("", "Done.")
    assert "GOOD" in said(model)
    assert json.loads(ergo("sessions", "--json").stdout)[0]["prompt"] == "Go."


def test_a_compaction_is_shown_and_a_recap_has_the_users_own_words(ergo, model):
    model.will(*[says("word " * 3000)] * 2, *[says("Brief.")] * 5)
    for prompt, flags in (("First.", ()), ("Second.", ("-c",))):
        ergo("run", prompt, *flags)
    with chat(ergo, "-c", "--context-window", "9000") as screen:
        screen.send("Third.", "Compacted the conversation, which had")
        screen.wait_for("Brief.")
    with chat(ergo, "-c") as screen:
        assert b"First." in screen.raw and b"compacted here" in screen.raw
        assert b"> Brief." not in screen.raw


@needs_sandbox
def test_a_sandboxed_command_is_marked(ergo, model):
    model.will(calls("bash", command="touch made"), says())
    with chat(ergo, "--permission-mode", "acceptEdits") as screen:
        screen.send("Go.", "(sandboxed)")
    assert (ergo.cwd / "made").exists()


def test_the_status_counts_each_request_once_and_those_of_other_processes(ergo, model):
    priced = {"id": "m", "contextWindow": 100_000, "cost": {"input": 100, "output": 0}}
    provider = {"baseUrl": model.url, "api": "openai-completions", "models": [priced]}
    ergo.config.mkdir(parents=True)
    (ergo.config / "models.json").write_text(json.dumps({"providers": {"own": provider}}))
    ergo.env["ERGO_MODEL"] = "own/m"
    usage = {"choices": [], "usage": {"prompt_tokens": 5000, "completion_tokens": 1}}
    model.will(*[CHAT.reply(*CHAT.text("Done."), usage)] * 3, says("Uncounted."))

    async def main():
        async def turn(text):
            async for event in talk.start(text, [], None):
                talk.note(event)
            await talk.take_stock()
            return "".join(text for _, text in status_line(talk, "", 200))

        await (talk := Conversation(RunOptions())).open(None)
        async with talk.runtime:
            assert "context 5% of 100k · $0.5000" in await turn("One.")
            ergo("run", "-c", "Two.")
            assert "· $1.50" in await turn("Three.")
            assert "context 5% of 100k · over $1.5000" in await turn("Four.")

    with patch.dict(os.environ, ergo.env, clear=True), chdir(ergo.cwd):
        asyncio.run(main())
