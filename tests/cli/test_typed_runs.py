import json
import subprocess
import sys

import pytest

from ergo_agent import default_runtime
from ergo_runtime import MemoryStore, Policy
from ergo_runtime.testing import ScriptedModel, call

from ..core.kit import write_agent
from .models import calls, events_of, says

SCHEMA = {"type": "array", "items": {"$ref": "#/$defs/word"}, "$defs": {"word": {"type": "string"}}}
PROJECT = """
from dataclasses import dataclass
from ergo_runtime import ToolContext, tool

@dataclass
class Seats:
    count: int
    def __post_init__(self):
        assert self.count % 2 == 0, "seats come in pairs"

@tool(tier="read_only")
async def book(context: ToolContext) -> str:
    return f"Booked {(await context.ask('How many?', Seats)).count}."

TOOLS = [book]
"""


def waiting(ergo, command="approvals"):
    return [item["id"] for item in json.loads(ergo(command, "--json").stdout)]


def test_output_schema_prints_bare_json_also_after_an_approval(ergo, model):
    (ergo.cwd / "s.json").write_text(json.dumps(SCHEMA, indent=1), "utf-8-sig", newline="\r\n")
    words = ["\x1b[2J \x7f \x9b \u2028 \r\n \u202e é"]
    answer = json.dumps({"result": words}, ensure_ascii=False)
    model.will(calls("write", path="a", content="x"), says("[1]"), says(f"```json\n{answer}\n```"))
    assert ergo("run", "Go.", "--output-schema", "s.json", code=3).stdout == ""
    printed = ergo("approve", *waiting(ergo)).stdout
    assert json.loads(printed) == words and not {"\x1b", "\x9b"} & set(printed)
    model.will(*[says("No.")] * 3)
    assert ergo("run", "Go.", "--output-schema", "s.json", code=1).stdout == ""


@pytest.mark.parametrize(
    "content", [None, b"", b"[]", b"\xff", b'{"type": 3}', b'{"items": {"$ref": "other.json"}}']
)
def test_a_bad_schema_is_named_before_any_request(ergo, model, content):
    if content is not None:
        (ergo.cwd / "s.json").write_bytes(content)
    assert "s.json: " in ergo("run", "Go.", "--output-schema", "s.json", code=2).stderr
    assert not model.requests


def test_proposals_are_shown_listed_and_applied_once_by_racing_processes(ergo, model):
    script = calls("bash", command="echo x >> made"), says("Proposed.")
    propose = ("run", "Go.", "--permission-mode", "propose", "--allow", "bash")
    model.will(*script, *script)
    done, result = ergo(*propose), events_of(ergo(*propose, "--json"))[-1]
    first, second = waiting(ergo, "proposals")
    assert done.stdout == "Proposed.\n" and f"ergo apply {first}" in done.stderr
    assert result["proposals"][0]["id"] == second and "echo x" in ergo("proposals").stdout
    assert not (ergo.cwd / "made").exists()

    ergo("sessions", "import", ergo.config / f"ergo/sessions/{result['sessionId']}.jsonl")
    argv = [*ergo.argv, "apply", first]
    racers = [subprocess.Popen(argv, cwd=ergo.home, env=ergo.env) for _ in range(3)]
    assert [racer.wait() for racer in racers].count(0) == 1
    assert (ergo.cwd / "made").read_text() == "x\n" and waiting(ergo, "proposals") == [second]
    for wrong in (first, "nothing", "../x-1"):
        assert "no open proposal" in ergo("apply", wrong, code=2).stderr


def test_a_programs_typed_question_is_answered_from_the_shell(ergo, model):
    (ergo.cwd / "pyproject.toml").write_text('[tool.ergo]\ntools = "desk:TOOLS"\n')
    (ergo.cwd / "desk.py").write_text(PROJECT)
    ergo("trust", input="y\n")
    code = (
        "import desk, ergo_agent, ergo_runtime\n"
        "ergo_agent.default_runtime().run_sync(ergo_runtime.Program(desk.book))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ergo.cwd, env=ergo.env, check=True)
    ergo("answer", *waiting(ergo), "many", code=2)
    assert "seats come in pairs" in ergo("answer", *waiting(ergo), "3", code=3).stderr
    assert ergo("answer", *waiting(ergo), "count=4").stdout == "Booked 4.\n"


def test_the_default_runtime_on_a_memory_store_writes_nothing(ergo, tmp_path):
    for number in range(60):  # enough for an index
        write_agent(ergo.config, f"agent-{number}", role="meta")
    (ergo.cwd / "long").write_text("line\n" * 50_000)
    steps = [call("bash", command="cat long"), call("bash", command="rm long")]
    model, env = ScriptedModel([steps, "Done."]), {**ergo.env, "TMPDIR": str(tmp_path)}
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    runtime = default_runtime(cwd=ergo.cwd, env=env, model=model, store=MemoryStore())
    result = runtime.run_sync("Go.", policy=Policy("propose"))
    assert result.agents == ("chief-agent",) and len(result.proposals) == 1
    assert "output is cut" in model.requests[1].messages[-2].text
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_the_default_runtime_has_the_suite_and_saves_sessions(ergo):
    model = ScriptedModel([call("subagent", agent="planner", task="Plan."), "A plan.", "Done."])
    result = default_runtime(cwd=ergo.cwd, env=ergo.env, model=model).run_sync("chief-agent", "Go.")
    assert (
        result.text == "Done."
        and (ergo.config / f"ergo/sessions/{result.session_id}.jsonl").exists()
    )
