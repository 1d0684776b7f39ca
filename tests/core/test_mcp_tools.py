"""Which of a server's tools an agent gets, what the gate makes of them, and what they give."""

import asyncio
import json
import os
import random
import re
import subprocess
import sys

import pytest

from ergo_runtime import Decision, Deny, Extension, FileStore, InputError, Policy, Runtime
from ergo_runtime.events import ToolProgress
from ergo_runtime.integrations.mcp.config import ServerConfig
from ergo_runtime.integrations.mcp.naming import names_for
from ergo_runtime.integrations.mcp.tools import _plainly_fits
from ergo_runtime.providers.schemas import portable_tools
from ergo_runtime.schema_check import misfit
from ergo_runtime.testing import ScriptedModel, call

from .kit import play, resume
from .mcp_kit import (
    TOKEN,
    answering,
    both_protocols,
    lab_fixture,  # noqa: F401
    notices,
    offered,
    texts,
    use,
)

READS = {"name": "look", "annotations": {"readOnlyHint": True}}
DESTROYS = {"name": "drop", "annotations": {"destructiveHint": True}}
DOWN = ServerConfig(command="/no/such/server")


@pytest.mark.parametrize(
    ("keys", "tools", "started"),
    [
        ({"tools": "mcp:*"}, "a__x a__y a_b__x", "a a_b"),
        ({"tools": "mcp:A"}, "a__x a__y", "a"),
        ({"tools": "mcp__a"}, "a__x a__y", "a"),
        ({"tools": "mcp__a_b__X"}, "a_b__x", "a_b"),
        ({"tools": "mcp__a, mcp:a_b", "disallowedTools": "mcp__a__y"}, "a__x a_b__x", "a a_b"),
        ({"tools": "mcp:*, !mcp__*__x"}, "a__y", "a a_b"),
        ({"tools": "mcp:*", "disallowedTools": "mcp__a"}, "a_b__x", "a a_b"),
        ({"tools": "mcp:a, mcp:a_b", "scoped-tools": '"!mcp:a"'}, "a_b__x", "a_b"),
        ({"tools": "none"}, "", ""),
    ],
)
def test_a_profile_gets_and_starts_only_what_it_names(lab, keys, tools, started):
    lab.agent(**keys)
    played = lab.play({"a": lab.server("x", "y"), "a_b": lab.server("x")})
    assert offered(played) == [f"mcp__{name}" for name in tools.split()]
    assert len(lab.received("tools/list")) == len(started.split())
    assert not lab.survivors()


def test_servers_connect_at_once_and_a_delegates_only_when_it_starts(lab):
    lab.agent(tools="mcp:a, mcp:b, subagent", delegates="kid")
    lab.agent("kid", role="meta", tools="mcp:s")
    servers = {"a": lab.server("x", waits_for=1), "b": lab.server("x"), "s": lab.server("x")}

    def delegate(_):
        assert len(lab.received("tools/list")) == 2
        return call("subagent", agent="kid", task="Go.")

    script = {"agent": [delegate, "Done."], "kid": [use("x"), "Did it."]}
    played = play(lab.folder, script, **lab.settings(servers))
    assert (played.result.status, len(lab.received("tools/call"))) == ("completed", 1)


def test_m4_a_required_server_that_is_missing_or_down_fails_the_start(lab):
    with pytest.raises(InputError, match="not set up: mcp:s"):
        lab.play({})
    played = lab.play(DOWN)
    assert (played.result.status, played.model.requests) == ("failed", [])
    assert "can't start without mcp:s" in played.result.error
    assert "/no/such/server" in played.result.error
    lab.agent(tools="mcp__s__serch")
    assert "mcp__s__search" in lab.play(lab.server("search")).result.error


def test_m4_an_optional_server_costs_one_notice(lab):
    lab.agent(tools="mcp:s", optional_tools="mcp__down__a, mcp__down__b, mcp:absent")
    played = lab.play({"s": lab.server("x"), "down": DOWN}, use("x"), use("x", again=1))
    assert (played.result.status, offered(played)) == ("completed", ["mcp__s__x"])
    assert sorted("/no/such" in text for text in notices(played)) == [False, True]


def test_m7_odd_names_over_two_pages_each_reach_their_tool(lab):
    names = ["read-file", "read_file", "a.b", "a_b", "Read_File", "x" * 80, "x" * 79 + "y", "é"]

    def call_each(request):
        return [call(tool.name) for tool in request.tools]

    played = lab.play(lab.server(*names, page=5), call_each)
    assert sorted(json.loads(text)[1] for text in texts(played)) == sorted(names)
    assert offered(lab.play(lab.server(*reversed(names)))) == offered(played)


def test_m7_any_names_become_legal_and_distinct():
    chance = random.Random(7)
    for _ in range(200):
        own = {"".join(chance.choices("aA_.é-", k=chance.choice((1, 2, 70)))) for _ in range(20)}
        names = [each.name for each in names_for("s" * chance.choice((1, 40)), list(own))]
        assert len({name.lower() for name in names}) == len(own)
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)


@pytest.mark.parametrize("name", ["a__b", "a_", "_a", "a.b", "", "a" * 41])
def test_a_server_cannot_have_a_name_that_blurs_into_a_tools(name):
    with pytest.raises(InputError, match="server's name"):
        Runtime(mcp_servers={name: DOWN})


def test_m8_every_kind_of_result_reaches_the_model(lab):
    resource = {"type": "resource", "resource": {"uri": "a://b", "text": "inside"}}
    link = {"type": "resource_link", "uri": "a://c", "name": "there"}
    audio = {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}
    twice = {"content": [{"type": "text", "text": '{"a": 1}'}], "structuredContent": {"a": 1}}
    results = [
        {"structuredContent": [1, 2]},
        {"content": [resource, link, audio], "structuredContent": {"n": 3}, "isError": True},
        twice,
    ]
    played = lab.play(lab.server("give"), [use("give", result=each) for each in results])
    first, second, third = texts(played)
    assert (first, third) == ("[1,2]", '{"a": 1}')
    assert all(part in second for part in ("a://b", "inside", "a://c", "audio/wav", '{"n":3}'))
    assert [result.is_error for result in played.tool_results] == [False, True, False]


@both_protocols
def test_h12_odd_schemas_are_offered_and_calls_are_held_to_the_original(lab, current):
    either = {"oneOf": [{"required": ["a"]}, {"required": ["b"]}], "properties": {"a": True}}
    schemas = {
        "either": either,
        "nullable": {"type": ["object", "null"], "properties": {"a": {"type": "array"}}},
        "outside": {"type": "object", "properties": {"a": {"$ref": "other.json"}}},
    }
    tools = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
    calls = [use("either", a=1, b=2), use("either", a=1), use("nullable", a=None)]
    played = lab.play(lab.server(*tools, {"title": "nameless"}, current=current), calls)
    assert "Invalid arguments" in texts(played)[0]
    assert [sent["params"]["arguments"] for sent in lab.received("tools/call")] == [{"a": 1}, {}]
    kept, (fault,) = portable_tools(played.model.requests[0].tools, takes_refs=True)
    assert (len(kept), "mcp__s__outside" in fault) == (2, True)
    assert "it has no name" in notices(played)[0]


def test_h12_the_quick_check_of_arguments_agrees_with_the_full_one():
    chance, kinds = random.Random(3), ["string", "integer", "number", "boolean", "object", "null"]
    quick = 0
    for _ in range(2000):
        parts = {key: {"type": chance.choice(kinds)} for key in "ab"}
        parts["b"] |= chance.choice([{}, {}, {"minimum": 2}, {"required": ["c"]}])
        schema = {"type": "object", "properties": parts, "required": chance.sample("ab", 1)}
        schema |= chance.choice([{}, {"additionalProperties": False}])
        keys = chance.sample("abc", chance.randint(0, 2))
        value = {key: chance.choice(["x", 1, 1.5, True, None, {}]) for key in keys}
        if _plainly_fits(value, schema):
            quick += 1
            assert misfit(value, schema) is None
    assert quick > 20


def test_h13_the_prefix_is_the_same_whichever_server_connects_first(lab):
    program = """if True:
        import json, sys
        from ergo_runtime import Runtime
        from ergo_runtime.integrations.mcp.config import ServerConfig
        from ergo_runtime.testing import ScriptedModel
        given = json.loads(sys.argv[1]).items()
        servers = {name: ServerConfig(command=sys.executable, args=args) for name, args in given}
        model = ScriptedModel(["Done."])
        Runtime(".", model=model, mcp_servers=servers).run_sync("agent", "Go.")
        print(model.requests[0].system, model.requests[0].tools)"""
    lab.agent(tools="mcp:*")

    def prefix(seed, first, second, tools):
        servers = {first: lab.server(*tools).args, second: lab.server(*tools, delay=0.2).args}
        command = [sys.executable, "-c", program, json.dumps(servers)]
        env = {**os.environ, "PYTHONHASHSEED": seed}
        return subprocess.check_output(command, cwd=lab.folder, env=env)

    one = prefix("1", "a", "b", ["x.y", "z"])
    assert b"mcp__b__z" in one
    assert one == prefix("2", "b", "a", ["z", "x.y"])


@both_protocols
def test_a_changed_list_counts_from_the_next_turn_and_nothing_else_moves_the_prefix(lab, current):
    played = lab.play(lab.server("grow", "x", current=current), use("x"), use("grow"), use("grown"))
    first, second, third, fourth = (request.cache for request in played.model.requests)
    assert first is second is not third is fourth
    assert "mcp__s__grown" in set(offered(played, 2)) - set(offered(played, 1))
    assert not played.tool_results[-1].is_error


def test_servers_come_and_go_while_a_run_is_under_way(lab):
    lab.agent(optional_tools="mcp:*")

    async def add(_):
        runtime.mcp.add("s", lab.server("x"))
        return call("nothing")

    async def remove(_):
        assert [status.state for status in runtime.mcp.status()] == ["connected"]
        await runtime.mcp.remove("S")
        return use("x")

    model = ScriptedModel([add, remove, "Done."])
    runtime = Runtime(lab.folder, model=model, **lab.settings({}))

    async def main():
        async with runtime:
            return await runtime.start("agent", "Go.")

    assert asyncio.run(main()).status == "completed"
    assert [len(request.tools) for request in model.requests] == [0, 1, 0]
    assert "has been removed" in model.requests[-1].messages[-1].text
    assert not (lab.received("tools/call") or lab.survivors())


@both_protocols
def test_resources_are_tools_and_the_host_gets_prompts_too(lab, current):
    server = lab.server(features=["resources", "prompts"], current=current)
    played = lab.play(server, use("list_resources"), use("read_resource", uri="note://7"))
    assert "note://one" in texts(played)[0]
    assert "note://{id}" in texts(played)[0]
    assert texts(played)[1] == "This is note://7."

    async def look(runtime):
        (prompt,) = await runtime.mcp.prompts("s")
        return prompt, await runtime.mcp.prompt("s", prompt.name, {"who": "Ann"})

    runtime = Runtime(mcp_servers={"s": server})
    for _ in range(2):  # each on an event loop of its own
        prompt, (said,) = runtime.sync(look)
        assert (prompt.arguments[0].required, said.text) == (True, "Greet Ann.")
    assert not lab.survivors()


def test_progress_is_shown_and_keeps_a_call_alive(lab):
    played = lab.play(lab.server("slow", config={"timeout": 0.6}), use("slow", steps=8, say="busy"))
    assert not played.tool_results[0].is_error
    assert [event.text for event in played.of(ToolProgress)] == [f"{n} busy\n" for n in range(8)]


def test_progress_does_not_keep_a_call_alive_for_ever(lab, monkeypatch):
    monkeypatch.setattr("ergo_runtime.integrations.mcp.exchange.LONGEST", 2)
    played = lab.play(lab.server("slow", config={"timeout": 1}), use("slow", steps=50, say="busy"))
    assert "progress, but gave no answer in 2 seconds" in played.tool_results[0].content[0].text


@pytest.mark.parametrize(("believed", "tier"), [(False, "external"), (True, "read_only")])
def test_hints_raise_a_tier_and_lower_it_only_if_believed(lab, believed, tier):
    server = lab.server(READS, DESTROYS, "x", config={"trust_hints": believed})
    tools = Runtime(mcp_servers={"s": server}).sync(lambda runtime: runtime.mcp.tools("s"))
    assert [tool.tier for tool in tools] == ["irreversible", tier, "external"]
    played = lab.play(server, [use("look"), use("x")], policy=Policy("plan"))
    assert [result.is_error for result in played.tool_results] == [not believed, True]
    assert len(lab.received("tools/call")) == believed


@pytest.mark.parametrize("rule", ["mcp:A", "mcp__a", "mcp__a__*", "mcp__a__b.c"])
def test_a4_a_rule_covers_its_own_server_alone(lab, rule):
    lab.agent(tools="mcp:*")
    servers = {name: lab.server("b.c", label=name) for name in ("a", "a_b")}

    def ran(policy):
        played = lab.play(
            servers,
            lambda request: [call(tool.name) for tool in request.tools],
            policy=policy,
            approver=answering(Decision(False)),
        )
        return [json.loads(r.text)[0] for r in played.tool_results if not r.is_error]

    assert ran(Policy(allow=[rule])) == ["a"]
    assert ran(Policy("bypassPermissions", deny=[rule])) == ["a_b"]


def test_a_rule_for_a_server_that_is_not_there_is_refused():
    runtime = Runtime(mcp_servers={"s": DOWN})
    runtime.check_rules(Policy(allow=["mcp:s", "mcp__s__x", "mcp:*"]))
    with pytest.raises(InputError, match="names no MCP server"):
        runtime.check_rules(Policy(deny=["mcp__t__*"]))


def test_a4_always_for_one_servers_tool_does_not_cover_anothers_of_that_name(lab):
    lab.agent(tools="mcp:*")
    servers, asked = {name: lab.server("delete", label=name) for name in "ab"}, []

    async def approver(approval):
        asked.append(approval.tool)
        return Decision(True, always=True)

    calls = [call(f"mcp__{name}__delete") for name in "aab"]
    lab.play(servers, *calls, policy=Policy(), approver=approver)
    assert asked == ["mcp__a__delete", "mcp__b__delete"]


@pytest.mark.parametrize("same", [True, False])
def test_a4_an_approval_is_for_the_server_that_it_was_asked_about(lab, same):
    store = FileStore(lab.folder / "sessions")
    paused = lab.play(lab.server("drop"), use("drop"), policy=Policy(), store=store).result
    (approval,) = paused.approvals
    decisions, session = {approval.id: Decision(True, always=True)}, paused.session_id
    server = lab.server("drop", config={} if same else {"env": {"DATABASE": "live"}})
    script = [use("drop", again=1), "Done."]
    played = resume(lab.folder, script, session, decisions, **lab.settings(server, store=store))
    assert played.result.status == ("completed" if same else "paused")
    assert len(lab.received("tools/call")) == (2 if same else 0)
    assert same or "another server" in texts(played)[0]


def test_an_approved_run_whose_server_is_down_can_be_resumed_later(lab):
    store, server = FileStore(lab.folder / "sessions"), lab.server("x")
    paused = lab.play(server, use("x"), policy=Policy(), store=store).result
    decisions, session = {paused.approvals[0].id: Decision(True)}, paused.session_id
    down = resume(lab.folder, [], session, decisions, **lab.settings(DOWN, store=store))
    assert down.result.status == "stopped"
    later = resume(lab.folder, ["Done."], session, **lab.settings(server, store=store))
    assert (later.result.status, len(lab.received("tools/call"))) == ("completed", 1)


def test_propose_mode_sends_nothing_until_the_proposal_is_applied(lab):
    settings = lab.settings(lab.server("x"), policy=Policy("propose", allow=["mcp:s"]))
    runtime = Runtime(lab.folder, model=ScriptedModel([use("x", n=1), "Done."]), **settings)
    (proposal,) = runtime.run_sync("agent", "Go.").proposals
    assert not lab.received("tools/call")
    assert runtime.sync(lambda runtime: runtime.apply(proposal)).status == "completed"
    assert [sent["params"]["arguments"] for sent in lab.received("tools/call")] == [{"n": 1}]


def test_an_extension_guards_these_calls_too(lab):
    class Guard(Extension):
        def before_call(self, scope, call):
            return Deny("not that") if call.arguments else None

        def after_call(self, scope, call, output):
            return "filtered"

    played = lab.play(lab.server("x"), [use("x", n=1), use("x")], extensions=[Guard()])
    assert "not that" in texts(played)[0]
    assert (texts(played)[1], len(lab.received("tools/call"))) == ("filtered", 1)


def test_b5_a_child_gets_only_its_own_secrets_and_they_stay_out_of_the_log(lab):
    server = lab.server("env", "die", config={"env": {"API_TOKEN": TOKEN, "COLOUR": "blue"}})
    env = {"PATH": os.environ["PATH"], "OPENAI_API_KEY": "sk-" + "k" * 30, "OTHER": "x"}
    store = FileStore(lab.folder / "sessions")
    played = lab.play(server, use("env"), use("die"), env=env, store=store)
    seen = json.loads(texts(played)[0])
    assert (seen["COLOUR"], seen["API_TOKEN"]) == ("blue", "[redacted key]")
    assert not seen.keys() & {"OPENAI_API_KEY", "OTHER"}
    assert "boom [redacted key]" in texts(played)[1]
    (log,) = (lab.folder / "sessions").rglob("*.jsonl")
    assert TOKEN not in log.read_text() + repr(server)


def test_a_run_that_uses_no_server_imports_no_sdk(lab):
    program = """if True:
        import sys
        from ergo_runtime import Runtime
        from ergo_runtime.integrations.mcp.config import ServerConfig
        from ergo_runtime.testing import ScriptedModel
        servers = {"s": ServerConfig(command="unused")}
        runtime = Runtime(".", model=ScriptedModel(["Done."]), mcp_servers=servers)
        print(runtime.run_sync("agent", "Go.").status, {"mcp", "mcp_types"} & set(sys.modules))"""
    lab.agent(tools="read")
    said = subprocess.check_output([sys.executable, "-c", program], cwd=lab.folder, text=True)
    assert said == "completed set()\n"


def test_b5_a_short_key_is_blanked_only_in_its_servers_own_words(lab):
    lab.agent(tools="mcp:s, read")
    (lab.folder / "notes.txt").write_text("Use tiger here.")
    env = {"DB_PASSWORD": "tiger", "AUTH_MODE": "basic"}
    echo = use("echo", said="tiger, tigers, basic")
    played = lab.play(lab.server("echo", config={"env": env}), echo, call("read", path="notes.txt"))
    assert "[redacted key], tigers, basic" in texts(played)[0]
    assert "Use tiger here." in texts(played)[1]


def test_a_value_is_blanked_by_the_words_in_its_name_and_not_by_their_letters(lab):
    keys = {"MYSQL_PWD": "tiger", "GITHUB_PAT": "one-long-value", "SSHPASS": "lion"}
    others = {"GIT_AUTHOR_NAME": "Augusta Ada King", "DESIGN": "material-design"}
    said = ", ".join([*keys.values(), *others.values()])
    played = lab.play(lab.server("echo", config={"env": keys | others}), use("echo", said=said))
    assert "[redacted key], " * 3 + "Augusta Ada King, material-design" in texts(played)[0]


def test_a_hidden_tool_is_neither_offered_nor_called(lab):
    server = lab.server("get", "drop", config={"tool_filter": {"dr*": False}})
    assert offered(lab.play(server, use("drop"))) == ["mcp__s__get"]
    assert not lab.received("tools/call")


def test_m8_a_result_that_ends_in_half_a_character_arrives(lab):
    played = lab.play(lab.server("halve", config={"timeout": 5}), use("halve"))
    assert texts(played)[0].startswith("cut here")


def test_a_tool_that_a_profile_denies_never_runs_and_the_others_can_be_proposed(lab):
    lab.agent(tools="mcp:s, !mcp__s__drop.all")
    settings = {"store": FileStore(lab.folder / "log")}
    server = lab.server("keep", "drop.all")
    played = lab.play(server, use("drop.all"), **settings)
    assert offered(played) == ["mcp__s__keep"] and played.tool_results[0].is_error
    [proposal] = lab.play(
        server, use("keep"), policy=Policy("propose"), **settings
    ).result.proposals

    async def apply(runtime):
        return await runtime.apply(proposal)

    result = Runtime(lab.folder, **lab.settings(server, **settings)).sync(apply)
    assert result.status == "completed"
    assert [call["params"]["name"] for call in lab.received("tools/call")] == ["keep"]
