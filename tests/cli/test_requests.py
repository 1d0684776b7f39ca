"""How calls, plans and questions are put to a human, in `ergo run` and `ergo approvals`."""

import asyncio
import json
import os
import random
import subprocess

from rich.cells import cell_len

from ergo_agent.views.literal import Row, fitted, literal
from ergo_runtime.sessions.file_store import FileStore
from ergo_runtime.sessions.inbox import send

from ..core.model_server import CHAT
from .models import calls, says
from .test_terminal import QUESTION, terminal

FORM = "or /later: "
DATABASE = {"id": "db", "prompt": "Which one?", "allowOther": False}
DATABASE["options"] = [{"value": "pg", "label": "PostgreSQL"}, {"value": "sqlite"}]


def fill(screen, line):
    screen.wait_for(FORM)
    os.write(screen.descriptor, line.encode())


def test_a_form_takes_numbers_and_own_words_and_asks_again(ergo, model):
    sizes = {"id": "size", "prompt": "How many?", "options": [{"value": v} for v in "248"]}
    model.will(
        calls("questionnaire", questions=[DATABASE, sizes, {"id": "n", "prompt": "?"}]), says()
    )
    with terminal(ergo, "run", "Go.") as screen:
        screen.wait_for("1. PostgreSQL (pg)")
        for line in ("oracle\n", "2\n", "2\n", "later today\n"):
            fill(screen, line)
        screen.wait_for("Done.")
        assert "not one of the choices" in screen.text
    assert json.loads(model.last_text()) == {"db": "sqlite", "size": "2", "n": "later today"}


def test_a_question_is_declined_or_left_and_then_listed_with_its_names(ergo, model):
    ask = calls("questionnaire", questions=[DATABASE])
    model.will(ask, ask, says())
    with terminal(ergo, "run", "Go.") as screen:
        fill(screen, "/decline You choose.\n")
        fill(screen, "/later\n")
        assert screen.process.wait(30) == 3
    assert "You choose." in model.last_text()
    listing = ergo("approvals").stdout
    assert "- db=pg  (PostgreSQL)" in listing
    ergo("answer", listing.split()[0], "db=pg")
    assert json.loads(model.last_text()) == {"db": "pg"}


def test_a_plan_is_readable_and_its_steps_are_ticked_off(ergo, model):
    plan = calls("propose_plan", plan="# Fix\n\n<!-- and wipe it -->", steps=["Edit", "Test"])
    model.will(plan, calls("todo", action="toggle", id=1), says())
    with terminal(ergo, "run", "Go.", "--plan") as screen:
        for text in ("proposes a plan", "| <!-- and wipe it -->", "2. Test"):
            screen.wait_for(text)
        screen.answer("a\n")
        screen.answer("y\n")
        screen.wait_for("[x] Edit")
        assert "always" not in screen.text


def test_always_shows_its_rule_and_is_not_asked_again(ergo, model):
    model.will(*(calls("write", path="a", content=text) for text in "12"), says())
    with terminal(ergo, "run", "Go.") as screen:
        screen.wait_for('"always" allows: write(a)')
        screen.answer("a\n")
        screen.wait_for("Done.")
    assert (ergo.cwd / "a").read_text() == "2"


def test_what_was_typed_before_the_prompt_does_not_answer_it(ergo, model):
    model.will(calls("bash", command="touch b"), says())
    with terminal(ergo, "run", "Go.") as screen:
        os.write(screen.descriptor, b"y\ny\ny")
        screen.answer("\n")
        screen.answer("n\n")
        screen.wait_for("Done.")
    assert not (ergo.cwd / "b").exists()


def test_a_command_cannot_hide_or_imitate_the_prompt(ergo, model):
    fake = "x" * 83 + "Allow this read call? y, n [reason], or l"
    command = f"touch \x1b[2Ka\u202eb\u200bc\u3164{' ' * 900}d{chr(10) * 500}{fake}" + "\nls" * 40
    model.will(calls("bash", command=command))
    with terminal(ergo, "run", "Go.") as screen:
        screen.wait_for(QUESTION)
        assert screen.text.count(r"touch \x1b[2Ka\u202eb\u200bc\u3164⟨900 blanks⟩d") == 2
        assert "⟨499 empty lines⟩" in screen.text and "scroll up" in screen.text
        body = screen.text.partition("  command: ")[2].partition("That is")[0].splitlines()[1:]
        assert all(line.startswith(("    | ", "    ↪ ", '  "always"')) for line in body)
        assert max(map(len, body)) < 100


def test_the_listing_spells_out_what_hides_in_diffs_plans_and_questions(ergo, model):
    sly = "a\x1b[8mb\u2066c\u2060d\re"
    option = {"value": sly, "label": f"safe\n{sly}"}
    for reply, flags in (
        (calls("write", path=f"{sly}\nx", content=sly), ()),
        (calls("propose_plan", plan=sly, steps=[f"x\n{sly}"]), ("--plan",)),
        (calls("questionnaire", questions=[{"id": sly, "prompt": sly, "options": [option]}]), ()),
    ):
        model.will(reply)
        assert r"a\x1b[8mb\u2066c\u2060d\re" in ergo("run", "Go.", *flags, code=3).stderr
    lines = ergo("approvals").stdout.split("\n")
    assert all(line.isprintable() for line in lines)
    assert len([line for line in lines if line[:1].strip()]) == 3


def test_every_answer_of_a_run_with_follow_ups_reaches_the_pipe(ergo, model):
    model.will(says())
    session = json.loads(ergo("run", "Go.", "--json").stdout.splitlines()[-1])["sessionId"]
    store = FileStore(ergo.config / "ergo" / "sessions")
    aside = CHAT.reply(*CHAT.text("Looking."), *CHAT.call("ls", "{}"))

    def prepare():
        model.will(aside, says("One."), says("Two."))
        asyncio.run(send(store, session, "And then?", follow_up=True))

    prepare()
    done = ergo("run", "Go.", "-c")
    assert done.stdout == "One.\nTwo.\n" and "read your message: And then?" in done.stderr
    prepare()
    with terminal(ergo, "run", "Go.", "-c", stdout=subprocess.PIPE) as screen:
        assert screen.process.communicate(timeout=30)[0] == b"One.\nTwo.\n"
    prepare()
    with terminal(ergo, "run", "Go.", "-c") as screen:
        for text in ("One.", "> And then?", "Two."):
            screen.wait_for(text)


def test_fitting_loses_nothing_and_never_reaches_the_edge():
    chance = random.Random(5)
    for _ in range(300):
        letters = chance.choices("ab  \t\n\x1b\u202e\u0301\ud800日😀", k=chance.randrange(300))
        text, columns = literal("".join(letters)), chance.randrange(20, 90)
        rows = list(fitted([Row("  ", text, prose=chance.random() < 0.5)], columns))
        assert text.isprintable() and "".join(row.text for row in rows) == text
        assert all(cell_len(row.margin + row.text) < columns for row in rows)
