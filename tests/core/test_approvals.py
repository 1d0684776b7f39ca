import pytest

from ergo_runtime import Decision, FileStore, InputError, Policy, tool
from ergo_runtime.events import ApprovalRequested, Notice
from ergo_runtime.testing import call

from .kit import play, resume, write_agent

YES, NO = Decision(True), Decision(False, "Too risky.")


@pytest.fixture
def host(root, tmp_path):
    """Each run gets a new runtime and store, so that only the log carries over."""

    class Host:
        def __init__(self):
            self.sent = []

            @tool(tier="external")
            def send(to: str) -> str:
                self.sent.append(to)
                return f"sent to {to}"

            self.tools = [send]

        def play(self, script, **settings):
            return play(
                root, script, tools=self.tools, store=FileStore(tmp_path / "log"), **settings
            )

        def resume(self, script, paused, decisions, **settings):
            answers = {paused.approvals[n].id: decision for n, decision in decisions.items()}
            store = FileStore(tmp_path / "log")
            return resume(
                root, script, paused.session_id, answers, tools=self.tools, store=store, **settings
            )

    write_agent(root, "agent", role="main", tools="subagent, send, write, read", delegates="lead")
    write_agent(root, "lead", role="sub", tools="subagent", delegates="worker")
    write_agent(root, "worker", tools="send")
    return Host()


def test_a6_a_grandchilds_call_pauses_the_run_and_later_runs_once(host, root):
    chain = [{"agent": "worker", "task": "one"}, {"agent": "worker", "task": "two"}]
    script = [
        call("subagent", agent="lead", task="x"),
        call("subagent", chain=chain),
        "first",
        call("send", to="a"),
    ]
    paused = host.play(script).result
    assert (paused.status, paused.exit_code, host.sent) == ("paused", 3, [])
    assert paused.approvals[0].agents == ("agent", "lead", "worker")

    write_agent(root, "worker", "Changed since.", tools="none")
    played = host.resume(["second", "lead's", "done"], paused, {0: YES})
    assert (played.result.text, host.sent) == ("done", ["a"])
    assert [request.agent for request in played.model.requests] == ["worker", "lead", "agent"]
    assert "Changed since" not in played.model.requests[0].system
    with pytest.raises(InputError, match="no open approval"):
        host.resume([], paused, {0: YES})


def test_each_answer_reaches_its_own_call_and_order_is_kept(host):
    paused = host.play([[call("send", to=name) for name in "abc"]]).result
    assert [approval.arguments["to"] for approval in paused.approvals] == list("abc")
    assert host.resume([], paused, {2: YES}).result.status == "paused" and host.sent == []
    played = host.resume(["ok"], paused, {1: NO, 0: YES})
    assert host.sent == ["a", "c"] and "Too risky." in played.tool_results[1].text


def test_j4_an_approved_call_runs_in_the_recorded_folder(host, workspace, tmp_path, monkeypatch):
    paused = host.play([call("write", path="a", content="x")]).result
    monkeypatch.chdir(tmp_path)
    workspace.rmdir()
    with pytest.raises(InputError, match="working folder is not there"):
        host.resume(["ok"], paused, {0: YES})
    workspace.mkdir()
    host.resume(["ok"], paused, {0: YES})
    assert (workspace / "a").exists() and not (tmp_path / "a").exists()


def test_a_new_prompt_is_refused_while_a_call_waits(host):
    paused = host.play([call("send", to="a")]).result
    with pytest.raises(InputError, match=paused.approvals[0].id):
        host.play(["ok"], session=paused.session_id)


def test_todays_deny_rule_beats_an_approval(host):
    paused = host.play([call("send", to="a")]).result
    played = host.resume(["ok"], paused, {0: YES}, policy=Policy(deny=["send"]))
    assert host.sent == [] and "denies it" in played.tool_results[0].text


def test_resuming_never_widens_the_recorded_policy(host):
    paused = host.play([call("send", to="a")]).result
    played = host.resume(
        [call("send", to="b")], paused, {0: YES}, policy=Policy("bypassPermissions")
    )
    assert (played.result.status, host.sent) == ("paused", ["a"])


def test_an_approver_is_asked_for_each_call_and_may_leave_one_open(host):
    answers = iter([YES, NO, None])

    async def approver(approval):
        return next(answers)

    played = host.play([[call("send", to="a")] * 3], approver=approver)
    assert (played.result.status, host.sent) == ("paused", ["a"])
    assert len(played.of(ApprovalRequested)) == 3 and len(played.result.approvals) == 1


def test_an_approver_that_raises_leaves_the_request_open(host):
    async def approver(approval):
        raise RuntimeError("The inbox is down.")

    played = host.play([call("send", to="a")], approver=approver)
    assert (played.result.status, host.sent) == ("paused", [])
    assert "inbox is down" in played.of(Notice)[0].text


@pytest.mark.parametrize("name", ["a.txt", "AGENTS.md"])
def test_f7_an_approved_write_is_refused_if_the_file_changed(host, workspace, name):
    (workspace / name).write_text("old\n")
    paused = host.play([call("write", path=name, content="new\n")]).result
    assert "-old\n+new" in paused.approvals[0].diff
    (workspace / name).write_text("the user's\n")
    assert host.resume(["ok"], paused, {0: YES}).tool_results[0].is_error
    assert (workspace / name).read_text() == "the user's\n"


def test_an_approved_write_is_refused_if_its_path_now_leads_elsewhere(host, workspace):
    paused = host.play([call("write", path="a.txt", content="x")]).result
    (workspace / "a.txt").symlink_to("other.txt")
    assert host.resume(["ok"], paused, {0: YES}).tool_results[0].is_error
    assert not (workspace / "other.txt").exists()


def test_a_request_does_not_copy_a_secret_into_the_log(host, workspace, tmp_path):
    (workspace / ".env").write_text("PASSWORD=hunter2\n")
    assert host.play([call("write", path=".env", content="x")]).result.status == "paused"
    assert "hunter2" not in next((tmp_path / "log").iterdir()).read_text()


def test_a_read_in_between_does_not_renew_an_approval(host, workspace):
    (workspace / "a").write_text("old")
    calls = [
        call("write", path="b", content=""),
        call("read", path="a"),
        call("write", path="a", content="new"),
    ]
    paused = host.play([calls]).result
    (workspace / "a").write_text("the user's")
    assert host.resume(["ok"], paused, {0: YES, 1: YES}).tool_results[2].is_error
    assert (workspace / "a").read_text() == "the user's"


def test_two_approved_writes_to_one_file_both_land(host, workspace):
    paused = host.play([[call("write", path="a", content=text) for text in "12"]]).result
    host.resume(["ok"], paused, {0: YES, 1: YES})
    assert (workspace / "a").read_text() == "2"


def test_a_write_is_not_put_to_a_human_before_a_call_that_may_change_its_file(host):
    paused = host.play([[call("send", to="a"), call("write", path="a", content="")]]).result
    assert [approval.tool for approval in paused.approvals] == ["send"]
