import json

from ..core.acp_kit import Peer, permission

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
