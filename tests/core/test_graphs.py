import asyncio
import json
import os
import random
import signal
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

import pytest

from ergo_runtime import (
    Budget,
    Decision,
    FileStore,
    Graph,
    InputError,
    MemoryStore,
    Node,
    Options,
    Policy,
    Profile,
    ProviderError,
    tool,
)
from ergo_runtime.testing import ScriptedModel, call

from .graph_kit import WORKER, answering, finish, go_on, task_of, tasks, walk


@dataclass
class Review:
    score: int
    notes: str = "none"

    def __post_init__(self):
        assert self.score != 13, "unlucky"


def node(name, text=None, **keys):
    return Node(name, "worker", text or f"{name} {{{{prev}}}}", **keys)


def failing(name):
    return answering(lambda task: ProviderError("Down.") if task.startswith(name) else task[0])


def test_inputs_are_filled_in_once_and_one_agent_has_one_prefix():
    graph = Graph([node("a", next="b"), node("b", "{{ A }}|{{input}}|\\{{prev}}|{{visit}}")])
    result = walk(graph, model := answering(), "{{visit}}")
    assert result.text == "<<a {{visit}}>|{{visit}}|{{prev}}|1>"
    assert len({(r.system, str(r.tools), r.session_id) for r in model.requests}) == 1
    with pytest.raises(InputError, match="prompt is empty"):
        walk(graph, model, "")


def revising(**keys):
    routes = [{"when": {"score": {"gte": 8}}, "to": "end"}, {"to": "draft"}]
    draft = node("draft", "draft {{visit}} {{review.notes}}", max_visits=2, next="review", **keys)
    return [draft, node("review", output=Review, next=routes)]


def test_a_loop_follows_typed_results_with_their_defaults_and_validators():
    model = ScriptedModel(["one", '{"score": 13}', '{"score": 2}', "two", '{"score": 8}'])
    assert walk(Graph(revising(), result="{{draft}}"), model).text == "two"
    assert tasks(model)[3] == "draft 2 none"


def test_a_bound_fails_the_run_unless_on_limit_says_where_to_go():
    script = ["one", '{"score":1}', "two", '{"score":2}', "rescued"]
    result = walk(Graph([*revising(on_error="r"), node("r")]), ScriptedModel(script))
    assert (result.status, result.error_code) == ("failed", "max-visits")
    assert "Node 'draft' reached its bound of 2" in result.error
    result = walk(Graph([*revising(on_limit="r"), node("r")]), model := ScriptedModel(script))
    assert (result.text, tasks(model)[-1]) == ("rescued", 'r {"score":2}')


@pytest.mark.parametrize(
    ("value", "condition", "taken"),
    [
        (True, 1, False),
        (1.0, 1, True),
        ("a", {"ne": "a"}, False),
        (3, {"gt": 2, "lte": 3}, True),
        (None, {"lt": 3}, False),
        ("b", {"in": ["a", "b"]}, True),
        (["x"], {"contains": "x"}, True),
        ("axe", {"contains": "y"}, False),
    ],
)
def test_conditions_and_a_result_that_no_route_takes(value, condition, taken):
    schema = {"type": "object", "properties": {"v": {}}}
    graph = Graph([node("a", output=schema, next={"when": {"v": condition}, "to": "end"})])
    result = walk(graph, ScriptedModel([json.dumps({"v": value})]))
    assert result.error_code == (None if taken else "no-route")


def test_a_join_waits_for_a_long_branch_and_not_for_a_skipped_one():
    also = [{"when": {"score": 1}, "to": "b"}, {"when": {"score": 2}, "to": "skipped"}]
    nodes = [
        node("a", output=Review, next="d", also=also),
        *(node("b", next="c"), node("c", next="j"), node("d", next="j")),
        *(node("skipped", next="j"), node("j", "{{prev}}[{{skipped}}]")),
    ]
    for parallel in (True, False):
        model = answering(lambda task: '{"score": 1}' if task[0] == "a" else task[0])
        assert walk(Graph(nodes), model, options=Options(parallel_tools=parallel)).text == "#"
        assert tasks(model)[4:] == ["## c\nc\n\n## d\nd[]"]


def test_a_failed_branch_joins_by_on_error_or_else_fails_the_run():
    def graph(**keys):
        return Graph([node("a", next="j", **keys), node("b", next="j"), node("j")], start="a, b")

    assert walk(graph(on_error="j"), model := failing("a")).status == "completed"
    assert tasks(model)[-1] == "j ## a\nNode 'a' did not finish (failed): Down.\n\n## b\nb"
    result = walk(graph(), model := failing("a"))
    assert (result.status, result.error_code) == ("failed", "node-failed")
    assert sorted(tasks(model)) == ["a go", "b go"]


def test_a_branch_does_not_wait_for_its_sibling():
    reached = asyncio.Event()

    async def answer(task):
        if task[0] == "c":
            reached.set()
        if task[0] == "s":
            await asyncio.wait_for(reached.wait(), 5)
        return task[0]

    graph = Graph([node("slow"), node("b", next="c"), node("c")], start=["slow", "b"])
    assert walk(graph, answering(answer)).text == "## slow\ns\n\n## c\nc"


def test_branches_in_a_loop_read_the_round_before():
    sides = [
        node(own, f"{own}{{{{visit}}}} {{{{{other}}}}}", next="p, c", max_visits=2, on_limit="j")
        for own, other in ("pc", "cp")
    ]
    walk(Graph([*sides, node("j")], start="p, c"), model := answering(lambda task: task[:2]))
    assert tasks(model) == ["p1 ", "c1 ", "p2 c1", "c2 p1", "j ## p\np2\n\n## c\nc2"]


@pytest.mark.parametrize("seed", range(40))
def test_neither_timing_nor_a_stop_changes_any_input(seed):
    chance, names = random.Random(seed), [f"n{n}" for n in range(7)]
    reads = "".join(f"{{{{{name}.score}}}}," for name in names)
    nodes = [
        node(
            name,
            f"{name} {{{{visit}}}} {reads} {{{{prev}}}}",
            output=Review,
            next=[{"when": {"score": {"lt": 5}}, "to": chance.sample(names, 2)}, {"to": "end"}],
            also={"when": {"score": {"gt": 3}}, "to": names[place - 1]},
            max_visits=3,
            on_limit="end",
        )
        for place, name in enumerate(names)
    ]
    graph = Graph(nodes, start=chance.sample(names, 2))

    async def answer(task):
        for _ in range(chance.randrange(30)):
            await asyncio.sleep(0)
        return json.dumps({"score": random.Random(task).randrange(10)})

    whole = walk(graph, first := answering(answer))
    second, store = answering(answer), MemoryStore()
    result = walk(graph, second, store=store, budget=Budget(turns=chance.randint(1, 9)))
    if result.status == "stopped":
        more = Budget(turns=99)
        result = finish(lambda it: it.resume(result.session_id, budget=more), second, store=store)
    assert (result.status, result.text) == ("completed", whole.text)
    assert sorted(tasks(second)) == sorted(tasks(first))


def test_a_long_graph_and_a_long_answer_stay_whole():
    nodes = []
    for n in range(400):
        to = f"a{n + 1}, b{n + 1}" if n < 399 else "last"
        nodes += [node(f"a{n}", "a", next=to), node(f"b{n}", "b", next=to)]
    graph = Graph([*nodes, node("last")], start="a0, b0")
    for parallel in (True, False):
        model = answering(lambda task: "x" * 500_000 if task[0] == "l" else "ok")
        assert len(walk(graph, model, options=Options(parallel_tools=parallel)).text) == 500_000


def test_a1_tool_lists_policy_and_approvals_hold(tmp_path):
    sent = []

    @tool(tier="external")
    def mail() -> str:
        sent.append(1)
        return "Mailed."

    agents = [WORKER, Profile(name="mailer", instructions="", tools=("mail",))]
    nodes = [Node("m", "mailer", next="j", on_error="j"), node("b", next="c"), node("c", next="j")]
    graph = Graph([*nodes, node("j")], start="m, b")
    settings = {"agents": agents, "tools": [mail], "store": FileStore(tmp_path)}
    model = ScriptedModel({"mailer": [call("mail")], "worker": [call("mail"), "B", "C"]})
    paused = walk(graph, model, **settings)
    assert [approval.agents for approval in paused.approvals] == [("graph", "mailer")]
    assert (sent, len(model.requests)) == ([], 4)
    model = ScriptedModel({"mailer": ["M"], "worker": ["J"]})
    result = go_on(paused, model, {paused.approvals[0].id: Decision(True)}, **settings)
    assert (result.text, sent, tasks(model)[-1]) == ("J", [1], "j ## m\nM\n\n## c\nC")
    model = ScriptedModel({"mailer": [call("mail"), "M"], "worker": "BCJ"})
    assert (walk(graph, model, policy=Policy("plan"), **settings).text, sent) == ("J", [1])


CRASHING = """
import dataclasses, os, sys
from {package} import FileStore, Graph, Node, Profile, Runtime
from {package}.testing import ScriptedModel

@dataclasses.dataclass
class Review:
    score: int = 9

def die(request):
    print(request.session_id, flush=True)
    os.kill(os.getpid(), 9)

worker = Profile(name="worker", instructions="Work.")
graph = Graph([
    Node("a", worker, output=Review, next=[dict(when=dict(score=9), to="b"), dict(to="end")]),
    Node("b", worker, next="c"),
    Node("c", worker, next="d"),
    Node("d", worker, "{{{{a.score}}}} {{{{b}}}} {{{{prev}}}}"),
])
Runtime(model=ScriptedModel(["{{}}", "B", die]), store=FileStore(sys.argv[1])).run_sync(graph, "go")
"""


def test_a_killed_graph_goes_on_without_its_definition_or_a_repeat(tmp_path):
    argv = [sys.executable, "-c", CRASHING.format(package=Graph.__module__.split(".")[0]), tmp_path]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    killed = subprocess.run(argv, capture_output=True, text=True, env=env, check=False)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    model, session = answering(), killed.stdout.strip()
    result = finish(lambda it: it.resume(session), model, agents=(), store=FileStore(tmp_path))
    assert (result.status, tasks(model)) == ("completed", ["B", "9 B <B>"])


@pytest.mark.parametrize(
    ("output", "field", "answer"),
    [
        (dict[str, int], "2024", '{"2024": 7}'),
        (dict[str, Any], "k", '{"k": 7}'),
        ({"type": "object", "additionalProperties": True}, "k", '{"k": 7}'),
        (tuple[str, dict[str, int]], "1.k", '["a", {"k": 7}]'),
    ],
)
def test_any_field_that_a_schema_allows_can_be_tested_and_read(output, field, answer):
    agent = Profile(name="agent", instructions="Work.")
    first = Node("a", agent, output=output, next={"when": {field: 7}, "to": "b"})
    model = ScriptedModel([answer, "Done."])
    assert walk(Graph([first, Node("b", agent, "{{a." + field + "}}")]), model).text == "Done."
    assert task_of(model.requests[-1]) == "7"
