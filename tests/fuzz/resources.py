"""What authors write: profiles, templates and graphs."""

import json
from contextlib import suppress
from functools import lru_cache

import msgspec

from ergo_cli.packaging.profile_text import harness_path, profile_text
from ergo_runtime import load_graph
from ergo_runtime.patterns.graph import conditions, templates
from ergo_runtime.patterns.graph.plan import Plan
from ergo_runtime.resources.commands import PLACEHOLDER, fill_template
from ergo_runtime.resources.dialects import KNOWN_KEYS
from ergo_runtime.resources.profile_file import read_profile
from ergo_runtime.resources.skills import read_skill, read_template
from ergo_runtime.schema_check import check_schema

from .kit import Harness, accepted, samples, scratch, text_of, texts, written

_YAML = ("\n  ", "\n- ", ": ", "[", "]", "{", "}", "&a ", "*a", "<<: ", "|\n", '"\\ud83d"', '"\\0"')
_DIALECTS = (
    "tools: Read, Bash(git diff:*), Task(a), mcp__s__t\ndisallowedTools: [Write]\nmodel: sonnet",
    "mode: primary\ntools:\n  write: false\npermission:\n  bash:\n    'ls *': allow\n    '*': deny",
    "kind: local\ntools:\n  - read_file\n  - run_shell_command\nmax_turns: 3",
    "tools: ['search/codebase', 'edit', 'github/*']\nagents: ['*']\nmodel: GPT-5 (copilot)",
)


def profile(data):
    """A profile that is read can be logged, and reads the same once it has been packaged."""
    path = written("agents/some.md", data)
    accepted(read_skill, path), accepted(read_template, path)
    if not (first := accepted(read_profile, path, scratch())):
        return
    msgspec.json.encode(first)
    harness = written(harness_path(first), b"Work.")
    second = read_profile(written("agents/some.md", profile_text(first).encode()), scratch())
    harness.unlink()
    for field in ("name", "role", "description", "instructions", "model", "thinking_level"):
        assert getattr(first, field) == getattr(second, field), field
    for field in ("tools", "optional_tools", "scoped_tools", "delegates"):
        assert set(getattr(first, field)) == set(getattr(second, field)), field


def _profiles():
    yield from samples("examples/**/agents/*.md", "tests/cli/samples/**/*.md")()
    yield from (f"---\nname: a\ndescription: B\n{keys}\n---\nWork.".encode() for keys in _DIALECTS)


def template(data):
    """What is filled in is never expanded, and the check and the filling see the same names."""
    body, _, arguments = text_of(data).partition("\0")
    if not PLACEHOLDER.search(body):
        assert fill_template(body, arguments).startswith(body)
    assert fill_template("$@", f"{arguments}\n") == f"{arguments}\n"
    fill_template(body, arguments)
    assert fill_template(body, "$1${2}") == fill_template(body, "\0").replace("\0", "$1${2}")
    asked = []
    filled = templates.fill(body, lambda *reference: asked.append(reference) or "\0")
    assert templates.fill(body, lambda *_: "{{a}}") == filled.replace("\0", "{{a}}")
    with suppress(ValueError):
        assert list(templates.references(body)) == asked


def graph(data):
    """A graph that is accepted survives the log, and leads only to nodes that it has."""
    if not (found := accepted(load_graph, written("some.yaml", data))):
        return
    plan = found.plan
    assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan
    targets = {*plan.start, *(name for step in plan.steps for name in step.targets)}
    assert targets <= {step.name for step in plan.steps}


def condition(data):
    """One that is accepted is true or false of any result, and `ne` is the opposite of `eq`."""
    try:
        when, schema, result = msgspec.json.decode(data, type=tuple[object, dict, object])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return
    if not _is_schema(json.dumps(schema)):
        return
    for test in accepted(conditions.tests_of, when, schema) or ():
        assert type(conditions.holds(test, result, schema)) is bool
        same, other = (msgspec.structs.replace(test, operator=word) for word in ("eq", "ne"))
        assert conditions.holds(same, result, schema) != conditions.holds(other, result, schema)


@lru_cache(maxsize=256)
def _is_schema(text):
    return accepted(check_schema, json.loads(text)) is not None


_SCHEMA = {
    "type": "object",
    "$defs": {"n": {"type": ["integer", "null"], "default": 3}},
    "properties": {
        "a": {"$ref": "#/$defs/n"},
        "b": {"anyOf": [{"enum": ["x", 1]}, {"const": True}]},
        "c": {"type": "array", "items": {"type": "string"}},
        "d": {"additionalProperties": {"type": "number"}},
    },
}
_WHEN = {"a": {"gte": 2}, "b": {"in": ["x", True]}, "c": {"contains": "y"}, "c.0": "y", "d.e": 1}
_ROUTED = {
    "share": ["notes"],
    "result": "{{b.c.0}}",
    "nodes": {
        "a": {"agent": "x", "next": "b", "on_error": "b", "max_visits": 2, "on_limit": "end"},
        "b": {"agent": "x", "output": _SCHEMA, "next": [{"when": _WHEN, "to": "a"}, {"to": "end"}]},
    },
}

HARNESSES = {
    "profile": Harness(
        profile,
        _profiles,
        tuple(
            f"ergo_runtime/resources/{name}.py"
            for name in ("header", "profile_file", "tool_keys", "grants", "dialects", "reading")
        ),
        words=(*_YAML, "---\n", *(f"\n{key}: " for key in sorted(KNOWN_KEYS))),
    ),
    "template": Harness(
        template,
        texts("Do $1, ${2:-that} and ${@:2:1}: $ARGUMENTS\0a 'b c' \"d\"", r"{{ a.b }} \{{ {{{c}}"),
        ("ergo_runtime/resources/commands.py", "ergo_runtime/patterns/graph/templates.py"),
        words=("${@:", "${1:-", "$@", "{{", "}}", "\0"),
    ),
    "graph": Harness(
        graph,
        lambda: [*samples("examples/*/graphs/*.yaml")(), json.dumps(_ROUTED).encode()],
        (
            "ergo_runtime/resources/document.py",
            *(f"ergo_runtime/patterns/graph/{n}.py" for n in ("loading", "checking", "definition")),
        ),
        json=True,
        words=(*_YAML, "{{", "}}", "also: ", "seat: ", "on_error: ", "when: ", "$ref: '#'"),
    ),
    "condition": Harness(
        condition,
        texts(json.dumps([_WHEN, _SCHEMA, {"b": "x", "c": ["y"], "d": {"e": 1}}])),
        ("ergo_runtime/patterns/graph/conditions.py",),
        json=True,
    ),
}
