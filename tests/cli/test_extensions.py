import json
import re

import pytest

from .models import calls, events_of, model_fixture, says  # noqa: F401
from .test_chat import chat

PLUGIN = '''
from pathlib import Path
from ergo_runtime import Ask, Extension
from ergo_runtime.testing import ScriptedModel

Path(__file__).with_name("imported").touch()

def ticket(number):
    """Work on a ticket"""
    return f"Look at ticket {number}."

def echo(name):
    return ScriptedModel([lambda r: f"{name} heard {r.messages[-1].content[0].text}"])

class Desk(Extension):
    commands = {"ticket": ticket}
    providers = {"echo": echo}

    def before_call(self, scope, call):
        return Ask("the desk checks everything")
'''


def install(ergo):
    site = ergo.home / "site"
    (info := site / "desk-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: desk\nVersion: 1.0\n")
    points = "desk = desk:Desk\nbroken = nowhere:It\nodd = desk:Path"
    (info / "entry_points.txt").write_text(f"[ergo.extensions]\n{points}\n")
    (site / "desk.py").write_text(PLUGIN)
    ergo.env["PYTHONPATH"] = str(site)
    return site / "imported"


def name_in(folder, extensions):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "settings.json").write_text(json.dumps({"ergo": {"extensions": extensions}}))


def test_p5_nothing_loads_unless_trusted_settings_name_it(ergo, model):
    imported = install(ergo)
    name_in(ergo.cwd / ".pi", ["desk"])
    model.will(says("Hello."))
    done = ergo("run", "Hi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "not trusted" in done.stderr and not imported.exists()
    assert not re.search(r"ergo_\w+\.extensions|opentelemetry", done.stderr)
    done = ergo("run", "/ticket 7", "-m", "echo/one", "--trust")
    assert done.stdout == "one heard Look at ticket 7.\n" and imported.exists()


def test_the_chat_has_its_commands_and_models(ergo, model):
    install(ergo)
    name_in(ergo.config, ["desk"])
    with chat(ergo) as screen:
        screen.send("/help", "Work on a ticket")
        screen.send("/model echo/two", "The model is now")
        screen.send("/ticket 7", "two heard Look at ticket 7.")


def test_an_approval_needs_the_extension_that_asked(ergo, model):
    install(ergo)
    name_in(ergo.cwd / ".pi", "Desk, desk")
    model.will(calls("ls"), says("Done."))
    paused = ergo("run", "Hi", "--trust", "--json", code=3)
    (approval,) = events_of(paused)[-1]["approvals"]
    assert "the desk checks" in approval["reason"] and f"{approval['id']} --trust" in paused.stderr
    assert "extension 'desk'" in ergo("approve", approval["id"], code=2).stderr
    assert ergo("approve", approval["id"], "--trust").stdout == "Done.\n"


@pytest.mark.parametrize(
    ("name", "words"),
    [("dsk", "Did you mean 'desk'"), ("broken", "named 'nowhere'"), ("odd", "gives no Extension")],
)
def test_one_that_cannot_load_stops_the_run(ergo, model, name, words):
    install(ergo)
    name_in(ergo.config, [name])
    done = ergo("run", "Hi", code=2)
    assert words in done.stderr and "settings.json" in done.stderr and not model.requests
