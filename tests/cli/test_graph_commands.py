import json
import shutil
import subprocess
import time

import pytest

from ..core.model_server import HOLD
from .models import calls, events_of, says

REVIEW = """\
description: Draft, then judge.
nodes:
  draft:
    agent: writer
    input: "Write {{input}}"
    max_visits: 2
    on_limit: end
    next: judge
  judge:
    agent: critic
    output: {type: object, properties: {score: {type: integer}}, required: [score]}
    next:
      - {when: {score: {gte: 8}}, to: end}
      - to: draft
result: "{{draft}}"
"""
TWICE = "nodes:\n  one: {agent: writer, next: two}\n  two: {agent: writer}\n"
FAN = """\
start: a, b
nodes:
  a:
    agent: writer
    output: {type: object, properties: {mood: {type: string}}}
    next:
      - {when: {mood: "x\\"]|<b>\\e[2J"}, to: end}
      - to: both
  b: {agent: writer, next: both, on_error: mend}
  both: {agent: critic}
  mend: {agent: writer}
"""


def put(folder, name, text):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def agent(folder, name, tools="read", more=""):
    header = f"name: {name}\ndescription: The {name}.\ntools: {tools}\n{more}"
    put(folder, f"agents/{name}.md", f"---\n{header}---\nYou are the {name} of {folder.name}.\n")


def team(folder, **graphs):
    agent(folder, "writer")
    agent(folder, "critic")
    for name, text in (graphs or {"review": REVIEW}).items():
        put(folder, f"graphs/{name}.yaml", text)
    return folder


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def findings(ergo, *paths, code=1):
    found = json.loads(ergo("check", "--json", *paths, code=code).stdout)["findings"]
    return [(f["code"], f["line"], f["message"].partition(":")[0]) for f in found]


def test_a_run_names_its_nodes_and_prints_the_result_alone(ergo, model):
    team(ergo.cwd)
    replies = (says("Rough"), says('{"score": 3}'), says("Fine"), says('{"score": 9}'))
    model.will(*replies)
    done = ergo("run", "--graph", "Review", "a poem", "--trust")
    assert done.stdout == "Fine\n"
    assert "[review > draft (writer)] started: Write a poem\n" in done.stderr
    assert "[review > draft#2 (writer)] completed\n" in done.stderr
    assert "steps" not in done.stderr
    model.will(*replies)
    events = events_of(ergo("run", "--graph", "review", "a poem", "--trust", "--json"))
    started = [(e["step"], e["agents"]) for e in events if e["type"] == "agent_started"]
    assert started[1:3] == [("judge", ["review", "critic"]), ("draft#2", ["review", "writer"])]
    assert "Give one" in ergo("run", "--graph", "review", "-a", "writer", "x", code=2).stderr


def test_a_pause_and_a_crash_go_on_without_repeating_a_node(ergo, model):
    team(ergo.cwd, twice=TWICE)
    agent(ergo.cwd, "writer", "write")
    ergo("trust")
    model.will(says("First"), calls("write", path="graphs/twice.yaml", content=f"{TWICE}#\n"))
    run = ("run", "--graph", "twice", "x", "--json", "--permission-mode", "acceptEdits")
    (approval,) = events_of(ergo(*run, code=3))[-1]["approvals"]
    assert "configuration" in approval["reason"]
    model.will(says("Second"))
    assert ergo("approve", approval["id"]).stdout == "Second\n"
    assert "not trusted" in ergo(*run, code=2).stderr

    model.will(says("First"), [HOLD])
    argv = [*ergo.argv, *run, "--trust"]
    with subprocess.Popen(argv, cwd=ergo.cwd, env=ergo.env, stdout=subprocess.PIPE) as process:
        session = json.loads(process.stdout.readline())["sessionId"]
        while len(model.requests) < 2 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    model.will(says("Again"))
    assert ergo("resume", session).stdout == "Again\n"
    assert (len(model.requests), model.last_text()) == (1, "First")


def test_a_name_needs_trust_and_a_file_is_consent_to_itself_alone(ergo, model):
    graph = put(ergo.cwd, "graphs/look.yaml", "nodes:\n  a: {agent: scout}\n")
    model.will(says("1"), says("2"), says("3"))
    refusal = ergo("run", "--graph", "look", "x", code=2).stderr
    assert "not trusted" in refusal
    assert ergo("run", "--graph", "graphs/look.yaml", "x").stdout == "1\n"
    ergo("trust")
    put(ergo.cwd, "graphs/chart.svg", "<svg/>")
    assert ergo("run", "--graph", "look", "x").stdout == "2\n"
    assert ergo("run", "x").stdout == "3\n"  # graphs alone leave the default agent in place
    graph.write_text("nodes:\n  a: {agent: writer}\n")
    agent(ergo.cwd, "writer")
    assert "not trusted" in ergo("run", "--graph", graph, "x", code=2).stderr
    assert len(model.requests) == 3


@pytest.mark.parametrize("place", [".pi", "local"])
def test_any_graph_that_a_project_brings_is_part_of_its_trust(ergo, place):
    put(ergo.cwd, ".pi/settings.json", '{"packages": ["../local"]}')
    agent(ergo.cwd / "local", "writer")
    ergo("trust")
    put(ergo.cwd / place, "graphs/twice.yaml", TWICE)
    assert "has changed since" in ergo("run", "--graph", "twice", "x", code=2).stderr


def test_agents_that_name_their_model_need_no_other(ergo, model):
    team(ergo.cwd, twice=TWICE)
    agent(ergo.cwd, "writer", more="provider: openai-chat\nmodel: own\n")
    model.will(says("1"), says("2"))
    ergo("run", "--graph", "twice", "x", "--trust", env={"ERGO_MODEL": ""})
    assert [request.body["model"] for request in model.requests] == ["own", "own"]


def test_check_gives_every_fault_once_with_its_line_and_node(ergo):
    bad = """\
nodes:
  a:
    agent: writter
    nxt: b
  b:
    agent: critic
    input: "{{nobody}}"
    output: {type: 7}
    next:
      - {when: {ok: true}, to: c}
      - to: gone
  c: {agent: critic, max_visits: many, input: "{{b.ok}}"}
"""
    loop = "nodes:\n  a: {agent: scout, next: a}\n  b: {agent: writer}\n"
    team(ergo.cwd, bad=bad, chart="title: Sales\n", loop=loop, review=REVIEW)
    assert findings(ergo) == [
        ("missing-agent", 3, "Node 'a'"),
        ("bad-graph", 4, "Node 'a'"),
        ("bad-graph", 7, "Node 'b'"),
        ("bad-graph", 8, "Node 'b'"),
        ("bad-graph", 11, "Node 'b'"),
        ("bad-graph", 12, "Node 'c'"),
        ("not-a-graph", 1, "It has no nodes, so it is no graph."),
        ("bad-graph", 2, "Node 'a'"),
        ("bad-graph", 3, "Node 'b'"),
    ]
    assert findings(ergo, "graphs/review.yaml", code=0) == []
    put(ergo.cwd, "loose.yml", "# \u202e\n" + TWICE.replace("two}", "three}"))
    assert [f[:2] for f in findings(ergo, "loose.yml")] == [
        ("hidden-character", 1),
        ("bad-graph", 3),
    ]


def test_show_draws_a_graph_and_an_agent_keeps_its_name(ergo):
    team(ergo.cwd, fan=FAN, review=REVIEW, writer=TWICE)
    assert ergo("show", "review", "--graph").stdout.splitlines() == [
        "start → draft",
        "draft (writer); at most 2 visits",
        "├── → judge",
        "└── at its limit → end",
        "judge (critic)",
        "├── if score >= 8 → end",
        "└── else → draft",
    ]
    text = ergo("show", "fan").stdout
    assert "both (critic); joins a, b" in text and "on error → mend" in text and "\x1b" not in text
    chart = ergo("show", "fan", "--format", "mermaid").stdout
    assert 'n1 -.->|"on error"| n3' in chart and 'n2{{"both' in chart and "<b>" not in chart
    assert all(
        line.count('"') in (0, 2) and line.count("|") in (0, 2) for line in chart.split("\n")
    )
    assert json.loads(ergo("show", "fan", "--json").stdout)["nodes"][2]["joins"] == ["a", "b"]
    assert ergo("show", "writer", "--graph").stdout == "writer (meta)\n"
    assert "two (writer)" in ergo("show", "graphs/writer.yaml", "--graph").stdout
    assert "review  (not trusted) Draft, then judge." in ergo("list", "--graphs").stdout


def test_an_agent_takes_only_the_graphs_that_need_no_further_agent(ergo):
    team(ergo.cwd, review=REVIEW, twice=TWICE, look="nodes:\n  a: {agent: scout}\n", broken="[")
    done = ergo("package", "-agent", "writer")
    assert "'review' is left out" in done.stderr and "broken.yaml" in done.stderr
    files = contents(ergo.cwd / "dist/writer")
    assert [name for name in files if name.startswith("graphs")] == ["graphs/twice.yaml"]
    assert "entryGraph" not in json.loads(files["package.json"])["ergo"]


def test_a_packaged_graph_is_reproducible_runs_and_is_verified(ergo, model):
    team(ergo.cwd, review=REVIEW.replace("critic", "reviewer"))
    agent(ergo.cwd / ".claude", "writer")
    (ergo.cwd / "agents/writer.md").unlink()
    ergo("package", "-graph", "review")
    files = contents(package := ergo.cwd / "dist/review")
    contract = json.loads(files["package.json"])["ergo"]
    assert (contract["entryGraph"], contract["entryAgent"]) == ("review", "writer")
    assert contract["agentDependencies"] == ["reviewer"]
    source = ergo.cwd / "graphs/review.yaml"
    source.write_text(source.read_text(), encoding="utf-8-sig", newline="\r\n")
    ergo("package", "-graph", "graphs/review.yaml", "-output", "again")
    ergo("package", "-graph", "review", "-root", package, "-output", "anew")
    assert contents(ergo.cwd / "again") == files == contents(ergo.cwd / "anew")
    assert findings(ergo, package, code=0) == []
    model.will(says("Poem"), says('{"score": 9}'))
    assert ergo("run", "--root", package, "x", cwd=ergo.home).stdout == "Poem\n"
    put(package, "graphs/review.yaml", REVIEW.replace("critic", "worker"))
    faults = ergo("verify", package, code=1).stdout
    assert "changed  graphs/review.yaml" in faults and "'worker' is not in the package" in faults


def test_a_graph_that_reaches_more_widens(ergo):
    def diff(text, code):
        put(new, "graphs/g.yaml", text)
        return ergo("diff", old, new, "--fail-on-widening", code=code).stdout

    plain = "nodes:\n  one: {agent: writer, next: two}\n  two: {agent: runner}\n"
    old = team(ergo.cwd / "old", g=plain)
    agent(old, "runner", "read, bash")
    new = shutil.copytree(old, ergo.cwd / "new")
    assert "+  two: {agent: writer}" in diff(TWICE, 0)
    assert "node 'one' runs runner, and ran writer" in diff(plain.replace("writer", "runner"), 1)
    put(old, "graphs/g.yaml", TWICE)
    assert "WIDENS  graph g: gains bash through runner" in diff(plain, 1)


def test_an_installed_graph_runs_by_name_with_its_own_agents(ergo, model):
    source = team(ergo.home / "source", twice=TWICE, broken="nodes: 3\n")
    shown = ergo("install", source, "--yes")
    for words in ("graph twice: runs writer", "Graphs: twice", "broken.yaml", "2 agents, 1 graph"):
        assert words in shown.stdout + shown.stderr
    agent(ergo.config, "writer")
    model.will(says("1"), says("2"))
    assert ergo("run", "--graph", "twice", "x").stdout == "2\n"
    assert "the writer of source" in model.system()
    ergo("verify", "source")
    put(source, "graphs/twice.yaml", TWICE.replace("{agent: writer}", "{agent: worker}"))
    refused = ergo("update", "--yes", code=2)
    assert "graph twice: gains bash" in refused.stdout + refused.stderr
