import pytest

from ergo_runtime import Decision, InputError, Policy
from ergo_runtime.testing import call

from .desk import desk_fixture  # noqa: F401
from .kit import BYPASS

YES, NO = Decision(True), Decision(False, "Smaller, please.")
PLAN = call("propose_plan", plan="Do it.", steps=["Write", "Send"])
CHANGES = [
    call("write", path="a", content="x"),
    call("bash", command="touch b"),
    call("send", to="c"),
]


@pytest.mark.parametrize("policy", [BYPASS, Policy(allow=["write", "bash", "send"])])
def test_d1_nothing_changes_at_any_depth_until_the_plan_is_accepted(desk, workspace, policy):
    down = [call("subagent", agent="lead", task="x"), call("subagent", agent="worker", task="y")]
    script = [*down, [PLAN, *CHANGES], "a", "b", [*CHANGES, PLAN, *CHANGES]]
    [request] = desk.start(script, plan=True, policy=policy).result.approvals
    assert (request.tool, request.agents, request.rules) == ("propose_plan", ("agent",), ())
    assert "Smaller, please." in desk.resume([PLAN], NO).tool_results[0].text
    assert (list(workspace.iterdir()), desk.sent) == ([], [])

    played = desk.resume([*down, CHANGES, "a", "b", "done"], YES)
    assert [item["text"] for item in played.tool_results[0].details["todos"]] == ["Write", "Send"]
    assert (sorted(path.name for path in workspace.iterdir()), desk.sent) == (["a", "b"], ["c"])


def test_acceptance_never_widens_the_policy(desk, workspace):
    desk.start([PLAN], plan=True, policy=Policy(deny=["send"]))
    with pytest.raises(InputError, match="No rule"):
        desk.resume([], Decision(True, always=True))
    played = desk.resume([CHANGES[::-1]], YES)
    assert played.result.approvals[0].tool == "bash" and "Denied" in played.tool_results[1].text
    assert (list(workspace.iterdir()), desk.sent) == ([], [])


def test_turning_down_a_second_plan_stops_the_changes_again(desk):
    desk.start([PLAN], plan=True, policy=BYPASS)
    desk.resume([call("send", to="a"), PLAN], YES)
    desk.resume([call("send", to="b"), PLAN], NO)
    desk.resume([call("send", to="c"), "done"], YES)
    assert desk.sent == ["a", "c"]


def test_an_invalid_proposal_does_not_end_the_planning(desk):
    script = [call("propose_plan", plan="", steps=[]), call("send", to="a"), "done"]
    assert desk.start(script, plan=True, policy=BYPASS).result.text == "done" and not desk.sent


def test_a_plan_needs_a_mode_in_which_it_can_be_carried_out(desk):
    with pytest.raises(InputError, match="no plan could be carried out"):
        desk.start([], plan=True, policy=Policy("plan"))
