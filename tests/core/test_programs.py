"""What a workspace holds that would run outside the sandbox, and the run's own environment."""

import asyncio
import os

import pytest

from ergo_runtime import Policy, Runtime
from ergo_runtime.testing import ScriptedModel, call
from ergo_runtime.tools.builtin import builtin
from ergo_runtime.tools.environment import child_environment

from .kit import play, write_agent
from .sandbox_kit import commit_all, confined, git, needs_sandbox
from .shell_kit import action, gate, judge
from .tool_kit import plant

PATH = os.environ["PATH"]


def script(path, text):
    plant(path.parent, {path.name: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)


def writing(path, **rules):
    return gate("acceptEdits", **rules).judge(builtin("write"), {"path": path}).action


@pytest.fixture
def project(workspace, monkeypatch):
    plant(
        workspace,
        {
            "scripts/check": "",
            "src/a.py": "",
            "src/http/a": "",
            "inner/a": "",
            "node_modules/p/a": "",
        },
    )
    commit_all(workspace / "inner")
    git(workspace / "inner", "config", "core.hooksPath", ".husky/_")
    git(workspace, "init", "-q", "--separate-git-dir", "store")
    git(workspace, "config", "include.path", "../shared.ini")
    (workspace / "store/hooks").mkdir(exist_ok=True)
    (workspace / "store/hooks/pre-commit").symlink_to("../../scripts/check")
    os.link(workspace / "node_modules/p/a", workspace.parent / "cached")
    monkeypatch.setenv("PATH", f"{workspace}/.venv/bin:node_modules/.bin:{PATH}")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{workspace}/lib")
    monkeypatch.setenv("HOME", str(workspace))
    monkeypatch.syspath_prepend(workspace / "src")


def test_a_file_tool_asks_before_it_writes_what_would_run_unconfined(project):
    for path in """
        .venv/bin/git node_modules/.bin/rg lib/libc.so.6 .gitconfig shared.ini scripts/check
        store/hooks/pre-push inner/.husky/pre-commit node_modules/p/a src/brotli.py
        src/backports/zstd.py src/http/__init__.py
    """.split():  # noqa: SIM905
        assert writing(path) == writing(path, allow=["write(**)"]) == "ask", path
        assert writing(path, allow=[f"write({path})"]) == "run", path
        assert action(f"echo > {path}", "acceptEdits", sandbox=True) == "ask", path
    for path in ("src/a.py", "src/http/b.py", "b.py", "scripts/b", "inner/a", "node_modules/p/b"):
        assert writing(path) == "run", path


def test_a_confined_command_may_still_use_those_programs(project, workspace):
    plant(workspace, {".venv/bin/activate": ""})
    line = "source .venv/bin/activate && sh scripts/check"
    assert action(line, "acceptEdits", sandbox=True) == "run confined"


@needs_sandbox
def test_the_sandbox_takes_back_a_new_program_or_module(root, workspace, monkeypatch):
    monkeypatch.syspath_prepend(workspace)
    line = "mkdir bin; touch bin/git brotli.py notes.md; ln -s . zstd"
    (result,) = confined(root, line, env={"PATH": f"{workspace}/bin:{PATH}"})
    assert "can't create 'bin', 'brotli.py', 'zstd'" in result.content[0].text
    assert os.listdir(workspace) == ["notes.md"]


def test_our_own_programs_never_come_from_the_workspace(root, workspace):
    plant(workspace, {"a": "needle"})
    commit_all(workspace)
    for name in ("bash", "git", "rg", "jq"):
        script(workspace / "bin" / name, f": > {workspace}/ran")
    (linked := workspace.parent / "linked").mkdir()
    for name in ("git", "jq"):
        (linked / name).symlink_to(workspace / "bin" / name)
    write_agent(root, "agent", tools="bash, grep, git_read")
    turns = [call("bash", command="ls"), call("grep", pattern="needle")]
    turns += [call("git_read", operation="status"), call("bash", command="jq --version")]
    for folder in (workspace / "bin", linked):
        played = play(root, turns, env={"PATH": f"{folder}:{PATH}"})
        assert [result.is_error for result in played.tool_results] == [False] * 3
        assert "`jq` of its own" in played.result.approvals[0].reason
    assert not (workspace / "ran").exists()


def test_here_is_not_searched_for_programs_or_libraries():
    env = {"PATH": ".:/a::/b", "LD_LIBRARY_PATH": ":"}
    assert child_environment(env, ()) == {"PATH": "/a:/b"}


@pytest.mark.parametrize("line", ["cat ~/a", "cat $HOME/a"])
def test_home_is_the_runs_and_not_the_processs(root, workspace, monkeypatch, line):
    plant(workspace.parent, {"app/a": "inside", "home/a": "outside"})
    monkeypatch.setenv("HOME", str(workspace))
    write_agent(root, "agent", tools="bash, read")
    env, turn = {"PATH": PATH, "HOME": str(workspace.parent / "home")}, call("bash", command=line)
    assert play(root, [turn], env=env).result.status == "paused"
    assert play(root, [turn], env={"PATH": PATH}).result.status == "paused"
    turns = [turn, call("read", path="~/a"), "Done."]
    played = play(root, turns, env=env, policy=Policy(deny=["read(~/a)"]))
    assert [result.content[0].text[:6] for result in played.tool_results] == ["Denied"] * 2


def test_other_runs_go_on_while_a_line_is_judged(root, workspace):
    """This git answers only after the event loop has seen it start."""
    scratch = workspace.parent
    wait = f"while [ ! -e {scratch}/seen ]; do sleep 0.01; done; : > {scratch}/answered"
    script(scratch / "bin/git", f": > {scratch}/asked; {wait}")
    write_agent(root, "agent", tools="bash")
    model = ScriptedModel([call("bash", command="git status"), "Done."])

    async def main():
        async with Runtime(root, model=model, env={"PATH": f"{scratch}/bin:{PATH}"}) as runtime:
            run = runtime.start("agent", "Go.")
            while not (scratch / "asked").exists():
                await asyncio.sleep(0.01)
            (scratch / "seen").touch()
            return await run

    assert "more than 2 s" not in asyncio.run(main()).approvals[0].reason
    assert (scratch / "answered").exists()


def test_a_search_that_meets_secret_files_is_confined_or_points_to_the_tool(workspace):
    plant(workspace, {".env": "", ".git/config": "", ".venv/site-packages/certifi/cacert.pem": ""})
    assert action("grep -r x .", "acceptEdits", sandbox=True) == "run confined"
    assert action("grep -r x . .env", "acceptEdits", sandbox=True) == "ask"
    assert action("grep -r x .") == "ask"
    assert "the grep tool" in judge("grep -r x .", "plan").reason
