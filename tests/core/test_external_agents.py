import asyncio
import os

import pytest

from ergo_runtime import (
    Budget,
    Decision,
    ExternalAgent,
    InputError,
    MemoryStore,
    Options,
    Policy,
    Program,
    Runtime,
    ToolContext,
    events,
    tool,
)
from ergo_runtime.integrations.mcp.config import OAuthConfig, ServerConfig
from ergo_runtime.testing import ScriptedModel, call

from .acp_kit import CHILD, OPTIONS, Peer, chosen, command, permission
from .kit import BYPASS, Played, write_agent

pytest.importorskip("acp")

DONE = ["say", "Done."]


class Desk:
    """A workspace and a store, with `peer` as the external agent of each run."""

    def __init__(self, folder):
        self.folder, self.work, self.store = folder, folder / "work", MemoryStore()
        self.work.mkdir()
        self.settings, self.entry, self.roots = {}, {}, []

    def script(self, *prompts, **script):
        self.peer = Peer(self.folder / "peer", *prompts, **script)
        return self.peer

    def runtime(self):
        agents = {"peer": ExternalAgent(**self.peer.entry, **self.entry)}
        return Runtime(
            *self.roots, external_agents=agents, cwd=self.work, store=self.store, **self.settings
        )

    def follow(self, begin, cancel_at=None):
        async def main():
            async with self.runtime() as runtime:
                run, seen = begin(runtime), []
                async for event in run:
                    seen.append(event)
                    if cancel_at and isinstance(event, cancel_at):
                        run.cancel()
                return seen

        self.last = Played(asyncio.run(main()), None)
        return self.last

    def run(self, prompt="Go.", agent="peer", cancel_at=None, **options):
        return self.follow(lambda runtime: runtime.start(agent, prompt, **options), cancel_at)

    def again(self, prompt):
        return self.run(prompt, session=self.last.result.session_id)

    def decide(self, approved=True, **more):
        (approval,) = self.last.result.approvals
        decisions = {approval.id: Decision(approved, **more)}
        return self.follow(lambda runtime: runtime.resume(approval.session_id, decisions))

    def with_lead(self, script, delegates="peer"):
        self.roots = [self.folder / "root"]
        write_agent(self.roots[0], "lead", role="main", tools="subagent", delegates=delegates)
        self.settings["model"] = ScriptedModel(script)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path.resolve())


def write(path, content="new\n"):
    return ["fs/write_text_file", {"path": str(path), "content": content}]


def read(path, **more):
    return ["fs/read_text_file", {"path": str(path), **more}]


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
    peer = desk.script([*command("env", env=handed), ["say", "It is its-own-secret."]])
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


def test_its_session_is_resumed_unless_the_root_has_changed(desk):
    peer = desk.script([DONE])
    desk.run("First.")
    assert desk.again("/web it").result.text == "Done."
    assert [each["sessionId"] for each in peer.heard("session/load")] == ["s1"]
    (desk.work / "app").mkdir()
    desk.entry["workspace_root"] = "app"
    (notice,) = desk.again("Third.").of(events.Notice)
    assert "workspace root has changed" in notice.text and len(peer.heard("session/load")) == 1
    first, second, third = peer.noted("prompts")
    assert (first, second) == ("First.", "/web it")
    assert "User: First." in third and third.endswith("Third.")


def test_an_approval_is_not_used_in_another_root(desk):
    desk.script([write("file")])
    desk.run()
    desk.entry["workspace_root"] = ".."
    assert "workspace root has changed" in desk.decide().result.error
    assert not os.listdir(desk.work)


@pytest.mark.parametrize("locked", ["session/new", "session/prompt"])
def test_it_signs_in_when_asked_and_tries_again(desk, locked):
    peer = desk.script([DONE], auth=["browser"], locked=locked)
    assert desk.run().result.text == "Done."
    assert peer.heard("authenticate") == [{"methodId": "browser"}]
    assert peer.noted("prompts") == ["Go."]


def test_a_choice_of_sign_ins_is_a_question_and_is_tried_once(desk):
    peer = desk.script([DONE], auth=["browser", "key"], locked="session/new", never_signed=True)
    assert desk.run().result.approvals[0].question.schema["enum"] == ["browser", "key"]
    assert "Authentication required" in desk.decide(answer="key").result.error
    assert peer.heard("authenticate") == [{"methodId": "key"}]


@pytest.mark.parametrize(
    ("steps", "moment"),
    [
        ([["say", "Working."], ["wait"]], events.TextDelta),
        ([permission()], events.ApprovalRequested),
        (command("echo $$ >> ../peer/pids.jsonl; echo up; sleep 300"), events.ToolProgress),
    ],
)
def test_m9_a_cancel_reaches_it_and_the_session_goes_on(desk, steps, moment):
    async def approver(approval):
        return Decision(True) if approval.tool == "bash" else await asyncio.Event().wait()

    peer = desk.script([CHILD, *steps], [DONE])
    result = desk.run(cancel_at=moment, approver=approver).result
    assert result.status == "cancelled" and peer.heard("session/cancel") and not peer.living
    if moment is events.TextDelta:
        assert result.text == "Working. Winding down."
    if moment is events.ApprovalRequested:
        assert chosen(peer.answers[0]) == "cancelled"
    assert desk.again("More.").result.text == "Done."


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("print('Out of luck', file=sys.stderr, flush=True); os._exit(7)", "7 before it had"),
        ("time.sleep(300)", "sent nothing for 1 seconds"),
        ("print('Welcome!', flush=True); time.sleep(300)", "not ACP: 'Welcome!'"),
        ("print('[1]', flush=True); time.sleep(300)", "not ACP"),
        ("while True: os.write(1, b'x' * 2**20)", "over 64 MiB"),
        ("while True: os.write(1, b'\\n' * 2**16)", "500,000 lines"),
        ("while True: say('x' * 2**16)", "characters of text"),
        ("while True: post('fs/read_text_file', {'path': 'x'})", "requests"),
        ("post(*script['late']); time.sleep(0.2); os._exit(1)", "exited with 1"),
    ],
)
def test_m4_m5_m6_a_bad_agent_costs_one_error_and_the_run_goes_on(desk, code, words):
    async def approver(approval):
        await asyncio.Event().wait()

    peer = desk.script([CHILD, ["python", code]], late=permission())
    desk.with_lead([call("subagent", agent="peer", task="Go."), "Over."])
    desk.settings["options"] = Options(idle_timeout=1 if "seconds" in words else 30)
    played = desk.run(agent="lead", policy=Policy(allow=["start_peer"]), approver=approver)
    assert played.result.text == "Over." and words in played.tool_results[-1].text
    assert not peer.living


def test_m4_a_missing_program_and_a_newer_protocol_are_named(desk):
    peer = desk.script([DONE], version=2)
    assert "speaks ACP version 2" in desk.run().result.error
    peer.entry["command"] = "no-such-agent"
    assert "'no-such-agent' is not on the PATH" in desk.run().result.error


def test_what_it_reports_of_its_cost_is_held_to_the_budget(desk):
    def used(dollars, tokens):
        cost, total = {"amount": dollars, "currency": "USD"}, {"totalTokens": tokens}
        return [
            "update",
            "usage_update",
            {"used": 1, "size": 9, "cost": cost, "cumulativeUsage": total},
        ]

    peer = desk.script([used(1, 100), DONE], [used(4, 150), ["wait"]], [used(4.5, 160), DONE])
    desk.settings["budget"] = Budget(cost=2)
    assert desk.run().result.cost == 1
    result = desk.again("More.").result
    assert (result.status, result.cost, result.usage.total) == ("stopped", 3, 50)
    assert peer.heard("session/cancel")
    played = desk.follow(lambda runtime: runtime.resume(result.session_id, budget=Budget(cost=9)))
    assert (played.result.text, played.result.cost) == ("Done.", 3.5)


@pytest.mark.parametrize("http", [True, False])
def test_mcp_servers_are_passed_through_if_that_is_safe(desk, http):
    peer = desk.script([DONE], takes={"mcpCapabilities": {"http": http}})
    url = "http://127.0.0.1:9/mcp"  # only handed over
    desk.settings["mcp_servers"] = {
        "local": ServerConfig(command="/bin/cat", args=["-"], env={"A": "1"}),
        "ruled": ServerConfig(command="/bin/cat"),
        "web": ServerConfig(url=url, bearer_token="token-of-web"),
        "signed": ServerConfig(url=url, oauth=OAuthConfig()),
    }
    played = desk.run(policy=Policy(deny=["mcp__ruled__delete"]))
    local = {"name": "local", "command": "/bin/cat", "args": ["-"]}
    header = {"name": "Authorization", "value": "Bearer token-of-web"}
    assert peer.heard("session/new")[0]["mcpServers"] == [
        {**local, "env": [{"name": "A", "value": "1"}]},
        *[{"type": "http", "name": "web", "url": url, "headers": [header]}] * http,
    ]
    assert len(played.of(events.Notice)) == 3 - http
