"""Each command, as a process of its own."""

import json
import os
import resource
import select
import shutil
import sys
from functools import partial

import typer

from ergo_cli.app import build_app
from tests.cli.editor_kit import Editor
from tests.cli.mcp_serve_kit import CURRENT, Client, served
from tests.cli.test_terminal import terminal
from tests.service.kit import Server, call, script
from tests.slow.oauth_server import protected_server

from .kit import QUESTION, WRITE, World

ELSEWHERE = {"ergo test": "cases.py", "ergo worker": "service.py"}
PAUSED, STOPPED = 3, 4


def entries() -> set[str]:
    def names(name, command):
        shown = {k: c for k, c in getattr(command, "commands", {}).items() if not c.hidden}
        return {n for k, c in shown.items() for n in names(f"{name} {k}", c)} or {name}

    return names("ergo", typer.main.get_command(build_app()))


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run(world: World) -> None:
    def ergo(name, *arguments, case="", grows=False, says="", **options):
        with world.timed(children_cpu, f"ergo {name}", case, grows=grows):
            done = world.ergo(*name.split(), *arguments, **options)
        assert says in done.stdout + done.stderr, (name, done.stdout[-500:], done.stderr[-500:])
        return done.stdout

    for part in (running, sessions, steering, talking, connecting, building):
        part(world, ergo)


def lead(world):
    return "--root", world.root, "-a", "lead", "--max-turns", 999


def running(world, ergo):
    world.ergo("run", script("Done."), *lead(world))  # builds the root's index
    run = partial(ergo, "run", "-", *lead(world), says="Done.")
    run(case="one answer", input=script("Done."))
    run("-a", "chief", case="a wildcard", grows=True, input=script("Done."))
    run(case="wide delegation", grows=True, input=world.wide_run())
    run(case="deep delegation", grows=True, input=world.deep_run())
    run("--allow", "write", case="many writes", grows=True, input=world.writing_run())
    ergo("undo", grows=True)
    assert not any(world.ergo.cwd.glob("new/*"))
    run(case="many turns", grows=True, input=world.long_run())


def sessions(world, ergo):
    """On the long run's session, among many short ones."""
    listed = json.loads(world.ergo("sessions", "list", "--json").stdout)
    key, folder = listed[0]["id"], world.ergo.config / "ergo/sessions"
    short = (folder / f"{listed[-1]['id']}.jsonl").read_text()
    for number in range(world.sessions):
        copy = f"{number:016x}"
        (folder / f"{copy}.jsonl").write_text(short.replace(listed[-1]["id"], copy))
    whole = partial(ergo, grows=True)
    whole("sessions list", says=key[:6])
    whole("sessions name", key, "long")
    whole("sessions show", "long", "--full", says="Done.")
    whole("sessions branches", key)
    for kind in ("md", "html", "jsonl"):
        whole("sessions export", key, "-o", world.folder / f"long.{kind}", case=kind)
        assert "Done." in (world.folder / f"long.{kind}").read_text()
    whole("sessions export", key, "-o", world.folder / "pi.jsonl", "--format", "pi", case="pi")
    whole("sessions import", world.folder / "long.jsonl")
    whole("sessions import", world.folder / "pi.jsonl", case="pi")
    whole("sessions snapshot", key, "--name", "kept")
    whole("sessions fork", key, "--name", "copy")
    whole("run", script("Again."), "--session", key, case="a long session", says="Again.")
    whole("sessions compact", key)
    whole("sessions switch", "copy", 4)
    whole("sessions delete", "copy", "-y")


def steering(world, ergo):
    def begin(step, *flags, code=PAUSED):
        done = world.ergo("run", script(step, "Done."), *lead(world), "--json", *flags, code=code)
        return json.loads(done.stdout.splitlines()[-1])

    paused = begin(WRITE)
    ergo("approvals", says="note.txt", grows=True)
    ergo("sessions send", paused["sessionId"], script("Done."), "--follow-up")
    ergo("deny", paused["approvals"][0]["id"], says="Done.")
    ergo("approve", begin(WRITE)["approvals"][0]["id"], says="Done.")
    (note := world.folder / "note.txt").unlink()
    ergo("answer", begin(QUESTION)["approvals"][0]["id"], "colour=red", says="Done.")
    proposed = begin(WRITE, "--permission-mode", "propose", code=0)
    ergo("proposals", says="note.txt", grows=True)
    ergo("apply", proposed["proposals"][0]["id"])
    note.unlink()
    stopped = begin(call("read", path="files/0.txt"), "--max-turns", 1, code=STOPPED)
    ergo("resume", stopped["sessionId"], "--max-turns", 9, says="Done.")


def talking(world, ergo):
    """The commands that stay, from their start to their exit."""
    timed, answer = partial(world.timed, children_cpu, grows=True), script(world.answer)
    prompt = answer.replace("The end.", "The \\u0065nd.")  # so that its echo isn't the answer
    with timed("ergo chat"), terminal(world.ergo, "chat", *map(str, lead(world)), prompt) as screen:
        screen.wait_for("The end.")
        os.write(screen.descriptor, b"/quit\r")
        while screen.process.poll() is None:
            if select.select([screen.descriptor], [], [], 0.01)[0]:
                os.read(screen.descriptor, 1 << 16)
    with timed("ergo acp"), Editor(world.ergo, *lead(world)) as editor:
        editor.new()
        assert editor.prompt(world.long_run())["stopReason"] == "end_turn"
    with timed("ergo mcp serve"), served(world.ergo, *lead(world)) as server:
        result = Client(server, CURRENT, False).call("lead", prompt=world.long_run())
        assert result["content"][0]["text"].startswith("Done."), result
    with timed("ergo serve"), Server(world.ergo, *lead(world)) as server:
        assert server.api.run("Done.")["text"] == "Done."
        server.stop()


def connecting(world, ergo):
    ergo("tokens create", "ci")
    ergo("tokens list", says="ci")
    ergo("tokens revoke", "ci")
    ergo("tokens link", says="http")
    ergo("workspaces check")
    ergo("workspaces accept", world.folder, case="none to accept", code=2)
    ergo("models", says="anthropic")
    ergo("models test", "openai-chat/m")
    ergo("completion", "bash", says="ergo")
    ergo("mcp add", "many", "--", *world.mcp_server())
    ergo("mcp list", "--connect", says="many", grows=True)
    ergo("mcp tools", "many", says="tool_19", grows=True)
    ergo("mcp remove", "many")
    (browser := world.folder / "browser.py").write_text(
        "import sys, urllib.request\nurllib.request.urlopen(sys.argv[1])"
    )
    with protected_server() as issuer:
        world.ergo("mcp", "add", "locked", issuer.url)
        env = {"BROWSER": f"{sys.executable} {browser} %s"}
        ergo("mcp login", "locked", env=env, says="Signed in")
        ergo("mcp logout", "locked")
    world.ergo("mcp", "remove", "locked")


def building(world, ergo):
    whole, root = partial(ergo, grows=True), ("--root", world.root)
    old, new = world.folder / "old", world.folder / "new"
    ergo("demo")
    ergo("new", "app", "-output", world.folder / "app")
    ergo("trust", world.folder / "app")
    ergo("export-core", "--output", world.folder / "core")
    whole("check", world.root)
    whole("list", *root, says="agent-49")
    whole("show", "chief", *root, "--graph", says="agent-49")
    whole("package", *root, "--agent", "chief", "--output", old, "--version", "1.0.0")
    whole("verify", old)
    shutil.copytree(old, source := world.folder / "source")
    whole("install", source, "-y", "--user")
    for file in (world.root / "agents").iterdir():
        file.write_text(f"{file.read_text()}Be brief.\n")
    world.ergo("package", *root, "--agent", "chief", "--output", new, "--version", "1.1.0")
    whole("diff", old, new, says="agent-")
    shutil.rmtree(source)
    new.rename(source)
    whole("update", "-y", "--user", says="1.1.0")
    whole("remove", "chief", "-y", "--user")
    whole("sync", *root, "--target", "claude")
    assert (world.ergo.cwd / ".claude/agents/agent-49.md").exists()
