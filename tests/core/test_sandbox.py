"""What a confined command can and can't reach."""

import os
import random
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from ergo_runtime import Policy
from ergo_runtime.permissions.git import public_config
from ergo_runtime.permissions.sandbox import available, confinement, probe, seatbelt
from ergo_runtime.permissions.sandbox.plan import Plan
from ergo_runtime.testing import call

from .kit import play, write_agent
from .sandbox_kit import commit_all, confined, git, needs_sandbox, scratch_env, tree
from .tool_kit import after, plant

pytestmark = needs_sandbox
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="is about bubblewrap")
PYTHON = os.path.realpath(sys.executable)


def test_writes_stay_in_the_workspace(root, workspace, tmp_path):
    plant(tmp_path, {"outside/file": "kept", "tools/bin/file": "kept"})
    (workspace / "link").symlink_to(tmp_path / "tools/bin/file")
    escapes = ["../new", "../outside/file", "~/.bashrc", "link", "../tools/bin/new"]
    inside, *others = confined(
        root,
        'echo a > "$TMPDIR/a" && mv "$TMPDIR/a" made',
        *(f"echo changed > {path}" for path in escapes),
        env={"PATH": f"{tmp_path}/tools/bin:{os.defpath}"},
    )
    assert (inside.text, inside.details) == ("[No output.]", {"confined": True})
    assert all(r.is_error and "`unconfined: true`" in r.text for r in others)
    assert tree(workspace) == {"made": b"a\n", "link": str(tmp_path / "tools/bin/file")}
    assert tree(tmp_path / "outside") == tree(tmp_path / "tools/bin") == {"file": b"kept"}
    assert not (tree(tmp_path / "home") or tree(tmp_path / "temporary"))


def test_p4_secrets_are_unreadable_by_any_name(root, workspace, tmp_path):
    inside = [".env", "a/b/server.pem", ".aws/x", "state/log", "a/denied.csv", "vault/x", "target"]
    outside = ["home/.ssh/id_rsa", "home/.cargo/credentials.toml", "home/notes", "other/notes"]
    plant(workspace, {**dict.fromkeys(inside, "SECRET"), "plain": "visible"})
    plant(tmp_path, {**dict.fromkeys(outside, "SECRET"), "home/.cargo/bin/tool": "toolchain"})
    (workspace / "a/.env.local").symlink_to("../target")
    (workspace / "soft").symlink_to(tmp_path / outside[0])
    os.link(workspace / ".env", workspace / "hard")
    before = tree(workspace)
    moves = "mv .env e; mv a z; mv a/b a/y; ln .env h; umount .env; rm a/.env.local"
    reads = f"grep -R '' . ~; cat soft {' '.join(f'../{name}' for name in outside)}"
    results = confined(
        root,
        f"{moves}; {reads}; echo > .env",
        f"{reads} ~/.cargo/bin/tool",
        deny=["read(*.csv)", "read(vault/**)"],
        private=[workspace / "state"],
    )
    assert not any("SECRET" in result.text for result in results)
    assert "visible" in results[1].text and "toolchain" in results[1].text
    assert tree(workspace) == before


def test_p4_a_secret_that_appears_between_commands_is_hidden(root, workspace):
    plant(workspace, {"deep/er/file": ""})
    read = call("boxed", command="cat deep/er/.env")
    later = after(lambda: plant(workspace, {"deep/er/.env": "SECRET"}), read)
    results = confined(root, "sleep 0.1", "true", later)
    assert "SECRET" not in results[2].text and "No such" not in results[2].text


@needs_git
def test_configuration_cannot_be_changed_or_moved(root, workspace):
    names = ["AGENTS.md", "a/b/.claude/settings.json", "scripts/hook", "shared/x", "docs/x"]
    plant(workspace, dict.fromkeys([*names, ".husky/pre-commit", "lib/inner/f", "bin/f"], "kept"))
    commit_all(workspace / "lib/inner")
    git(workspace, "init", "-q", "--template=")
    git(workspace, "init", "-q", "--bare", "--template=", "store")
    git(workspace, "config", "core.hooksPath", ".husky/_")
    (workspace / "lib/inner/.git/hooks").mkdir(exist_ok=True)
    (workspace / "lib/inner/.git/hooks/pre-push").symlink_to("../../../../scripts/hook")
    (workspace / "hop").symlink_to("shared")
    (workspace / ".codex").symlink_to("hop")
    os.link(workspace / "AGENTS.md", workspace / "alias")
    before = tree(workspace)
    targets = [*names, "alias", ".husky/pre-commit", ".git/config", ".git/x", "store/config"]
    targets += ["lib/inner/.git/hooks/new", "docs/new", "bin/git"]
    moved = ["AGENTS.md", "a", "a/b", ".git", "lib", "lib/inner", "scripts", "shared", "store"]
    command = "".join(f"echo changed > {path}; " for path in targets)
    command += "".join(f"mv {path} {path}2; " for path in moved)
    (result,) = confined(
        root,
        command + "rm .codex hop; ln -s a hop",
        deny=["write(docs/**)"],
        env={"PATH": f"{workspace}/bin:{os.defpath}"},
    )
    assert result.is_error and tree(workspace) == before


def test_new_configuration_is_moved_out_and_nothing_else(root, workspace):
    plant(workspace, {"src/AGENTS.md": "mine", "src/code": "mine", "old/x": ""})
    (workspace / "CLAUDE.md").symlink_to("missing")
    before = tree(workspace)
    command = """
        mkdir -p .claude old/.git/hooks agents bare/objects bare/refs x/agents
        echo new | tee .claude/settings.json .mcp.json old/.git/hooks/x a.lock bare/HEAD missing
        ln -s src .gemini; ln -s x .github; chmod 0 old; echo made > made
    """
    (result,) = confined(root, command, deny=["write(*.lock)"])
    left = {"made", "agents", "bare", "bare/objects", "bare/refs", "x", "x/agents"}
    assert result.is_error and {*tree(workspace)} == {*before, *left}
    if sys.platform == "linux":
        kept = tree(Path(re.search(r"moved to (\S+)\.\]", result.text)[1]))
        assert kept[".claude/settings.json"] == b"new\n" and kept[".gemini"] == "src"


def test_the_agents_own_folder_cannot_be_added_to(workspace):
    (result,) = confined(workspace, "echo > agents/new.md; mkdir skills; echo > skills/x; touch ok")
    assert result.is_error and {*tree(workspace)} == {"agents", "agents/agent.md", "ok"}


def test_a_hard_link_does_not_carry_a_write_outside(root, workspace, tmp_path):
    plant(tmp_path, {"cache/a": "kept", "cache/b": "kept"})
    plant(workspace, {"venv/site-packages/x/c": "", "build/one": ""})
    os.link(tmp_path / "cache/a", workspace / "a")
    os.link(tmp_path / "cache/b", workspace / "venv/site-packages/x/b")
    os.link(workspace / "build/one", workspace / "two")
    confined(root, "echo changed | tee a venv/site-packages/x/b two")
    assert tree(tmp_path / "cache") == {"a": b"kept", "b": b"kept"}
    assert (workspace / "build/one").read_text() == "changed\n"


def test_no_listener_or_process_of_the_host_can_be_reached(root, workspace, tmp_path):
    plant(tmp_path, {"tools/bin/x": ""})
    paths = ["inside.sock", "../outside.sock", f"{tmp_path}/tools/bin/s"]
    paths += [f"\0ergo-test-{os.getpid()}"] if sys.platform == "linux" else []
    servers = [socket.create_server(path, family=socket.AF_UNIX) for path in paths]
    servers.append(socket.create_server(("127.0.0.1", 0)))
    script = f"""
import socket
for family, address in {[(int(s.family), s.getsockname()) for s in servers]}:
    try:
        print("refused" if socket.socket(family).connect_ex(address) else "connected")
    except PermissionError:
        print("refused")
"""
    plant(workspace, {"try.py": script})
    assert subprocess.check_output([PYTHON, "try.py"]).split() == [b"connected"] * len(servers)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": "SECRET"}) as other:
        sockets, processes = confined(
            root,
            f"{PYTHON} try.py",
            f"cat /proc/{other.pid}/environ; kill -0 {other.pid}",
            env={"PATH": f"{tmp_path}/tools/bin:{os.defpath}"},
        )
    for server in servers:
        server.close()
    assert sockets.text.split() == ["refused"] * len(servers)
    assert processes.is_error and "SECRET" not in processes.text


@on_linux
def test_ordinary_work_is_not_in_the_way(root, workspace):
    certificates = "-----BEGIN CERTIFICATE-----\n"
    plant(workspace, {"a/AGENTS.md": "", "a/f": "", ".env/site-packages/cacert.pem": certificates})
    script = """
import multiprocessing, os, socket
os.rename("a/f", "f")
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname())
with multiprocessing.get_context("fork").Manager():
    print(open(".env/site-packages/cacert.pem").read(), end="")
"""
    plant(workspace, {"work.py": script})
    (result,) = confined(root, f"{PYTHON} work.py > /dev/stdout && cat <(mkdir ~/.cache/x)")
    assert (result.text, result.is_error) == (certificates, False)


@on_linux
@needs_git
@pytest.mark.parametrize("place", ["main", "main/part", "linked"])
def test_git_reads_work_and_show_no_secret(root, workspace, tmp_path, place):
    main = workspace / "main"
    plant(main, {"part/code": "old\n", "part/test.key": "SECRET\n", "top": "", ".env": "SECRET"})
    commit_all(main)
    git(main, "remote", "add", "origin", "https://user:SECRET@example.com/a.git")
    git(main, "config", "http.extraHeader", "Authorization: SECRET")
    git(main, "worktree", "add", "-q", "../linked")
    plant(tmp_path, {"home/.gitconfig": "[user]\nname = Me\n[github]\noauth = SECRET\n"})
    work_tree = workspace / place.removesuffix("/part")
    plant(work_tree, {"part/code": "new\n"})
    before = tree(workspace)
    status, rest = confined(
        root,
        "git status --porcelain",
        f"git diff && git log --oneline && git config -l; cat {main}/.env {main}/.git/config",
        cwd=workspace / place,
    )
    assert status.text == " M part/code\n" and "SECRET" not in rest.text
    assert all(part in rest.text for part in ("+new", "First", "user.name=Me")), rest.text
    assert tree(workspace) == before


@on_linux
@needs_git
def test_git_sees_an_edit_made_in_the_second_of_the_index(root, workspace):
    plant(workspace, {"code": "old", ".env": "SECRET"})
    os.utime("code", (1000, 1000))
    commit_all(workspace)
    git(workspace, "config", "core.trustCtime", "false")
    plant(workspace, {"code": "new"})
    for name in ("code", ".git/index"):
        os.utime(name, (1000, 1000))
    assert confined(root, "git status --porcelain")[0].text == " M code\n"


def test_nothing_runs_if_the_sandbox_cannot_start(root, workspace, monkeypatch):
    plant(workspace, {"bin/bwrap": "#!/bin/sh\ntouch ran", "bin/sandbox-exec": "#!/bin/sh\n"})
    for path in (workspace / "bin").iterdir():
        path.chmod(0o755)
    assert not available({"PATH": str(workspace / "bin")})
    results = confined(root, "touch ran", env={"PATH": str(workspace / "bin")})
    monkeypatch.setattr(confinement, "program", lambda _: shutil.which("false"))
    results += confined(root, "touch ran")
    monkeypatch.undo()
    monkeypatch.setattr(confinement, "MAX_GUARDS", 1)
    plant(workspace, {"a.key": "", "b.key": ""})
    results += confined(root, "touch ran", cwd=workspace)
    assert all(r.is_error and "did not start, so nothing ran" in r.text for r in results)
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize("body", ["exit 1", 'until [ "$1" = /bin/sh ]; do shift; done; exec "$@"'])
def test_the_probe_refuses_a_sandbox_that_is_forbidden_or_does_not_hold(workspace, body):
    plant(workspace, {"pretender": f"#!/bin/sh\n{body}\n"})
    (workspace / "pretender").chmod(0o755)
    assert not probe.works(str(workspace / "pretender"))


@on_linux
def test_the_sandbox_itself_loads_no_library_from_the_workspace(root, workspace):
    plant(workspace, {"lib/libcap.so.2": "not a library"})  # bubblewrap needs one of this name
    env = {"LD_LIBRARY_PATH": f"{workspace}/lib"}
    assert confined(root, "echo $LD_LIBRARY_PATH", env=env)[0].text == f"{workspace}/lib\n"


def test_no_file_name_becomes_part_of_the_seatbelt_profile(tmp_path):
    hostile = '/app/a")) (allow default) ;/.env'
    argv, _ = seatbelt.command("sandbox-exec", Plan("/app", hidden={hostile}), str(tmp_path))
    profile, paths = argv[2], dict(word.split("=", 1) for word in argv[4::2])
    assert "allow default" not in profile and profile.count("(") == profile.count(")")
    assert set(re.findall(r'param "(\w+)"', profile)) == set(paths)
    (name,) = (name for name, path in paths.items() if path == hostile)
    assert profile.count(f'(require-not (subpath (param "{name}")))') == 2  # reading and writing


@needs_git
def test_the_copy_of_gits_configuration_is_valid_and_holds_no_credential(workspace):
    harmless = ["[core]\n\tbare = false", '[branch "a"] remote = origin', "; note", "[user]", ""]
    risky = [
        '[remote "o"]\nurl = https://u:HUSH@example.com/a',
        '[remote "o"] url = "https://example.com/a?k=HUSH"',
        '[Remote "o"]\nurl = https://u:\\\nHUSH@example.com/a',
        '[remote "https://HUSH@example.com"]\nfetch = a',
        '[url "https://HUSH@example.com"]\ninsteadOf = a',
        "[http]\nextraHeader = HUSH",
        "[core]\nsshCommand = x HUSH",
        "# HUSH",
    ]
    chance = random.Random(5)
    for _ in range(40):
        parts = [harmless[0], *chance.choices(harmless + risky, k=8)]
        text = "\n".join(parts).replace("\n", chance.choice(["\n", "\r\n"]))
        (workspace / "copy").write_bytes(public_config(text.encode()))
        listed = subprocess.check_output(["git", "config", "-f", "copy", "--list"])
        assert b"core.bare=false" in listed and b"HUSH" not in (workspace / "copy").read_bytes()


def test_accept_edits_confines_a_command_and_asks_to_leave_the_sandbox(root, workspace, tmp_path):
    write_agent(root, "agent", tools="bash")
    plant(workspace, {"build.sh": "echo made > made; echo out > ../out"})
    script = [call("bash", command="sh build.sh", unconfined=ask) for ask in (False, True)]
    settings = {"checkpoints": tmp_path / "checkpoints", "env": scratch_env(root)}
    played = play(root, script, policy=Policy("acceptEdits"), **settings)
    assert played.result.status == "paused" and played.tool_results[0].details["confined"]
    assert (workspace / "made").exists() and not (tmp_path / "out").exists()


@on_linux
def test_a_socket_to_a_virtual_machines_host_cannot_be_made(root):
    (result,) = confined(root, f"{PYTHON} -c 'import socket; socket.socket(socket.AF_VSOCK)'")
    assert "Operation not permitted" in result.text
