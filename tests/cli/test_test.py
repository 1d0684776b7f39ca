import json
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from ergo_cli.scaffolding.blueprint import draw_up
from ergo_cli.scaffolding.render import generate
from ergo_runtime.tools.builtin import BUILTIN_NAMES

from ..core.kit import write_agent
from ..core.model_server import CHAT, whole
from .models import calls, model_fixture, says  # noqa: F401
from .test_new import files_of
from .test_package import write

HELLO = "prompt: Hi.\nreplies: [Hello.]\nexpect: {text: Hello.}\n"
WHEN = "prompt: When?\nfiles: {a.txt: Friday}\nexpect: {calls: read, text: {contains: Friday}}\n"
TOOLS = '''
import os
from ergo_runtime import tool

KEY = os.getenv("OPENAI_API_KEY")
print("Importing.")

@tool(tier="read_only")
def key() -> str:
    """Give the key."""
    print("Called.")
    return f"%s has {KEY}"

TOOLS = [key]
'''


def project(folder, **cases):
    write(folder / "pyproject.toml", '[tool.ergo]\nroot = "."\ntools = "mine:TOOLS"\n')
    write(folder / "mine.py", TOOLS % folder.name)
    write_agent(folder, "clerk", role="meta", tools="read, key")
    for name, text in cases.items():
        write(folder / "tests" / f"{name}.ergo.yaml", text)
    return folder


def test_selection_reports_and_exit_codes(ergo):
    assert "There are no cases" in ergo("test", code=2).stderr
    odd = 'name: "odd \\e[2J <&> \\uFFFE"\n' + HELLO.replace("text: Hello.", "text: Bye.")
    project(ergo.cwd, good=HELLO, bad=odd)
    done = ergo("test", "--junit", "out/j.xml", code=1)
    assert "tests/bad.ergo.yaml:4: Expected" in done.stdout and "\x1b" not in done.stdout
    assert done.stdout.endswith("1 failed, 1 passed.\n")
    suite = ElementTree.parse(ergo.cwd / "out/j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [len(case.findall("failure")) for case in suite] == [1, 0]
    report = json.loads(ergo("test", "--json", "--junit", "out/j.xml", "-k", "GOOD").stdout)
    assert (report["passed"], report["failed"], report["cases"][0]["name"]) == (1, 0, "good")
    ergo("test", "good.ergo.yaml", cwd=ergo.cwd / "tests")
    assert "matches none" in ergo("test", "-k", "other", code=2).stderr
    assert "no JUnit report" in ergo("test", "--junit", "mine.py", code=2).stderr
    assert "Add --live" in ergo("test", "-m", "openai/x", code=2).stderr
    assert "nothing to record" in ergo("test", "--record", code=2).stderr
    write(ergo.cwd / "tests/z.ergo.yaml", HELLO + "agent: nobody")
    done = ergo("test", code=2)
    assert "z.ergo.yaml:4" in done.stderr and done.stdout == ""


def test_a_root_takes_the_place_of_the_projects_agents(ergo):
    assert "no such folder" in ergo("test", "--root", "built", code=2).stderr
    project(ergo.cwd, good=HELLO, named=HELLO + "agent: clerk")
    write_agent(ergo.cwd / "built", "porter", role="meta")
    assert "1 passed" in ergo("test", "--root", "built", "-k", "good").stdout
    assert "clerk" in ergo("test", "--root", "built", code=2).stderr
    write(ergo.cwd / "built/tests/own.ergo.yaml", HELLO + "agent: porter")
    assert "1 passed" in ergo("test", "--root", "built").stdout


def test_offline_takes_nothing_of_the_users_and_leaves_nothing(ergo, model, tmp_path):
    write(ergo.config / "settings.json", '{"ergo": {"deny": "key"}}')
    write_agent(ergo.config, "private", tools="read")
    case = "prompt: Go.\nreplies: [call: key, Done.]\nexpect: {calls: {tool: key, result: %s}}"
    for name in ("one", "two"):
        project(ergo.cwd / name, key=case % f"{name} has None")
    (tmp_path / "tmp").mkdir()
    ergo.env |= {"OPENAI_API_KEY": "sk-the-users-own", "TMPDIR": str(tmp_path / "tmp")}
    before = set(tmp_path.rglob("*"))
    assert json.loads(ergo("test", "one", "two", "--json").stdout)["passed"] == 2
    assert set(tmp_path.rglob("*")) == before and model.requests == []
    write(ergo.cwd / "one/.pi/settings.json", '{"ergo": {"deny": "key"}}')
    assert "A call was withheld" in ergo("test", "one", code=1).stdout
    write(ergo.cwd / "two/tests/key.ergo.yaml", HELLO + "agent: private")
    assert "private" in ergo("test", "two", code=2).stderr


def test_record_replay_and_drift(ergo, model):
    project(ergo.cwd, when=WHEN, hello=HELLO)
    write(ergo.cwd / "AGENTS.md", "Be brief.")
    write(ergo.cwd.parent / "AGENTS.md", "Not the project's.")
    assert "--record" in ergo("test", code=2).stderr
    model.will(calls("read", path="a.txt"), says("On Friday."))
    assert "Recorded in tests/recordings/when/when.json" in ergo("test", "--record").stdout
    assert "Be brief." in model.system() and "Not the project's." not in model.system()
    before = files_of(ergo.cwd)
    model.will(whole(401, {"error": {"message": "No."}}))
    ergo("test", "--record", code=1)
    assert files_of(ergo.cwd) == before
    model.will()
    moved = ergo.cwd.rename(ergo.cwd.with_name("moved"))
    ergo("test", cwd=moved)
    write(moved / "AGENTS.md", "Be long.")
    assert "+Be long." in ergo("test", cwd=moved, code=1).stdout and model.requests == []


def test_live_gives_rates_and_cost_for_each_case_and_model(ergo, model):
    project(ergo.cwd, hello=HELLO, scripted=HELLO + "live: false")
    price = {"input": 1e6, "output": 1e6, "cacheRead": 0, "cacheWrite": 0}
    provider = {"api": "openai-completions", "baseUrl": model.url, "apiKey": "k"}
    models = {"providers": {"mine": {**provider, "models": [{"id": "a", "cost": price}]}}}
    write(ergo.config / "models.json", json.dumps(models))
    usage = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}}
    model.will(*(CHAT.reply(*CHAT.text(text), usage) for text in [*["Hello."] * 3, "What?"]))
    flags = ["--live", "--repeat", 2, "-m", "mine/a", "-m", "mine/b"]
    report = json.loads(ergo("test", *flags, "--json", code=1).stdout)
    assert [request.body["model"] for request in model.requests] == ["a", "a", "b", "b"]
    assert [row["passRate"] for row in report["cases"]] == [1, 0.5, None, None]
    a, b = report["models"]
    assert a["cost"] == a["tokens"] == 10 and (b["cost"], b["passes"]) == (None, 1)
    # The address is not the second provider's, so that one needs its key, before anything runs.
    model.will()
    done = ergo("test", "--live", "-m", "openai-chat/m", "-m", "anthropic/x", code=2)
    assert "ANTHROPIC_API_KEY" in done.stderr and model.requests == []


def run_pytest(ergo, *arguments, plugin="ergo_cli"):
    command = [sys.executable, "-P", "-m", "pytest", "-p", f"{plugin}.pytest_plugin", *arguments]
    env = {**ergo.env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=ergo.cwd, env=env, capture_output=True, text=True).stdout


def test_pytest_runs_the_cases(ergo):
    project(ergo.cwd, good=HELLO, bad=HELLO.replace("text: Hello.", "text: Bye."))
    report = run_pytest(ergo)
    assert "1 failed, 1 passed" in report and "tests/bad.ergo.yaml:3: Expected" in report
    assert "bench.py" not in report
    write(ergo.cwd / "tests/bad.ergo.yaml", "promt: x")
    assert "bad.ergo.yaml:1: 'promt' is not a known key" in run_pytest(ergo)


@pytest.mark.parametrize("plugin", ["ergo_cli", "ergo_runtime"])
def test_a_conftest_can_supply_the_bench(ergo, plugin):
    write(ergo.cwd / "tests/a.ergo.yaml", HELLO)
    conftest = """
from ergo_runtime import Profile
from ergo_runtime.testing import Bench

def pytest_ergo_bench(path):
    return Bench(agents=[Profile(name="coded", instructions="Greet.")])
"""
    write(ergo.cwd / "tests/conftest.py", conftest)
    assert "1 passed" in run_pytest(ergo, plugin=plugin)


def test_other_peoples_pytest_runs_get_nothing_from_the_plugin(ergo):
    write(ergo.cwd / "tests/cases/theirs.yaml", HELLO)
    test = """
import sys

def test_it():
    loaded = {name for name in sys.modules if name.startswith(("ergo", "msgspec", "yaml"))}
    assert {name.removesuffix(".pytest_plugin") for name in loaded} == {"ergo_cli", "ergo_runtime"}
"""
    write(ergo.cwd / "tests/test_theirs.py", test)
    assert " 1 passed in" in run_pytest(ergo)


EVERY_TOOL = ",".join(sorted({*BUILTIN_NAMES, "get_weather"}))


@pytest.mark.parametrize(
    ("name", "role", "choices"),
    [
        ("007", "meta", {}),
        ("Finder", "sub", {"tools": "none"}),
        ("no", "main", {"tools": EVERY_TOOL}),
        ("pack", "meta", {"package_only": True, "model": "anthropic/x"}),
        ("pack", "main", {"package_only": True, "tools": "*"}),
    ],
)
def test_a_new_project_passes_until_its_agent_loses_anything(ergo, name, role, choices):
    blueprint, folder = draw_up(name, role, **choices), ergo.cwd / "new"
    entry = generate(blueprint, folder)
    before = files_of(folder)
    ergo("test", cwd=folder)
    assert files_of(folder) == before and b"ergo test" in before["README.md"]
    # Each has a case of its own, so one run shows that losing any would be noticed.
    kept = "tools: subagent" if blueprint.delegates else "tools: none"
    lines = [line for line in entry.read_text().split("\n") if not line.startswith("delegates:")]
    entry.write_text("\n".join(kept if line.startswith("tools:") else line for line in lines))
    report = json.loads(ergo("test", "--json", cwd=folder, code=1).stdout)
    firsts = " ".join(
        case["failures"][0]["message"] for case in report["cases"] if case["failures"]
    )
    for tool in set(blueprint.tools) - {"subagent"}:
        assert f"You have no tool '{tool}'" in firsts
    for delegate in blueprint.delegates.values():
        assert f"'{delegate}' is not one of your delegates" in firsts


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_exits_130_and_removes_the_workspace(ergo, tmp_path, number):
    write_agent(ergo.cwd, "clerk", tools="bash")
    case = "prompt: Go.\npolicy: {allow: bash}\nexpect: {calls: bash}\n"
    case += "replies: [{call: bash, arguments: {command: touch begun; sleep 50}}]"
    write(ergo.cwd / "tests/a.ergo.yaml", case)
    (temporary := tmp_path / "tmp").mkdir()
    env = {**ergo.env, "TMPDIR": str(temporary)}
    with subprocess.Popen([*ergo.argv, "test"], cwd=ergo.cwd, env=env) as process:
        while not any(temporary.glob("*/workspace/begun")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
    assert process.returncode == 130 and not list(temporary.iterdir())


def test_the_projects_extensions_are_loaded_but_for_telemetry(ergo):
    project(ergo.cwd, hello=HELLO)
    write(ergo.cwd / ".pi/settings.json", '{"ergo": {"extensions": ["otel"]}}')
    ergo("test")
    write(ergo.cwd / ".pi/settings.json", '{"ergo": {"extensions": ["guard"]}}')
    assert "'guard' is not installed" in ergo("test", code=2).stderr
