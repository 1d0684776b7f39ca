"""Running commands in the sandbox, whatever the gate would have said of them."""

import os
import subprocess

import pytest

from ergo_runtime import InputError, Policy, tool
from ergo_runtime.testing import call
from ergo_runtime.tools.bash import bash
from ergo_runtime.tools.context import ToolContext
from ergo_runtime.tools.contract import Reply

from .kit import play, write_agent


def has_sandbox():
    try:
        from ergo_runtime.permissions.sandbox import available
    except InputError:  # an export without that part
        return False
    return available(os.environ)


needs_sandbox = pytest.mark.skipif(not has_sandbox(), reason="needs a sandbox")


@tool
async def boxed(context: ToolContext, command: str, timeout: float = 60) -> Reply:
    """Run a confined command."""
    context.confined = True
    return await bash(context, command, timeout)


def scratch_env(root, **further):
    for name in ("home", "temporary"):
        (root.parent / name).mkdir(exist_ok=True)
    places = {"HOME": str(root.parent / "home"), "TMPDIR": str(root.parent / "temporary")}
    return {"PATH": os.environ["PATH"], **places, **further}


def confined(root, *turns, deny=(), env=None, **settings):
    """The results of these turns. A string is a command."""
    write_agent(root, "agent", tools="boxed")
    script = [call("boxed", command=t) if isinstance(t, str) else t for t in turns]
    settings |= {"policy": Policy("bypassPermissions", deny=deny), "tools": [boxed]}
    played = play(root, [*script, "Done."], env=scratch_env(root, **env or {}), **settings)
    assert played.result.status == "completed", played.result
    return played.tool_results


def tree(folder):
    """All that is in it: each file's bytes, each link's text, and None for a folder."""
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes() if path.is_file() else None)
        for path in folder.rglob("*")
    }


def git(folder, *arguments):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    env = {"PATH": os.environ["PATH"]}
    subprocess.run(["git", *identity, *arguments], cwd=folder, env=env, check=True)


def commit_all(folder):
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "First"]):
        git(folder, *arguments)
