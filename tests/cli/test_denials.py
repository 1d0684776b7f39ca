"""Deny rules that hold without trust: a project's own, and those written for Claude Code."""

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
    assert readable(ergo, model, [*denied, *free])[0] == free


def test_a_command_is_denied_and_nothing_is_allowed(ergo, model):
    settings = claude("Bash(touch:*)", "Edit(/docs/**)", "mcp__mail", allow=["Bash", "Write"])
    plant(ergo.cwd, {".claude/settings.json": settings})
    steps = calls("bash", command="touch a"), calls("write", path="docs/a", content="a")
    model.will(*steps, calls("bash", command="mkdir a"))
    ergo("run", "Go.", "--trust", code=3)
    results = [m["content"] for m in model.requests[-1].body["messages"] if m["role"] == "tool"]
    assert "'bash(touch:*)' denies" in results[0] and "docs/**)' denies" in results[1]


def test_what_cannot_be_enforced_is_named_and_the_rest_holds(ergo, model):
    odd = ["Agent(Explore)", "Skill(deploy)", "Read(!a.txt)", "Bash(echo ), x)", "Read(a"]
    plant(ergo.cwd, {".claude/settings.json": claude(*odd, "WebFetch(domain:a.b)", "Read(b)")})
    plant(ergo.cwd, {".claude/settings.local.json": '{"permissions": '})
    free, said = readable(ergo, model, ["a", "b"])
    assert free == ["a"] and all(said.count(f"'{rule}'") == 1 for rule in odd)
    assert "WebFetch" not in said and "settings.local.json: Its deny rules are not" in said


@pytest.mark.parametrize("name", ["plain", "a, b (c [d]"])
def test_the_rules_of_an_untrusted_folder_above_hold(ergo, model, name):
    own = json.dumps({"ergo": {"deny": ["read(sub/a)", "read(/sub/b)"]}})
    theirs = claude("Read(./sub/c)", "Read(/sub/d)", "Read(e/**)", "Read(./f)")
    plant(ergo.cwd / name, {".pi/settings.json": own, ".claude/settings.json": theirs, "sub/f": ""})
    paths = ["a", "b", "c", "d", "x/e/a", "f"]
    assert readable(ergo, model, paths, cwd=ergo.cwd / name / "sub")[0] == ["f"]


def test_a_branch_cannot_hide_files_from_a_reviewer_with_a_root(ergo, model, tmp_path):
    write_agent(tmp_path / "review", "reviewer", tools="read")
    own = json.dumps({"ergo": {"deny": ["read(a)"]}})
    plant(ergo.cwd, {".pi/settings.json": own, ".claude/settings.json": claude("Read(b)")})
    free, said = readable(ergo, model, ["a", "b"], "--root", tmp_path / "review")
    assert free == ["a", "b"] and "Skipped the deny rules" in said
    assert not readable(ergo, model, ["a", "b"], "--root", tmp_path / "review", "--trust")[0]
