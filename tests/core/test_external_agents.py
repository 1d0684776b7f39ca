import asyncio
import os

import pytest

from ergo_runtime import (
    Decision,
    ExternalAgent,
    InputError,
    Policy,
    Program,
    ToolContext,
    events,
    tool,
)
from ergo_runtime.testing import call

from .acp_desk import DONE, read, write
from .acp_desk import desk_fixture as desk_fixture
from .acp_kit import OPTIONS, chosen, command, permission
from .kit import BYPASS


def test_a_turn_is_streamed_and_its_own_calls_are_only_shown(desk):
    own = {"toolCallId": "1", "title": "touch it", "rawInput": {"command": "touch it"}}
    step = {"content": "Look", "status": "in_progress", "priority": "high"}
    commands = {"availableCommands": [{"name": "web", "description": "Search"}]}
    peer = desk.script(
        [
            ["say", "Hm.", "agent_thought_chunk"],
            ["update", "available_commands_update", commands],
            ["update", "plan", {"entries": [step]}],
            ["update", "tool_call", own],
            ["update", "from_the_future", {}],
            ["update", "tool_call_update", {"toolCallId": "1", "status": "completed"}],
            ["say", "Half \ud83d"],
            ["say", " done."],
        ]
    )
    played = desk.run(policy=BYPASS)
    assert (played.result.error, played.result.text) == (None, "Half \ufffd done.")
    assert played.of(events.ThinkingDelta)[0].text == "Hm."
    assert len(played.of(events.TextDelta)) == 2
    offered, plan, pending, completed = (e.report for e in played.of(events.Reported))
    assert offered.commands == {"web": "Search"}
    assert plan.steps == [events.PlanStep("Look", "in_progress", "high")]
    assert (pending.status, completed.status, completed.title) == (
        "pending",
        "completed",
        "touch it",
    )
    assert not played.tool_results and not os.listdir(desk.work) and not peer.living
    assert peer.noted("prompts") == ["Go."]


def test_m6_files_are_exact_whatever_their_size(desk):
    big = "\ufeff" + "line é\r\n" * 700_000
    (desk.work / "big").write_bytes(big.encode())
    (desk.work / "binary").write_bytes(b"\xff\xfe")
    peer = desk.script(
        [read("big"), read("big", line=2, limit=1), write("copy", big), read("no"), read("binary")]
    )
    assert desk.run(policy=Policy("acceptEdits")).result.status == "completed"
    assert peer.answers[:3] == [{"content": big}, {"content": "line é\r\n"}, {}]
    assert (desk.work / "copy").read_bytes() == big.encode()
    assert peer.answers[3]["error"]["code"] == -32002 and "UTF-8" in peer.errors[4]


def test_paths_that_leave_the_workspace_root_are_refused_in_any_mode(desk):
    root, outside = desk.work / "app", desk.work / "app2"
    root.mkdir()
    outside.mkdir()
    (outside / "file").write_text("private")
    (root / "link").symlink_to(outside)
    (root / "dangling").symlink_to(outside / "new")
    paths = [root / "../app2/file", root / "link/file", outside / "file", root / "dangling"]
    steps = [step(path) for path in paths for step in (read, write)]
    away = ["terminal/create", {"command": "touch new", "cwd": str(root / "link")}]
    peer = desk.script([*steps, away, *command("pwd")])
    desk.entry["workspace_root"] = "app"
    desk.run(policy=BYPASS)
    assert all("outside the workspace root" in error for error in peer.errors[:9])
    assert os.listdir(outside) == ["file"] and (outside / "file").read_text() == "private"
    assert peer.answers[-1]["output"] == f"{root}\n"


def test_rules_hold_for_files_and_terminals(desk):
    (desk.work / "kept").write_text("old")
    rm = ["terminal/create", {"command": "rm", "args": ["kept"]}]
    peer = desk.script([write("kept"), read("kept"), rm, *command("echo", args=["a; rm kept"])])
    desk.run(policy=Policy("bypassPermissions", deny=["read(kept)", "bash(rm *)"]))
    assert all("denies it" in error for error in peer.errors[:3])
    assert (desk.work / "kept").read_text() == "old"


def test_terminals_run_beside_other_requests_and_end_with_the_turn(desk):
    (desk.work / "file").write_text("text")
    lasting = ["terminal/create", {"command": "echo $$ >> ../peer/pids.jsonl; exec sleep 300"}]
    peer = desk.script(
        [
            *command("printf ééé; exit 3", outputByteLimit=3),
            *[lasting, read("file"), ["terminal/output"], ["terminal/kill"]],
            *[["terminal/wait_for_exit"], ["terminal/release"], ["terminal/output"], lasting],
        ]
    )
    assert desk.run(policy=BYPASS).result.status == "completed"
    status = {"exitCode": 3, "signal": None}
    assert peer.answers[1:3] == [status, {"output": "é", "truncated": True, "exitStatus": status}]
    assert peer.answers[4:6] == [{"content": "text"}, {"output": "", "truncated": False}]
    assert peer.answers[7] == {"exitCode": None, "signal": "SIGTERM"}
    assert "no terminal" in peer.errors[9] and not peer.living


def test_b5_keys_reach_neither_terminals_nor_the_log(desk):
    handed = [{"name": "T", "value": "its-own-secret"}, {"name": "PLAIN", "value": "a b"}]
    peer = desk.script([*command("env; cat note", env=handed), ["say", "It is its-own-secret."]])
    (desk.work / "note").write_text("its-own-secret")
    keys = {"OPENAI_API_KEY": "sk-provider-secret", "MINE": "its-own-secret"}
    desk.settings["env"] = {"PATH": os.environ["PATH"], **keys}
    desk.entry["env"] = {"PEER_TOKEN": "${MINE}"}
    played = desk.run(policy=BYPASS)
    (env,) = peer.noted("env")
    assert env["PEER_TOKEN"] == "its-own-secret" and not keys.keys() & env.keys()
    output = peer.answers[2]["output"]
    assert "PLAIN=a b" in output and "secret" not in output and "\nT=" not in output
    log = asyncio.run(desk.store.read(played.result.session_id))
    assert "-secret" not in repr(log.entries) + repr(played.events)


def test_a4_a_permission_is_for_one_exact_request_and_never_always(desk):
    drop, other = permission(rawInput={"table": "a"}), permission(rawInput={"table": "b"})
    peer = desk.script([drop], [other], [drop, drop], [DONE])
    assert desk.run().result.status == "paused"
    assert chosen(peer.answers[0]) == "cancelled" and not peer.living
    assert desk.decide().result.approvals[0].arguments["input"] == {"table": "b"}
    assert desk.decide(False).result.status == "paused"
    assert list(map(chosen, peer.answers)) == ["cancelled", "cancelled", "allow_once", "cancelled"]


def test_a4_always_stays_on_our_side_and_with_one_kind_of_call(desk):
    asked = []

    async def approver(approval):
        asked.append(approval.rules)
        return Decision(len(asked) == 1, always=True)

    steps = [permission(), permission("More"), permission(kind="delete")]
    peer = desk.script([*steps, permission(options=OPTIONS[::2])])
    desk.run(approver=approver)
    assert asked == [("permit_peer_execute",), ("permit_peer_delete",)]
    assert list(map(chosen, peer.answers)) == [*["allow_once"] * 2, "reject_once", "cancelled"]


@pytest.mark.parametrize("loads", [True, False])
def test_a_command_approved_after_a_pause_runs_once(desk, loads):
    first, second = (
        command("echo 1 >> log"),
        command("sh -c 'echo 2 | tee -a log'; echo out; exit 4"),
    )
    peer = desk.script([*first, *second], [first[0], *second, DONE], takes={"loadSession": loads})
    assert desk.run(policy=Policy(allow=["bash(echo 1)", "write(log)"])).result.status == "paused"
    assert desk.decide().result.text == "Done."
    assert (desk.work / "log").read_text() == "1\n2\n"
    assert "already run" in peer.errors[-4]
    assert peer.answers[-2]["exitCode"] == 4 and "out" in peer.answers[-1]["output"]
    told = peer.noted("prompts")[1]
    assert "interrupted" in told and "User: Go." in told and "Exit code 4" in told
    assert len(peer.heard("session/load")) == loads


def test_a_denial_and_a_secret_read_are_handed_over_after_a_pause(desk):
    (desk.work / ".env").write_text("A=1\r\n")
    peer = desk.script(
        [read(".env"), write("file")], [read(".env"), write("file")], [write("file")]
    )
    desk.run()
    desk.decide()
    assert desk.decide(False, reason="Not there.").result.status == "completed"
    assert peer.answers[1] == {"content": "A=1\r\n"} and "Not there." in peer.errors[-1]
    assert not (desk.work / "file").exists()


def test_d7_a_delegate_starts_only_if_allowed_and_its_requests_name_the_chain(desk):
    peer = desk.script([write("file"), DONE])
    desk.with_lead([call("subagent", agent="peer", task="Write it."), "Over."])
    (start,) = desk.run(agent="lead").result.approvals
    assert (start.tool, start.arguments["task"]) == ("start_peer", "Write it.")
    assert not peer.noted("pids")
    (change,) = desk.decide().result.approvals
    assert change.agents == ("lead", "peer") and "+new" in change.diff
    played = desk.decide()
    assert (played.result.text, played.tool_results[-1].text) == ("Over.", "Done.")
    assert (desk.work / "file").read_text() == "new\n"
    assert peer.noted("prompts")[0] == "Write it."


@pytest.mark.parametrize(
    ("delegates", "policy", "words"),
    [
        ('"*"', BYPASS, "not one of your delegates"),
        ("peer", Policy("plan"), "plan mode"),
        ("peer", Policy("propose"), "propose mode"),
        ("peer", Policy("bypassPermissions", deny=["start_*"]), "denies it"),
    ],
)
def test_a_model_cannot_start_it(desk, delegates, policy, words):
    peer = desk.script([DONE])
    desk.with_lead([call("subagent", agent="peer", task="Go."), "Over."], delegates)
    assert words in desk.run(agent="lead", policy=policy).tool_results[-1].text
    assert not peer.noted("pids")


@pytest.mark.parametrize("options", [{"policy": Policy("plan")}, {"plan": True}])
def test_it_is_no_entry_where_nothing_may_change(desk, options):
    desk.script([DONE])
    with pytest.raises(InputError, match="outside the gate"):
        desk.run(**options)


def test_a_program_gets_a_typed_answer_from_it(desk):
    @tool(tier="read_only")
    async def count(context: ToolContext) -> int:
        return sum(await context.run("peer", "Count.", list[int]))

    peer = desk.script([["say", "Many."]], [["say", "[1, 2]"]])
    desk.settings |= {"tools": [count], "policy": Policy(allow=["start_peer"])}
    assert desk.run(agent=Program(count, ["peer"])).result.text == "3"
    assert "JSON Schema" in peer.noted("prompts")[0] and len(peer.heard("session/load")) == 1


def test_b5_a_request_that_holds_a_key_is_refused_and_logged_without_it(desk):
    key = "lent-1234567890"
    desk.entry["env"] = {"PEER_KEY": key}
    peer = desk.script([write(desk.work / "a", key), command(f"echo {key} > b")[0], DONE])
    result = desk.run(policy=Policy("bypassPermissions")).result
    assert ["holds a key" in error for error in peer.errors] == [True, True]
    assert not list(desk.work.iterdir())
    log = str(asyncio.run(desk.store.read(result.session_id)).entries)
    assert "echo [redacted key]" in log and key not in log


@pytest.mark.parametrize("written", ["${PLACE}", "${env:PLACE}", "${OTHER:-here}"])
def test_its_variables_are_written_as_an_mcp_servers_are(written):
    agent = ExternalAgent(command="agent", env={"AT": written})
    assert agent.environment({"PLACE": "here"})[0] == {"AT": "here"}


def test_b5_a_key_among_its_arguments_reaches_the_agent_but_not_the_log(desk):
    keys = ["hunter2-hunter2", "sk-" + "a1" * 12, "f0" * 16]
    peer = desk.script(
        [["python", "note('argv', sys.argv)"], write(desk.work / "a", keys[0]), DONE]
    )
    peer.entry["args"] += ["--api-key", keys[0], f"--login={keys[1]}", keys[2], "--fast"]
    played = desk.run(policy=BYPASS)
    assert played.result.status == "completed" and keys[0] in peer.noted("argv")[0]
    log = repr(asyncio.run(desk.store.read(played.result.session_id)).entries)
    assert "--fast" in log and not [key for key in keys if key in log]
