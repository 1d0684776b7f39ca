import random
import re

import msgspec
import pytest

from ergo_runtime import Graph, InputError, Node, Runtime, load_graph
from ergo_runtime.patterns.graph.conditions import field_value
from ergo_runtime.resources.root import Root
from ergo_runtime.testing import ScriptedModel

from .kit import write_agent

GOOD = """\
nodes:
  on:
    agent: worker
    output: &verdict
      type: object
      properties: {ok: {type: boolean}, land: {enum: [no, se]}}
    next:
      - when: {ok: true, land: no}
        to: no
      - to: end
  no:
    agent: worker
    input: "{{on.land}}"
    output: *verdict
"""
BOMB = "x0: &x0 [a, a]\n" + "".join(f"x{n + 1}: &x{n + 1} [*x{n}, *x{n}]\n" for n in range(60))


def write_graph(root, text):
    write_agent(root, "worker", f"From {root.name}.")
    (root / "graphs").mkdir(exist_ok=True)
    (path := root / "graphs/flow.yaml").write_bytes(text.encode())
    return path


@pytest.mark.parametrize("text", [GOOD, "\ufeff" + GOOD.replace("\n", "\r\n")])
def test_a_named_graph_runs_with_its_own_roots_agents(tmp_path, text):
    write_agent(tmp_path / "first", "worker")
    write_graph(tmp_path / "home", text)
    model = ScriptedModel(['{"ok": true, "land": "no"}', '{"ok": false}'])
    runtime = Runtime(tmp_path / "first", tmp_path / "home", model=model)
    graph = load_graph("Flow", runtime.roots)
    assert ([node.line for node in graph.nodes], graph.agents) == ([2, 11], ["worker"])
    assert runtime.run_sync(graph, "go").text == '{"ok":false}'
    assert "From home." in model.requests[1].system
    assert model.requests[1].messages[0].content[0].text == "no"


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("worker\n    input", "wroker\n    input", "12: Node 'no': There is no agent 'wroker'"),
        ("to: no", "to: nope", "8: Node 'on': There is no node 'nope'"),
        ("input:", "inptu:", "13: Node 'no': There is no key 'inptu'. Did you mean 'input'?"),
        ("on.land", "no", "13: Node 'no': It reads 'no', which can't have run"),
        ("on.land", "on.lnd", "13: Node 'no': The schema has no field 'lnd'"),
        ("on.land", "on | up", "13: Node 'no': '{{on | up}}' is not a reference"),
        ('"{{on.land}}"', "{{on.land}}", "13: Node 'no': A key is not text"),
        ("ok: true", "okay: true", "8: Node 'on': The schema has no field 'okay'"),
        ("ok: true", "ok: yes", "8: Node 'on': 'ok' can never be \"yes\". It is true or false."),
        ("land: no", "land: dk", "8: Node 'on': 'land' can never be \"dk\""),
        ("ok: true", "ok: {gt: 1}", "8: Node 'on': 'gt' can't compare"),
        ("  no:\n", "  on:\n", "11: 'on' is given twice"),
        ("  no:\n", "  ON:\n", "11: Node 'ON': Two nodes have this name"),
        ("output: *verdict", "next: on", "2: Node 'on': The cycle of on, no has no bound"),
        ("output: *verdict", "max_visits: 0", "14: Node 'no': max_visits is 0"),
        ("to: no", "to: end", "11: Node 'no': Nothing leads to it"),
        ("- to: end", "- end", "7: Node 'on': 'end' stands among routes"),
        ("type: object", "type: thing", "4: Node 'on': This is not a JSON Schema"),
        ("nodes:\n", BOMB + "nodes:\n", "With its aliases written out"),
        ("*verdict", "[" * 100, "14: Node 'no': It is nested over"),
        ("*verdict", "!!python/name:os.system", "14: Node 'no': YAML tags"),
        (GOOD, "", "1: It is not a list of 'key: value' lines"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_graph_names_its_place_before_any_model_call(tmp_path, old, new, fault):
    path, model = write_graph(tmp_path, GOOD.replace(old, new)), ScriptedModel([])
    with pytest.raises(InputError, match=re.escape(fault)) as caught:
        Runtime(tmp_path, model=model).run_sync(load_graph(path), "go")
    assert (caught.value.path, model.requests) == (str(path), [])


def test_a_bound_that_leads_back_in_is_no_bound():
    with pytest.raises(InputError, match="no bound"):
        Graph([Node("a", "x", next="b", max_visits=2, on_limit="b"), Node("b", "x", next="a")])


def test_p5_a_name_finds_no_graph_of_an_untrusted_root(tmp_path):
    write_graph(tmp_path, GOOD)
    with pytest.raises(InputError, match="not trusted"):
        load_graph("flow", [Root(tmp_path, trusted=False)])
    with pytest.raises(InputError, match="Did you mean 'flow'"):
        load_graph("flw", [tmp_path])


def test_a_mangled_file_loads_or_is_refused_with_its_line(tmp_path):
    chance, words = random.Random(6), re.findall(r"\w+|\s+|.", GOOD)
    spare = [*words, "[]", "{}", "null", "7", "[[a]]", "{a: b}", "also", "on_error", "seat", "$ref"]
    for _ in range(300):
        mangled = list(words)
        mangled[chance.randrange(len(words))] = chance.choice(spare)
        try:
            assert load_graph(write_graph(tmp_path, "".join(mangled))).plan.steps
        except InputError as fault:
            assert fault.line, fault


def test_a_loaded_graph_is_plain_data_and_nodes_can_share_keys(tmp_path):
    text = (
        "description: 7\nnodes:\n  1: &a {agent: worker, next: null}\n  null: {<<: *a, next: end}"
    )
    graph = load_graph(write_graph(tmp_path, text))
    written = [graph.description, *([node.name, node.agent, node.next] for node in graph.nodes)]
    assert msgspec.json.encode(written) == b'["7",["1","worker","null"],["null","worker","end"]]'
    long = f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 40}]\n"
    for text, fault in ((long, "16 MiB"), (GOOD + "---\n" + GOOD, "16: A second document")):
        with pytest.raises(InputError, match=fault):
            load_graph(write_graph(tmp_path, text))


def test_an_index_of_any_length_is_only_past_the_end():
    assert field_value(["a"], ["9" * 5000], {}) is None
