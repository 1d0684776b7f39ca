"""Tab, through the script that bash is given."""

import json
import subprocess

import pytest

from ..core.kit import write_agent
from .docs_shell import confine
from .models import calls

PRESS_TAB = """
read -ra COMP_WORDS <<< "$1"
[[ $1 == *" " ]] && COMP_WORDS+=("")
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
$(complete -p ergo | { read -r _ _ _ _ function _; echo "$function"; }) ergo
echo "${COMPREPLY[@]}"
"""


@pytest.fixture
def tab(ergo):
    script, path = ergo("completion", "bash").stdout, ergo.env["PATH"]
    confine(ergo)
    ergo.env["PATH"] += f":{path}"

    def press(line):
        argv = ["bash", "-c", script + PRESS_TAB, "bash", line]
        done = subprocess.run(argv, cwd=ergo.cwd, env=ergo.env, capture_output=True, text=True)
        assert not done.stderr
        return done.stdout.split()

    return press


def test_commands_options_and_fixed_values(tab):
    assert tab("ergo app") == ["approvals", "approve", "apply"]
    assert tab("ergo sessions sw") == ["switch"]
    assert tab("ergo run --perm") == ["--permission-mode"]
    assert tab("ergo run --permission-mode p") == ["plan", "propose"]
    assert tab("ergo sync --target claude,c") == ["claude,copilot", "claude,codex", "claude,cursor"]


def test_agents_are_found_without_running_the_project(ergo, tab):
    write_agent(ergo.cwd, "clerk", tools="read")
    write_agent(ergo.cwd / "other", "clown", tools="read")
    (ergo.cwd / "pyproject.toml").write_text('[tool.ergo]\ntools = "kit:TOOLS"')
    (ergo.cwd / "kit.py").write_text("open('ran', 'w')")
    (ergo.cwd / "graphs").mkdir()
    for name in ("review", "re$(view)"):
        (ergo.cwd / f"graphs/{name}.yaml").write_text("nodes: {only: {agent: clerk}}")
    ergo("trust")
    assert tab("ergo run --root other -a cl") == ["clown", "clerk"]
    assert tab("ergo run --graph re") == ["review"]
    assert tab("ergo run --root missing -a cl") == []
    assert not (ergo.cwd / "ran").exists()


def test_sessions_and_approvals(ergo, model, tab):
    model.will(calls("bash", command="touch a"))
    result = json.loads(ergo("run", "Go.", "--json", code=3).stdout.splitlines()[-1])
    request = result["approvals"][0]["id"]
    assert tab("ergo approve ") == [request]
    assert tab("ergo run --session ") == [request.rpartition("-")[0]]


def test_completing_a_command_loads_none_of_them(ergo):
    asking = {"_ERGO_COMPLETE": "complete_bash", "COMP_WORDS": "ergo run", "COMP_CWORD": "1"}
    done = ergo(env=asking | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.stdout == "run\n" and "ergo_agent" not in done.stderr
