import json
import shutil

import pytest

from ergo_agent import SUITE
from ergo_cli.capabilities import compare, describe
from ergo_runtime.resources.root import Root

from ..core.kit import write_agent
from .test_package import write


def write_chain(folder, **end):
    write_agent(folder, "top", role="main", tools="read, subagent", delegates="mid")
    write_agent(folder, "mid", role="sub", tools="read, subagent", delegates="end")
    write_agent(folder, "end", **{"role": "meta", "tools": "read", **end})
    return folder


def compared(folder):
    return compare(Root(folder / "old"), Root(folder / "new"), [Root(SUITE)])


def test_capabilities_come_first_over_the_closure_then_prompts(ergo):
    write_chain(ergo.cwd / "old", tools="read, grep")
    write_chain(ergo.cwd / "new", tools="read, bash", body="Do\u200b more.")
    assert ergo("diff", "old", "new").stdout.splitlines() == [
        "Capabilities: 3 of 6 changes widen what an agent can do.",
        "  WIDENS  end: gains bash",
        "  WIDENS  mid: gains bash through end",
        "  WIDENS  top: gains bash through mid > end",
        "          end: loses grep",
        "          mid: loses grep through end",
        "          top: loses grep through mid > end",
        *("", "Prompts: 1 changed.", ""),
        *("--- a/agents/end/instructions", "+++ b/agents/end/instructions", "@@ -1,1 +1,1 @@"),
        *("-Do the job.", "+Do\\u200b more."),
    ]
    result = json.loads(ergo("diff", "old", "new", "--json", "--fail-on-widening", code=1).stdout)
    top = result["capabilities"][2]
    assert result["widens"] and (top["items"], top["through"]) == (["bash"], ["mid", "end"])
    ergo("diff", "old", "old", "--fail-on-widening")
    ergo("diff", "old/agents/end.md", "new/agents/end.md", "--fail-on-widening", code=1)
    ergo("diff", "old", "gone", code=2)


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ({"tools": "Bash(git diff:*)"}, {"tools": "Bash(git:*)"}),
        ({"tools": "Bash(git status)"}, {"tools": "Bash", "disallowedTools": "Bash(rm:*)"}),
        ({"tools": "Edit(docs/api/**)"}, {"tools": "Edit(docs/**)"}),
        ({"disallowedTools": "Read(keys/**)"}, {"disallowedTools": "Read(keys/old/**)"}),
        ({"disallowedTools": "Bash(rm *)"}, {"disallowedTools": "Bash(^rm *)"}),
        ({"tools": "mcp__git__log"}, {"tools": "mcp:git"}),
        ({"tools": "mcp:git"}, {"tools": "mcp:*"}),
        ({"tools": "mcp:git, !mcp__git__push"}, {"tools": "mcp:git"}),
        ({"tools": "mcp:*, !mcp:git"}, {"tools": "mcp:*"}),
        ({"tools": "mcp__git__log"}, {"tools": "mcp:git, !mcp__git__push"}),
        ({"tools": "Read, Task(end)"}, {"tools": "Read, Task"}),
        ({"tools": "Read, Task"}, {"tools": "read, subagent", "delegates": '"*"'}),
        ({"tools": "Read, Task(end)"}, {"tools": "Read, Task(end, someone-elses)"}),
        ({"role": "sub"}, {"role": "main"}),
    ],
)
def test_one_way_widens_and_the_other_does_not(tmp_path, narrow, wide):
    for side, keys in (("old", narrow), ("new", wide)):
        write_agent(write_chain(tmp_path / side), "a", **keys)
        write_agent(tmp_path / side, "spare", tools="read")
        (tmp_path / side / "agents/top.md").unlink()
    assert compared(tmp_path).widens
    back = compare(Root(tmp_path / "new"), Root(tmp_path / "old"), [Root(SUITE)])
    assert back.changes and not back.widens


@pytest.mark.parametrize(
    ("old", "new", "widens"),
    [
        ({}, {"model": "other/big"}, True),
        ({"model": "local/small"}, {}, True),
        ({}, {"provider": "other"}, True),
        ({"model": "haiku"}, {"model": "opus"}, True),
        ({"model": "a/b"}, {"provider": "a", "model": "b"}, False),
        ({}, {"model": "inherit", "thinking_level": "high"}, False),
    ],
)
def test_any_other_route_widens(tmp_path, old, new, widens):
    write_chain(tmp_path / "old", **old)
    write_chain(tmp_path / "new", **new)
    assert compared(tmp_path).widens is widens


def test_new_and_removed_agents(tmp_path):
    for side in ("old", "new"):
        write_agent(tmp_path / side, "a", role="sub", tools="subagent", delegates="worker")
        write_agent(tmp_path / side, "worker", tools="read")
    write_agent(tmp_path / "old", "gone")
    write_agent(tmp_path / "new", "talker", tools="none")
    assert len(compared(tmp_path).changes) == 2 and not compared(tmp_path).widens
    write_agent(tmp_path / "new", "talker", tools="read")
    assert compared(tmp_path).widens
    for name in ("talker", "worker"):  # now the default suite's worker answers to the name
        (tmp_path / f"new/agents/{name}.md").unlink()
    assert "  WIDENS  a: gains bash, edit, write, find, grep, ls through worker" in (
        compared(tmp_path).lines()
    )


@pytest.mark.parametrize(("old", "new", "widens"), [("end", "top", True), ("top", "end", False)])
def test_an_entry_that_can_do_more_widens(tmp_path, old, new, widens):
    for side, entry in (("old", old), ("new", new)):
        manifest = json.dumps({"ergo": {"entryAgent": entry}})
        write(write_chain(tmp_path / side) / "package.json", manifest)
    assert [(c.kind, c.widens) for c in compared(tmp_path).changes] == [("entry", widens)]


def test_every_kind_of_prompt_is_compared_and_no_secret_is_shown(tmp_path):
    write(tmp_path / "private", "hunter2")
    for side in ("old", "new"):
        root = write_chain(tmp_path / side, description=side, system_prompt="h.md")
        for name in ("h.md", "prompts/templates/t.md", "skills/s/SKILL.md", "skills/s/.bin/run"):
            write(root / name, f"The {side} text.")
        write(root / "skills/s/.env", f"hunter2 {side}")
        write(root / "skills/s/logo", b"\0" + side.encode())
    (tmp_path / "new/skills/s/link").symlink_to(tmp_path / "private")
    write(tmp_path / "new/agents/broken.md", "---\n")
    comparison = compared(tmp_path)
    text = "\n".join(comparison.lines())
    assert not comparison.changes and len(comparison.prompts) == 8
    assert text.count("+The new text.") == 4 and "hunter2" not in text
    assert "Not compared: new/agents/broken.md" in text


def test_a_project_is_compared_in_all_its_harness_folders(ergo):
    for harness in (".claude", ".github"):
        write_agent(ergo.cwd / "old" / harness, "a", tools="read")
    shutil.copytree(ergo.cwd / "old", ergo.cwd / "new")
    write_agent(ergo.cwd / "new/.github", "a", tools="read, execute")
    assert "WIDENS  a: gains bash" in ergo("diff", "old", "new").stdout


def test_a_package_is_the_same_as_its_sources(ergo):
    ergo("package", "-agent", "top", "-root", write_chain(ergo.cwd / "root"), "--archive")
    result = json.loads(ergo("diff", "root", "dist/top-0.1.0.tgz", "--json").stdout)
    assert [c["kind"] for c in result["capabilities"]] == ["entry"] and not result["prompts"]


def test_a_description_groups_agents_and_says_what_they_reach(tmp_path):
    write_chain(tmp_path, tools="read, bash(git *)", model="other/big")
    for name in "ab":
        write_agent(tmp_path, name, tools="Read")
    assert describe(Root(tmp_path, trusted=False))[:4] == [
        "5 agents, 3 with a shell and 0 with edit or write (their own or a delegate's):",
        "  a, b: read",
        "  end: bash(git *), read; model: other/big",
        "  mid: read, subagent; calls end; through them bash(git *) (end), model: other/big",
    ]
