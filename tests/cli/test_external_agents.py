import json
import subprocess

import pytest

from ergo_runtime.permissions.sandbox import available

from ..core.acp_kit import CHILD, Peer, command, permission, until
from ..core.kit import write_agent
from .models import events_of

DONE = ["say", "Done."]


def set_up(folder, **agents):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "settings.json").write_text(json.dumps({"ergo": {"externalAgents": agents}}))


def scripted(ergo, *prompts, folder=None):
    peer = Peer(ergo.home / "peer", *prompts)
    set_up(folder or ergo.config, peer=peer.entry)
    return peer


def waiting(ergo):
    (approval,) = json.loads(ergo("approvals", "--json").stdout)
    return approval


def test_a_write_pauses_is_approved_later_and_can_be_undone(ergo):
    file = ergo.cwd / "file"
    file.write_text("old\n")
    step = {"content": "Edit", "status": "in_progress", "priority": "high"}
    own = ["update", "tool_call", {"toolCallId": "1", "title": "Think\x1b[2J"}]
    write = ["fs/write_text_file", {"path": str(file), "content": "new\n"}]
    peer = scripted(ergo, [["update", "plan", {"entries": [step]}], own, write], [DONE])
    shown = ergo("run", "-a", "peer", "Edit it.", code=3).stderr
    assert "Edit (high priority, in progress)" in shown and "+new" in shown
    assert "(its own tool): pending" in shown and "\x1b" not in shown
    assert file.read_text() == "old\n" and not peer.living
    assert ergo("approve", waiting(ergo)["id"]).stdout == "Done.\n"
    assert file.read_text() == "new\n" and "Replaced file" in peer.noted("prompts")[1]
    ergo("undo")
    assert file.read_text() == "old\n"
    ergo("run", "--continue", "And now?")
    assert "undid" in peer.noted("prompts")[2] and len(peer.heard("session/load")) == 2


def test_m5_kill_9_leaves_no_process_and_repeats_no_command(ergo):
    line = "echo once >> log; echo $$ >> ../home/peer/pids.jsonl; exec sleep 300"
    peer = scripted(ergo, [CHILD, *command(line)], [command(line)[0], DONE])
    argv = [*ergo.argv, "run", "-a", "peer", "Go.", "--permission-mode", "bypassPermissions"]
    with subprocess.Popen(argv, cwd=ergo.cwd, env=ergo.env, stderr=subprocess.DEVNULL) as run:
        until(lambda: len(peer.noted("pids")) == 3)
        run.kill()
    until(lambda: not peer.living)
    (session,) = json.loads(ergo("sessions", "list", "--json").stdout)
    assert "before a crash" in ergo("resume", session["id"], code=3).stderr
    assert ergo("deny", waiting(ergo)["id"]).stdout == "Done.\n"
    assert (ergo.cwd / "log").read_text() == "once\n"
    assert "may already have had its effect" in peer.errors[-1]


def test_a_terminal_is_sandboxed_when_the_verdict_says_so(ergo):
    if not available(ergo.env):
        pytest.skip("There is no sandbox here.")
    (ergo.cwd / ".env").write_text("KEY=hidden-value")
    (ergo.cwd / "job.sh").write_text("cat .env; touch made")
    peer = scripted(ergo, [*command("sh", args=["job.sh"]), DONE])
    done = ergo("run", "-a", "peer", "Go.", "--permission-mode", "acceptEdits")
    assert "(sandboxed)" in done.stderr and "hidden-value" not in peer.answers[2]["output"]
    assert (ergo.cwd / "made").exists()
    ergo("undo")
    assert not (ergo.cwd / "made").exists()


def test_a_projects_agent_needs_trust_also_to_go_on(ergo):
    peer = scripted(ergo, [permission(), DONE], folder=ergo.cwd / ".pi")
    assert "not trusted" in ergo("run", "-a", "peer", "Go.", code=2).stderr
    assert "(not trusted) (external)" in ergo("list").stdout
    assert "outside Ergo's gate" in ergo("show", "peer").stdout
    assert not peer.noted("pids")
    assert "--trust`" in ergo("run", "-a", "peer", "Go.", "--trust", code=3).stderr
    key = waiting(ergo)["id"]
    assert "need trust" in ergo("approve", key, code=2).stderr
    assert ergo("approve", key, "--trust").stdout == "Done.\n"


def test_a_broken_entry_is_named_and_spares_the_others(ergo):
    peer = Peer(ergo.home / "peer", [DONE])
    set_up(ergo.config, peer=peer.entry, odd={"command": "x", "arg": []})
    error = ergo("run", "-a", "odd", "Go.", code=2).stderr
    assert "settings.json" in error and "Did you mean 'args'" in error
    assert ergo("run", "-a", "peer", "Go.").stdout == "Done.\n"


def test_it_is_a_node_of_a_graph(ergo):
    scripted(ergo, [DONE])
    (ergo.cwd / "g.yaml").write_text("nodes:\n  one:\n    agent: peer\n")
    done = ergo("run", "--graph", "g.yaml", "Go.", "--allow", "start_peer", "--json")
    assert events_of(done)[-1]["text"] == "Done."


def test_a_package_names_it_for_the_host_to_supply(ergo, model):
    scripted(ergo, [DONE], folder=ergo.cwd / ".pi")
    write_agent(ergo.cwd / ".pi", "lead", role="sub", tools="subagent", delegates="peer")
    assert "missing-delegate" not in ergo("check").stdout
    out, elsewhere = ergo.home / "out", ergo.home / "elsewhere"
    elsewhere.mkdir()
    ergo("package", "-agent", "lead", "-output", out)
    manifest = json.loads((out / "package.json").read_text())
    assert (manifest["ergo"]["requiredAgents"], manifest["ergo"]["agentDependencies"]) == (
        ["peer"],
        [],
    )
    text = (out / "agents/lead.md").read_text()
    assert "\nexternal-delegates: peer\n" in text and "\ndelegates:" not in text
    ergo("verify", out)
    assert "reaches a shell" in ergo("check", out).stdout
    preview = ergo("install", out, "--yes", cwd=elsewhere)
    assert "named in your settings: peer" in preview.stdout + preview.stderr
    assert "1 with a shell" in preview.stdout + preview.stderr
    assert "externalAgents" in ergo("run", "-a", "lead", "Go.", cwd=elsewhere, code=2).stderr
    set_up(ergo.config, peer={"command": "true"})
    assert "peer" in ergo("show", "lead", "--graph", cwd=elsewhere).stdout
    del manifest["ergo"]["requiredAgents"]
    (out / "package.json").write_text(json.dumps(manifest))
    assert "requiredAgents" in ergo("verify", out, code=1).stdout
    assert "can't be packaged" in ergo("package", "-agent", "peer", "-output", "x", code=2).stderr


def test_its_own_calls_and_plans_are_in_the_transcripts(ergo):
    step = {"content": "Survey", "status": "pending", "priority": "high"}
    begun = {"toolCallId": "1", "title": "Peek <i>\x1b[2J", "rawInput": {"at": "burrow"}}
    ended = {"toolCallId": "1", "status": "failed", "rawOutput": "No badger."}
    updates = [("plan", {"entries": [step]}), ("tool_call", begun), ("tool_call_update", ended)]
    scripted(ergo, [*(["update", *update] for update in updates), DONE])
    ergo("run", "-a", "peer", "Go.")
    for how in (["show"], ["export", "--format", "markdown"], ["export", "--format", "html"]):
        text = ergo("sessions", *how).stdout
        assert all(word in text for word in ("Survey (high priority)", "burrow", "No badger."))
        assert text.count("Peek") == 1 and "\x1b" not in text
    assert "<i>" not in text
