import asyncio
import base64
import os

import pytest

from ergo_runtime import (
    Budget,
    Decision,
    Extension,
    Options,
    Policy,
    events,
)
from ergo_runtime.integrations.mcp.config import OAuthConfig, ServerConfig
from ergo_runtime.testing import call

from .acp_desk import DONE, read, write
from .acp_desk import desk_fixture as desk_fixture
from .acp_kit import CHILD, chosen, command, permission
from .test_file_tools import PNG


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
        "filtered": ServerConfig(command="/bin/cat", tool_filter={"delete": False}),
        "web": ServerConfig(url=url, bearer_token="token-of-web"),
        "signed": ServerConfig(url=url, oauth=OAuthConfig()),
    }
    desk.entry["mcp_servers"] = list(desk.settings["mcp_servers"])
    desk.settings["mcp_servers"]["unnamed"] = ServerConfig(command="/bin/cat")
    played = desk.run(policy=Policy(deny=["mcp__ruled__delete"]))
    local = {"name": "local", "command": "/bin/cat", "args": ["-"]}
    header = {"name": "Authorization", "value": "Bearer token-of-web"}
    assert peer.heard("session/new")[0]["mcpServers"] == [
        {**local, "env": [{"name": "A", "value": "1"}]},
        *[{"type": "http", "name": "web", "url": url, "headers": [header]}] * http,
    ]
    assert len(played.of(events.Notice)) == 4 - http


def test_it_gets_no_mcp_server_unless_its_entry_names_one(desk):
    peer = desk.script([DONE])
    desk.settings["mcp_servers"] = {"mail": ServerConfig(command="/bin/cat", env={"TOKEN": "t"})}
    desk.run()
    assert peer.heard("session/new")[0]["mcpServers"] == []


def test_it_goes_on_after_the_time_budget(desk):
    peer = desk.script([["say", "Working."], ["wait"]], [DONE])
    stopped = desk.run(budget=Budget(seconds=1.5)).result
    assert stopped.error_code == "budget" and not peer.living
    played = desk.follow(
        lambda runtime: runtime.resume(stopped.session_id, budget=Budget(seconds=99))
    )
    assert played.result.text == "Done." and "Agent: Working." in peer.noted("prompts")[1]


def test_an_extension_filters_all_that_it_gets(desk):
    class Mask(Extension):
        name = "mask"

        async def after_call(self, scope, call, result):
            return result.text.replace("4111", "####")

    (desk.work / "card").write_text("card 4111\n")
    peer = desk.script([read("card"), *command("cat card")])
    desk.settings["extensions"] = [Mask()]
    desk.run()
    assert peer.answers[0]["content"] == peer.answers[3]["output"] == "card ####\n"


def test_an_agent_that_cannot_load_sessions_is_told_the_past_and_so_is_the_user(desk):
    peer = desk.script([DONE], takes={})
    assert not desk.run("First.").of(events.Notice)
    (notice,) = desk.again("/etc/hosts is what?").of(events.Notice)
    assert "can't load sessions" in notice.text
    assert "lacks the earlier conversation" in desk.again("/web it").of(events.Notice)[-1].text
    _, second, third = peer.noted("prompts")
    assert "User: First." in second and "Agent: Done." in second and third == "/web it"


def test_a_cancelled_prompt_is_not_given_again_as_an_order(desk):
    own = ["update", "tool_call", {"toolCallId": "1", "title": "Look"}]
    peer = desk.script([own, ["python", "receive()"]], [DONE])
    assert desk.run("Drop it.", cancel_at=events.Reported).result.status == "cancelled"
    desk.again("Hello.")
    record, new = (block["text"] for block in peer.heard("session/prompt")[1]["prompt"])
    assert "User: Drop it." in record and new == "Hello."


@pytest.mark.parametrize("taken", [True, False])
def test_attachments_reach_it_or_fail_only_their_own_prompt(desk, taken):
    kinds = dict.fromkeys(("image", "audio", "embeddedContext"), taken)
    peer = desk.script([DONE], takes={"loadSession": True, "promptCapabilities": kinds})
    files = {"a.png": PNG, "b.wav": b"RIFF\0\0\0\0WAVEfmt ", "c d.pdf": b"%PDF-1.4\n%%EOF\n"}
    for name, data in {**files, "e.txt": b"Plain words."}.items():
        (desk.work / name).write_bytes(data)
    result = desk.run("Look.", attachments=sorted(desk.work.iterdir())).result
    if taken:
        blocks = peer.heard("session/prompt")[0]["prompt"]
        sent = [b.get("data") or b["resource"]["blob"] for b in blocks if b["type"] != "text"]
        assert list(map(base64.b64decode, sent)) == list(files.values())
        assert "Plain words." in peer.noted("prompts")[0]
    else:
        assert "takes no image/png" in result.error
    assert desk.again("Next.").result.text == "Done."
