"""What is not put to a human, and what an answer goes on to cover."""

import pytest

from ergo_runtime import Decision, InputError, Policy, Preview, tool
from ergo_runtime.testing import call

from .desk import desk_fixture  # noqa: F401

YES, ALWAYS = Decision(True), Decision(True, always=True)


def test_a2_an_allowed_call_is_not_run_again_while_its_neighbours_wait(desk, workspace):
    calls = [call("send", to="a"), *(call("write", path=name, content=name) for name in "bc")]
    first, second = desk.start([calls], policy=Policy(allow=["send"])).result.approvals
    assert first.id != second.id
    desk.last.approvals.reverse()
    assert desk.resume([], YES).result.approvals == [first]
    desk.resume(["done"], Decision(False))
    assert ([path.name for path in workspace.iterdir()], desk.sent) == (["c"], ["a"])


def test_a4_always_covers_that_tool_in_the_whole_tree_for_this_run_only(desk):
    desk.start([[call("send", to="a"), call("send", to="b")]])
    write = call("write", path="a", content="")
    script = [call("subagent", agent="worker", task="x"), [call("send", to="c"), write]]
    assert [request.tool for request in desk.resume(script, ALWAYS).result.approvals] == ["write"]
    desk.resume([call("send", to="d"), "ok", "done"], YES)
    assert desk.start([call("send", to="e")], session=desk.last.session_id).result.approvals
    assert desk.sent == list("abcd")


def test_a3_a_standing_rule_does_not_cover_an_unknown_outcome(desk):
    desk.start([call("send", to="a")])
    desk.resume(["done"], ALWAYS)
    desk.forget_end(3)
    [request] = desk.resume([]).result.approvals
    assert ("before a crash" in request.reason, request.rules, desk.sent) == (True, (), ["a"])


def test_a_write_that_would_change_nothing_raises_no_request(desk, workspace):
    (workspace / "a").write_text("same")
    played = desk.start([call("write", path="a", content="same"), "done"])
    assert played.result.text == "done" and not played.tool_results[0].is_error


def test_a_preview_that_fails_for_now_does_not_cost_an_earlier_request(desk):
    def preview() -> Preview:
        return Preview(f"Recall {desk.sent[0]}")

    @tool(tier="external", preview=preview)
    def recall() -> None: ...

    desk.give(recall)
    assert desk.start([[call("send", to="a"), call("recall")]]).result.status == "paused"
    assert desk.resume([], YES).result.approvals[0].diff == "Recall a"


def test_a5_a_request_that_a_crash_left_open_still_holds_back_a_new_prompt(desk):
    [request] = desk.start([call("send", to="a")]).result.approvals
    desk.forget_end()
    with pytest.raises(InputError, match=request.id):
        desk.start(["ok"], session=request.session_id)
    assert desk.resume(["done"], YES).result.text == "done" and desk.sent == ["a"]
