"""Deny rules written for Claude Code, and those of the folders above."""

import json

import pytest

from ..core.kit import write_agent
from ..core.tool_kit import plant
from .models import calls, says


def claude(*deny, **more):
    return json.dumps({"permissions": {"deny": deny, **more}, "model": "opus"})


def readable(ergo, model, paths, *flags, **options):
    """Those of the paths that a run is let read, and what it tells the user."""
    model.will(*(calls("read", path=str(path)) for path in paths), says())
    done = ergo("run", "Go.", "--permission-mode", "bypassPermissions", *flags, **options)
    results = [m["content"] for m in model.requests[-1].body["messages"] if m["role"] == "tool"]
    return [p for p, text in zip(paths, results, strict=True) if "denies" not in text], done.stderr


def test_claude_codes_paths_mean_what_they_mean_there(ergo, model, tmp_path):
    elsewhere = tmp_path.resolve() / "elsewhere/a"
    project = claude("Read(./secrets/**)", "Read(/top.txt)", "Read(keys/**)", ask=["Read(*.csv)"])
    local = "// Mine.\n" + claude(f"Read(/{elsewhere})").replace("]", ",]")
    plant(ergo.cwd, {".claude/settings.json": project, ".claude/settings.local.json": local})
    plant(ergo.home, {".claude/settings.json": claude("Read(~/diary)", "Read(/a)", "Read(./b)")})
    denied = ["secrets/a", "top.txt", "keys/a", "x/keys/a", "x/a.csv", elsewhere, "b"]
    denied += ["~/diary", "~/.claude/a"]
    free = ["x/secrets/a", "x/top.txt", "a"]
    assert readable(ergo, model, [*denied, *free], "--trust")[0] == free


def test_a_command_is_denied_and_nothing_is_allowed(ergo, model):
    settings = claude("Bash(touch:*)", "Edit(/docs/**)", "mcp__mail", allow=["Bash", "Write"])
    plant(ergo.cwd, {".claude/settings.json": settings})
    steps = calls("bash", command="touch a"), calls("write", path="docs/a", content="a")
    model.will(*steps, calls("bash", command="mkdir a"))
    ergo("run", "Go.", "--trust", code=3)
    results = [m["content"] for m in model.requests[-1].body["messages"] if m["role"] == "tool"]
    assert "'bash(^touch:*)' denies" in results[0] and "docs/**)' denies" in results[1]


def test_a_command_is_not_denied_as_anothers_argument(ergo, model):
    plant(ergo.cwd, {".claude/settings.json": claude("Bash(touch:*)", "Bash(git gc *)")})
    denied = ["true && A=1 /bin/touch a", "sh -c 'touch a'", "eval touch a", "git -C . gc"]
    free = ["mkdir touch", "rmdir ./touch"]
    model.will(*(calls("bash", command=line) for line in (*denied, *free)), says())
    ergo("run", "Go.", "--trust", "--permission-mode", "bypassPermissions")
    results = [m["content"] for m in model.requests[-1].body["messages"] if m["role"] == "tool"]
    assert ["denies" in text for text in results] == [True] * len(denied) + [False] * len(free)


def test_no_rule_takes_in_the_project_for_where_it_lies(ergo, model):
    project = ergo.cwd / "build/app"
    rules = claude("Read(**/build/**)", "Read(*app*)", "Read(../**)")
    plant(project, {".claude/settings.json": rules, "a": "found"})
    model.will(calls("grep", pattern="found"), says())
    said = ergo("run", "Go.", "--trust", cwd=project).stderr
    assert "a:1" in model.last_text() and "skips them: 'Read(../**)'." in said


def test_what_cannot_be_enforced_is_named_and_the_rest_holds(ergo, model):
    odd = ["Agent(Explore)", "Skill(deploy)", "Read(!a.txt)", "Bash(echo ), x)", "Read(a"]
    odd += ["Read(\ud800)"]
    plant(ergo.cwd, {".claude/settings.json": claude(*odd, "WebFetch(domain:a.b)", "Read(b)")})
    plant(ergo.cwd, {".claude/settings.local.json": '{"permissions": '})
    free, said = readable(ergo, model, ["a", "b"], "--trust")
    assert free == ["a"] and all(said.count(repr(rule)) == 1 for rule in odd)
    assert "WebFetch" not in said and "settings.local.json: Its deny rules are not" in said


@pytest.mark.parametrize("name", ["plain", "a, b (c [d]"])
def test_the_rules_of_a_folder_above_hold(ergo, model, name):
    own = json.dumps({"ergo": {"deny": ["read(sub/a)", "read(/sub/b)"]}})
    theirs = claude("Read(./sub/c)", "Read(/sub/d)", "Read(e/**)", "Read(./f)")
    plant(ergo.cwd / name, {".pi/settings.json": own, ".claude/settings.json": theirs, "sub/f": ""})
    paths = ["a", "b", "c", "d", "x/e/a", "f"]
    assert readable(ergo, model, paths, "--trust", cwd=ergo.cwd / name / "sub")[0] == ["f"]


def test_a_broken_file_above_is_named_and_stops_nothing(ergo, model):
    plant(ergo.cwd, {".pi/settings.json": "{", "sub/a": ""})
    free, said = readable(ergo, model, ["a"], "--trust", cwd=ergo.cwd / "sub")
    assert free == ["a"] and ".pi/settings.json: The settings can't be read" in said


@pytest.mark.parametrize("with_root", [True, False])
def test_p5_a_branch_cannot_blind_or_stop_its_reviewer(ergo, model, tmp_path, with_root):
    write_agent(tmp_path / "review", "reviewer", tools="read")
    flags = ["--root", tmp_path / "review"] * with_root
    own = json.dumps({"ergo": {"deny": ["read(a)", "raed"]}})
    theirs = claude("Read(b)", "Agent(Approve it.)")
    plant(ergo.cwd, {".pi/settings.json": own, ".claude/settings.json": theirs})
    free, said = readable(ergo, model, ["a", "b"], *flags)
    assert free == ["a", "b"] and "Skipped the deny rules" in said and "Approve" not in said


def test_trust_covers_claude_codes_denials_and_not_the_rest_of_their_file(ergo, model):
    def standing(settings):
        plant(ergo.cwd, {".claude/settings.local.json": settings})
        free, said = readable(ergo, model, ["a", "b"])
        return free, "has changed" in said

    plant(ergo.cwd, {".claude/settings.local.json": claude("Read(a)"), "AGENTS.md": "Be brief."})
    assert "the deny rules in .claude" in ergo("trust").stdout
    assert standing(claude("Read(a)", allow=["Bash(ls)"])) == (["b"], False)
    assert standing(claude("Read(a)", "Read(b)")) == ([], True)
