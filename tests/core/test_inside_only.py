"""`Policy.inside_only`: a caller who approves everything still can't reach a neighbour."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import pytest

import ergo_runtime
from ergo_runtime import Decision, InputError, MemoryStore, Policy, Runtime, tool
from ergo_runtime.events import Result, ToolProgress, ToolStarted
from ergo_runtime.testing import ScriptedModel, call

from .kit import play, resume, write_agent
from .sandbox_kit import commit_all, git, needs_sandbox, scratch_env, tree
from .tool_kit import TOOLS, plant, use

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="is about bubblewrap")
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
ANYTHING = Policy("bypassPermissions", allow=["read(/**)", "write(/**)", "bash"], inside_only=True)


@pytest.fixture
def site(tmp_path):
    """A service's folder, with two callers."""
    site = tmp_path.resolve() / "site"
    plant(site, {"data/db": "SECRET", "callers/bob/payroll": "SECRET", "callers/alice/own": "mine"})
    return site


@pytest.fixture
def alice(site):
    return site / "callers/alice"


@pytest.fixture
def hosted(root, site, alice):
    return {
        "cwd": alice,
        "policy": ANYTHING,
        "private": [site / "callers", site / "data"],
        "checkpoints": site / "data/checkpoints",
        "env": scratch_env(root),
    }


@tool(reads="source", writes="target")
def copy(source: str, target: str) -> None:
    """Copy a file."""
    shutil.copy(source, target)


@tool(tier="read_only", reads="path")
def show(path: str) -> str:
    """Give a file's text."""
    return Path(path).read_text()


@tool(runs="line")
def remote(line: str) -> str:
    """Run a command."""
    return "ran"


def test_no_write_leads_out_by_a_hard_link(root, site, alice, hosted):
    os.link(site / "callers/bob/payroll", alice / "copy")  # as `cp -al` leaves it
    (result,) = use(root, call("write", path="copy", content="new"), **hosted)
    assert "outside the workspace" in result.text
    assert (site / "callers/bob/payroll").read_text() == "SECRET"


def test_no_path_leads_out_and_none_tells_what_exists(root, site, alice, hosted):
    plant(root, {"skills/tidy/SKILL.md": "---\ndescription: Tidies.\n---\nBe tidy."})
    links = {"out": "../bob", "gone": "../nobody", "loop": "loop", "same": "own"}
    for name, target in links.items():
        (alice / name).symlink_to(target)
    before, skill = tree(site / "callers"), str(root / "skills/tidy/SKILL.md")
    paths = ["../bob/payroll", "../bob/none", "out/payroll", "gone/x", "loop/../out/payroll", ".."]
    paths += ["../bob/../alice/own", "../nobody/../alice/own", "~/x", str(site / "data/db")]
    denied = [call(name, path=path) for path in paths for name in ("read", "ls", "show")]
    denied += [call(name, path=path, pattern=".") for path in paths for name in ("grep", "find")]
    denied += [call("write", path=path, content="x") for path in (*paths, skill)]
    denied += [call("copy", source=str(alice / "out/payroll"), target="x")]
    denied += [call("git_read", operation="log", paths=[".", "../bob"])]
    others = [call("remote", line="ls"), call("copy", source="../bob/payroll", target="x")]
    allowed = [call("read", path=path) for path in ("same", "../alice/own", skill)]
    write_agent(root, "agent", tools=f"{TOOLS}, copy, show, remote")
    script = [[*denied, *others, *allowed], "Done."]
    played = play(root, script, tools=[copy, show, remote], **hosted)
    texts = [m.text for m in played.model.requests[-1].messages[2:]]
    (refusal,) = set(texts[: len(denied)])
    assert refusal.startswith("Denied: the path leads outside the workspace")
    assert all(text.startswith("Denied") for text in texts[len(denied) : -3])
    assert texts[-3:-1] == ["mine", "mine"] and "Be tidy." in texts[-1]
    assert tree(site / "callers") == before


def test_a_loop_of_links_hides_no_way_out_under_the_usual_policy(root, alice):
    (alice / "loop").symlink_to("loop")
    (alice / "out").symlink_to("../bob")
    write_agent(root, "agent", tools="read")
    played = play(root, [call("read", path="loop/../out/payroll"), "Done."], cwd=alice)
    assert [each.reason for each in played.result.approvals] == ["it reads outside the workspace"]


def test_a_tool_that_writes_is_also_judged_by_what_it_reads(root, alice):
    write_agent(root, "agent", tools="copy")
    copies = [call("copy", source="own", target="a"), call("copy", source=".env", target="b")]
    policy = Policy(allow=["copy"])
    played = play(root, [copies, "Done."], cwd=alice, tools=[copy], policy=policy)
    assert (alice / "a").read_text() == "mine"
    assert [each.reason for each in played.result.approvals] == ["it reads a secret file"]


def test_searches_obey_no_ignore_file_from_outside(root, site, alice, hosted):
    plant(site, {".git/HEAD": "", ".gitignore": "own", "callers/bob/names": "own"})
    (alice / ".gitignore").symlink_to("../bob/names")
    assert use(root, call("find", pattern="*"), **hosted)[0].text == "own"


def test_it_binds_a_delegate_of_a_run_that_began_without_it(root, hosted):
    write_agent(root, "agent", tools="subagent", agents="helper")
    write_agent(root, "helper", tools="read")
    hosted["store"] = MemoryStore()
    script = [call("subagent", agent="helper", task="Look."), call("read", path="../bob/payroll")]
    paused = play(root, script, **hosted | {"policy": Policy()}).result
    decisions = {paused.approvals[0].id: Decision(True)}
    played = resume(root, ["No.", "Done."], paused.session_id, decisions, **hosted)
    assert "leads outside the workspace" in played.tool_results[0].text


def test_an_external_agent_does_not_start(root, hosted):
    agents = {"peer": ergo_runtime.ExternalAgent(command="touch", args=["started"])}
    with pytest.raises(InputError, match="can't be kept inside the workspace"):
        play(root, [], agent="peer", external_agents=agents, **hosted)


def test_without_a_sandbox_no_command_runs(root, alice, hosted):
    hosted["env"]["PATH"] = str(alice)
    assert "confine every command" in use(root, call("bash", command="pwd"), **hosted)[0].text


@needs_sandbox
@on_linux
@pytest.mark.parametrize("place", ["HOME", "PYTHONPATH"])  # the sandbox shows the second
def test_commands_see_only_their_own_folder(root, site, alice, hosted, place):
    hosted["env"][place] = str(site)
    plant(site, {"callers/bob/.git/HEAD": "", "callers/.git/HEAD": ""})
    plant(alice, {".git": "gitdir: ../bob/.git", "key.pem": "SECRET"})
    (alice / ".env").symlink_to("../bob/payroll")
    lines = ["ls -A ..", f"grep -R '' {site} ../bob; cat ../*/* ../../data/db", "touch new ../new"]

    def read_output(request):
        return call("read", path=request.messages[-1].details["saved"], limit=1)

    turns = [call("bash", command=line) for line in (*lines, "seq 3000")]
    turns += [read_output, call("bash", command="cat ../bob/payroll", unconfined=True)]
    listing, search, _, _, output, unconfined = use(root, *turns, **hosted)
    assert listing.text == "alice\n" and output.text.startswith("1\n")
    assert "mine" in search.text and "SECRET" not in search.text and "unconfined" not in search.text
    assert (alice / "new").exists() and not (site / "callers/new").exists()
    assert unconfined.text.startswith("Denied")


@needs_sandbox
def test_what_a_command_is_asked_about_tells_nothing_of_a_neighbour(root, site, hosted):
    lines = ["cat ../*/*", "grep -r x ../bob", "make ../bob/payroll", "head -n ../bob/payroll own"]
    lines += ["cd ../bob/link && cat x", "cd ../bob && make payroll", "cat < ../bob/link"]
    hosted["policy"] = Policy(inside_only=True)
    write_agent(root, "agent", tools="bash")

    def asked():
        result = play(root, [[call("bash", command=line) for line in lines]], **hosted).result
        return [(each.reason, each.tier, each.rules) for each in result.approvals]

    plant(site, {"callers/bob/.env": ""})
    (site / "callers/bob/link").symlink_to("/etc")
    with_neighbour = asked()
    shutil.rmtree(site / "callers/bob")
    assert len(with_neighbour) >= len(lines) - 1 and asked() == with_neighbour


@needs_sandbox
@needs_git
def test_git_read_sees_only_a_repository_that_is_wholly_inside(root, site, alice, hosted):
    def shown():
        return use(root, call("git_read", operation="show"), **hosted)[0].text

    commit_all(site / "callers")
    assert "not in a git repository" in shown()
    commit_all(bob := site / "callers/bob")
    plant(alice, {".git": "gitdir: ../bob/.git"})
    assert "not in a git repository" in shown()
    (alice / ".git").unlink()
    commit_all(alice)
    git(alice, "config", "core.fsmonitor", f"touch {bob}/ran")
    assert "+mine" in shown() and not (bob / "ran").exists()
    (branch,) = (bob / ".git/refs/heads").iterdir()
    borrowed = {"HEAD": branch.read_text(), "objects/info/alternates": str(bob / ".git/objects")}
    plant(alice / ".git", borrowed)
    assert "no commits" in shown()


@needs_sandbox
def test_another_runs_command_can_not_swap_a_link_in_after_the_check(root, alice, hosted):
    write_agent(root, "agent", tools="bash, show")
    os.mkfifo(alice / "go")
    swap = call("bash", command="echo ready; cat go; ln -sf ../bob/payroll own")

    async def until(events, kind):
        while not isinstance(await anext(events), kind):
            pass

    async def main():
        async with Runtime(root, tools=[show], **hosted) as runtime:
            command = aiter(runtime.start("agent", "Go.", model=ScriptedModel([swap, "Done."])))
            await until(command, ToolProgress)
            model = ScriptedModel([call("show", path="own"), "Done."])
            reader = aiter(runtime.start("agent", "Go.", model=model))
            await until(reader, ToolStarted)
            await asyncio.to_thread((alice / "go").write_text, "")
            await until(reader, Result)
            return model.requests[-1].messages[-1].text

    assert "leads outside the workspace" in asyncio.run(main())
