"""Random versions of a root, judged by what the real resolver and gate let each agent do."""

import copy
import json
import random
from functools import cache

import pytest

from ergo_cli.capabilities import compare
from ergo_runtime import Policy
from ergo_runtime.engine.offering import offered_tools
from ergo_runtime.permissions.gate import Gate
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.team import resolve_team

from .test_package import write

NARROWER = {
    "bash": ["bash(git *)", "bash(rm *)"],
    "bash(git *)": ["bash(git diff *)", "bash(git push)"],
    "read": ["read(docs/**)"],
    "edit": ["edit(docs/**)", "edit(*.md)"],
    "edit(docs/**)": ["edit(docs/api/**)"],
}
GRANTS = sorted({*NARROWER, *(g for some in NARROWER.values() for g in some), "grep", "write"})
DENIALS = ["bash(git push *)", "bash(git *)", "bash(rm *)", "edit(docs/api/**)", "edit(docs/**)"]
COMMANDS = ["git", "git diff", "git diff a", "git push", "git rm a", "gitk", "rm a", "ls"]
PATHS = ["a.md", "a.py", "docs/a.md", "docs/api/a.md", "docs2/a.md"]
ROLES = {"a": "main", "b": "sub", "c": "sub", "d": "meta", "e": "meta"}
CALLEES = {"main": "bcde*", "sub": "de*", "meta": ""}


def random_agent(chance, name):
    callees = CALLEES[ROLES[name]]
    return {
        "tools": chance.sample([*GRANTS, "subagent", "subagent"], 3) + ["subagent"] * (name < "c"),
        "deny-tools": chance.sample([*DENIALS, "read(docs/**)"], chance.randint(0, 2)),
        "delegates": chance.sample(callees, min(len(callees), 2)),
        "model": chance.choice([[], [], ["one/m"], ["two/m"]]),
    }


def written(folder, agents, chance):
    """With a spelling and a prompt of its own each time."""
    for name, keys in agents.items():
        lines = ["---", f"description: No. {chance.random()}", f"role: {ROLES[name]}"]
        for key, values in keys.items():
            values = chance.sample(values, len(values))
            if key == "tools":
                values = [chance.choice([value, value.capitalize()]) for value in values]
            listed = key != "model" and chance.random() < 0.5
            lines.append(f"{key}: {json.dumps(values if listed else ', '.join(values))}")
        text = chance.choice(["\n", "\r\n"]).join([*lines, "---", f"Say {chance.random()}."])
        write(folder / f"agents/{name}.md", text.encode(chance.choice(["utf-8", "utf-8-sig"])))
    return Root(folder)


def deeds(root):
    """For each agent: the calls that pass the gate, and the routes, of it and of its delegates."""

    @cache
    def own(name):
        profile = root.get(name)
        gate = Gate(Policy("bypassPermissions"), Workspace(str(root.path)), profile)
        return {profile.route("run/model")} | {
            (tool.name, value)
            for tool in offered_tools(profile, {}).values()
            for value in (COMMANDS if tool.runs else PATHS)
            if gate.judge(tool, {"command": value, "path": value}).action != "deny"
        }

    def reached(team, place):
        member = team.members[place]
        places = member.delegates.values() if "subagent" in member.profile.grants else ()
        name = member.profile.name
        return own(name).union([name], *(reached(team, each) for each in places))

    teams = {profile.name: resolve_team(profile.name, [root]) for profile in root.profiles}
    return {
        (name, how, deed)
        for name, team in teams.items()
        for how, some in (("itself", own(name)), ("at all", reached(team, team.entry)))
        for deed in some
    }


@pytest.mark.parametrize("seed", range(3))
def test_whatever_lets_an_agent_do_more_widens(tmp_path, seed):
    chance, outcomes = random.Random(seed), set()
    for case in range(40):
        agents = {name: random_agent(chance, name) for name in ROLES}
        old = written(tmp_path / f"{case}-old", agents, chance)
        name, key = chance.choice([*ROLES]), chance.choice([*agents["a"], "tools", "deny-tools"])
        kept = [] if key == "model" else agents[name][key][chance.randint(0, 1) :]
        agents[name][key] = kept + random_agent(chance, name)[key][: chance.randint(0, 1)]
        new = written(tmp_path / f"{case}-new", agents, chance)
        for one, other in ((old, new), (new, old)):
            more = deeds(other) - deeds(one)
            assert compare(one, other).widens or not more, (case, more)
            outcomes.add(bool(more))
    assert outcomes == {True, False}


@pytest.mark.parametrize("seed", range(3))
def test_prompts_spelling_and_narrowing_never_widen(tmp_path, seed):
    chance = random.Random(seed)
    for case in range(25):
        agents = {name: random_agent(chance, name) for name in ROLES}
        old = written(tmp_path / f"{case}-old", agents, chance)
        respelt = compare(old, written(tmp_path / f"{case}-same", agents, chance))
        assert respelt.prompts and not respelt.changes
        fewer = copy.deepcopy(agents)
        for keys in fewer.values():
            tools = keys["tools"][chance.randint(0, 1) :]
            keys["tools"] = [chance.choice([tool, *NARROWER.get(tool, [])]) for tool in tools]
            keys["deny-tools"] += chance.sample(DENIALS, chance.randint(0, 1))
            keys["delegates"] = keys["delegates"][chance.randint(0, 1) :]
        if chance.random() < 0.3:
            del fewer["a"]
        narrowed = compare(old, written(tmp_path / f"{case}-new", fewer, chance))
        assert not narrowed.widens, (case, narrowed.lines())
