"""What `ergo sync` writes never lets an agent, a skill or a template do more than in Ergo."""

import json
import tomllib

import frontmatter
import pytest

from ergo_agent.project import HARNESS_FOLDERS
from ergo_runtime.resources.root import Root

from .sync_kit import EVERY_TARGET, agent, calls_of, random_agents, write

READABLE = {"claude": ".claude", "copilot": ".github", "opencode": ".opencode", "gemini": ".gemini"}


def sync(ergo, targets, files, flags=("--allow-widening",)):
    """The flag gives Codex and Cursor agents to look at, and changes no other target."""
    write(ergo.cwd, files)
    return json.loads(ergo("sync", "--target", targets, "--json", *flags).stdout)


def header(ergo, path):
    return frontmatter.load(ergo.cwd / path).metadata


def told(report, target, name):
    return " ".join(
        n["text"] for n in report["notes"] if (n["target"], n["name"]) == (target, name)
    )


@pytest.mark.parametrize("seed", [1, 2])
def test_a_round_trip_gains_no_tool_call_or_delegate_and_every_loss_is_reported(ergo, seed):
    report = sync(ergo, EVERY_TARGET, random_agents(seed, 120))
    sources = {p.description.split()[0]: p for p in Root(ergo.cwd).profiles}
    assert len(sources) == 120
    calls = {number: calls_of(profile, ergo.cwd) for number, profile in sources.items()}
    for target, folder in READABLE.items():
        root = Root(ergo.cwd / folder, HARNESS_FOLDERS[folder])
        copies = {p.description.split()[0]: p for p in root.profiles}
        assert root.faults == [] and len(copies) >= 118
        for number, source in sources.items():
            if not (copy := copies.get(number)):
                assert "Left out" in told(report, target, source.name)
                continue
            tools = {"mcp__docs__search" if t == "mcp_docs_search" else t for t in copy.grants}
            tools = {"mcp__read__file" if t == "mcp_read_file" else t for t in tools}
            assert tools <= source.grants.keys(), (target, source.name)
            assert calls_of(copy, ergo.cwd) <= calls[number], (target, source.name)
            called = {
                sources[root.get(name).description.split()[0]].name for name in copy.delegates
            }
            assert called <= set(source.delegates)
            assert header(ergo, copy.path)["description"] == source.description
            for tool in {"read", "bash", "edit", "write", "grep", "find"} & source.grants.keys():
                assert tool in tools or tool in told(report, target, source.name)
    codex = [tomllib.loads(path.read_text()) for path in ergo.cwd.glob(".codex/agents/*")]
    cursor = [frontmatter.load(path).metadata for path in ergo.cwd.glob(".cursor/agents/*")]
    assert codex and cursor
    for copy in codex + cursor:
        source = sources[copy["description"].split()[0]]
        needed = {"bash", "read"} if copy.get("readonly") else {"bash", "read", "edit", "write"}
        assert needed <= set(source.all_tools) and copy["description"] == source.description
        if "developer_instructions" in copy:
            assert copy["developer_instructions"] == source.instructions


def test_what_a_target_can_enforce_is_kept(ergo):
    tools = "read, bash, edit, write, grep, find, mcp:github, mcp__docs__search, subagent"
    boss = agent(tools, role="main", delegates="aide", provider="anthropic", model="big")
    report = sync(ergo, EVERY_TARGET, {"agents/boss.md": boss, "agents/aide.md": agent("none")})
    claude = header(ergo, ".claude/agents/boss.md")
    assert claude["tools"] == "Read, Bash, Edit, Write, Grep, Glob, mcp__github, mcp__docs__search"
    assert claude["model"] == "big" and "Dropped its delegates" in told(report, "claude", "boss")
    copilot = header(ergo, ".github/agents/boss.agent.md")
    assert copilot["agents"] == ["aide"] and copilot["tools"] == [
        *("search", "edit", "read", "execute", "github/*", "docs/search", "agent/runSubagent")
    ]
    assert "session's model" in told(report, "copilot", "boss")
    opencode = header(ergo, ".opencode/agents/boss.md")
    rules = opencode["permission"]
    assert (opencode["mode"], opencode["model"]) == ("primary", "anthropic/big")
    assert next(iter(rules.items())) == ("*", "deny") and rules["read"]["*.env"] == "ask"
    assert {rules[name] for name in ("bash", "edit", "github_*", "docs_search")} == {"ask"}
    assert rules["task"] == {"*": "deny", "aide": "allow"}
    assert "mcp_github_*" in header(ergo, ".gemini/agents/boss.md")["tools"]
    codex = tomllib.loads((ergo.cwd / ".codex/agents/boss.toml").read_text())
    assert codex["features"] == {"apps": False, "plugins": False}
    for path in (
        ".claude/agents/aide.md",
        ".github/agents/aide.agent.md",
        ".gemini/agents/aide.md",
    ):
        assert header(ergo, path)["tools"] == []
    assert {(n["target"], n["name"]) for n in report["notes"] if n["leftOut"]} == {
        *(("codex", "aide"), ("cursor", "aide"))
    }


def test_what_a_target_cannot_enforce_is_narrowed(ergo):
    scoped = "bash(git *), !bash(^git push *), edit(docs/**), write(docs/**), edit(*.md)"
    files = {
        "agents/scribe.md": agent("read", **{"scoped-tools": scoped}),
        "agents/patcher.md": agent("read, bash, edit"),
    }
    report = sync(ergo, EVERY_TARGET, files)
    assert header(ergo, ".claude/agents/scribe.md")["tools"] == "Read"
    assert "Dropped bash, edit, write" in told(report, "claude", "scribe")
    rules = header(ergo, ".opencode/agents/scribe.md")["permission"]
    assert list(rules["bash"].items())[:3] == [
        ("*", "deny"),
        ("git *", "ask"),
        ("git push *", "deny"),
    ]
    assert rules["edit"] == {"*": "deny", "docs/**": "ask", "../*": "deny"}
    assert "'*.md'" in told(report, "opencode", "scribe")
    assert "edit" not in header(ergo, ".opencode/agents/patcher.md")["permission"]
    assert "edit/editFiles" in header(ergo, ".github/agents/patcher.agent.md")["tools"]
    assert header(ergo, ".cursor/agents/patcher.md")["readonly"] is True
    assert "Left out" in told(report, "codex", "patcher")


def test_a_delegate_that_is_not_ours_there_is_dropped(ergo):
    write(
        ergo.cwd,
        {
            "agents/boss.md": agent("subagent", role="sub", delegates="plan, a.b, taken"),
            **{f"agents/{name}.md": agent() for name in ("plan", "a.b", "a-b", "taken")},
            ".opencode/agents/taken.md": "---\ndescription: Mine\nmode: subagent\n---\nAnything.",
        },
    )
    done = ergo("sync", "--target", "opencode", code=1)
    rules = header(ergo, ".opencode/agents/boss.md")["permission"]
    assert rules["task"] == {"*": "deny", "plan-agent": "allow"}
    assert "aren't there: a.b, taken" in done.stderr and "called plan-agent" in done.stderr
    assert "a.b: Left out: another agent has the name a-b" in done.stderr


def test_three_dashes_never_stand_inside_frontmatter(ergo):
    sync(ergo, "claude", {"agents/a.md": agent(description="x ---- y")})
    assert (ergo.cwd / ".claude/agents/a.md").read_text().count("---") == 2


def test_skills_and_templates_run_and_grant_nothing(ergo):
    keys = "allowed-tools: Bash\nhooks: {Stop: [{command: x}]}\ndisable-model-invocation: yes"
    body = "!`one` !$1`two`\n```!\nthree\n```\n!{four} @{five} @~/.ssh/id_rsa @.env @src/a.py"
    text = f"---\ndescription: Does it\n{keys}\n---\n{body} {{baseDir}}/run.sh\n"
    files = {"skills/My_Skill/SKILL.md": text, "skills/My_Skill/inner/SKILL.md": text}
    files |= {"skills/My_Skill/.claude-plugin/plugin.json": "{}", "prompts/templates/go.md": text}
    files |= {"skills/My_Skill/run.sh": b"\xff\r\n", "agents/a.md": agent(body="Use ${HOME}.")}
    write(ergo.cwd, files)
    (ergo.cwd / "skills/My_Skill/run.sh").chmod(0o755)
    report = sync(ergo, EVERY_TARGET, {})
    prompts = [name for name in report["written"] if "SKILL.md" in name or "/go." in name]
    assert len(prompts) == 17 and not any("plugin" in name for name in report["written"])
    for name in prompts:
        text = (ergo.cwd / name).read_text()
        banned = ["!{", "@{"] if name.endswith(".toml") else ["!`", "!$", "```!", "@~", "@.env"]
        assert not [each for each in (*banned, "hooks", "allowed-tools") if each in text], name
        assert "@src/a.py" in text
    skill = frontmatter.load(ergo.cwd / ".claude/skills/my-skill/SKILL.md")
    assert skill["disable-model-invocation"] is True and skill["name"] == "my-skill"
    assert (
        ".agents/skills/my-skill/run.sh"
        in (ergo.cwd / ".agents/skills/my-skill/SKILL.md").read_text()
    )
    script = ergo.cwd / ".gemini/skills/my-skill/run.sh"
    assert script.read_bytes() == b"\xff\r\n" and script.stat().st_mode & 0o100
    assert "${HOME}" not in (ergo.cwd / ".gemini/agents/a.md").read_text()
    assert "allowed-tools, hooks" in told(report, "claude", "My_Skill")


def test_placeholders_are_translated(ergo):
    template = "Fix $1 for $100: ${@:-all}, ${@:2}"
    sync(ergo, EVERY_TARGET, {"agents/a.md": agent(), "prompts/templates/fix.md": template})
    rest = "(if that is empty: all), <the arguments from number 2 on>"
    expected = {
        ".claude/commands/fix.md": f"Fix $ARGUMENTS[0] for \\$100: $ARGUMENTS {rest}",
        ".opencode/commands/fix.md": f"Fix $1 for $ 100: $ARGUMENTS {rest}",
        ".gemini/commands/fix.toml": f"Fix <argument 1> for $100: {{{{args}}}} {rest}",
        ".github/prompts/fix.prompt.md": f"Fix <argument 1> for $100: ${{input:arguments}} {rest}",
        ".cursor/commands/fix.md": f"Fix <argument 1> for $100: <the arguments> {rest}",
    }
    for path, text in expected.items():
        assert text in (ergo.cwd / path).read_text()


def test_a_secret_or_a_link_out_of_the_project_is_not_copied(ergo):
    write(ergo.cwd, {"agents/a.md": agent(), "skills/s/SKILL.md": "Do.", "skills/s/a.pem": "KEY"})
    write(ergo.home, {"private.md": agent()})
    (ergo.cwd / "agents/b.md").symlink_to(ergo.home / "private.md")
    done = ergo("sync", "--target", "claude", code=1)
    assert "a.pem: It is a secret file" in done.stderr and "leaves its root" in done.stderr
    assert [path.name for path in ergo.cwd.glob(".claude/**/*.*")] == ["a.md"]


def test_what_an_agent_gains_in_codex_and_cursor_is_named_exactly(ergo):
    shell = "read, bash, edit, write"
    files = {
        "agents/plain.md": agent(shell),
        "agents/boss.md": agent(
            f"{shell}, web_search, mcp:*, subagent", role="main", delegates="plain"
        ),
    }
    report = sync(ergo, "codex,cursor", files)
    for target in ("codex", "cursor"):
        assert told(report, target, "plain").endswith(": web search, every MCP server, subagents.")
        assert told(report, target, "boss").endswith(": subagents beyond its delegates.")


def test_by_default_an_agent_that_would_gain_anything_is_left_out(ergo):
    shell = "read, bash, edit, write"
    every = agent(f"{shell}, web_search, mcp:*, subagent", role="main", delegates="*")
    sync(ergo, "codex,cursor", {"agents/plain.md": agent(shell), "agents/chief.md": every})
    report = sync(ergo, "codex,cursor", {}, flags=())
    for target in ("codex", "cursor"):
        assert [path.stem for path in (ergo.cwd / f".{target}/agents").iterdir()] == ["chief"]
        assert "Left out: it would gain web search" in told(report, target, "plain")


def test_an_agent_that_cursor_would_load_from_claudes_folder_is_named(ergo):
    files = {"agents/reader.md": agent("read"), "agents/runner.md": agent("read, bash")}
    assert sync(ergo, "claude", files)["warnings"] == []
    for targets in ("claude,cursor", "claude"):
        (warning,) = sync(ergo, targets, {})["warnings"]
        assert warning.endswith("GAIN every tool: reader.")


def test_the_tool_that_asks_the_user_is_kept(ergo):
    files = {"agents/asker.md": "---\nname: asker\ndescription: Asks.\ntools: AskUserQuestion\n---"}
    assert sync(ergo, "claude,opencode,gemini", files)["notes"] == []
    assert header(ergo, ".claude/agents/asker.md")["tools"] == "AskUserQuestion"
    assert header(ergo, ".gemini/agents/asker.md")["tools"] == ["ask_user"]
    assert header(ergo, ".opencode/agents/asker.md")["permission"]["question"] == "allow"


def test_an_agent_does_not_take_the_name_of_one_of_copilots(ergo):
    sync(ergo, "copilot", {"agents/code-review.md": agent("read")})
    assert header(ergo, ".github/agents/code-review-agent.agent.md")["name"] == "code-review-agent"
