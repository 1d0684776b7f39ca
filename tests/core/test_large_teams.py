"""A run whose wildcard reaches many agents records the instructions of those that it uses."""

import pytest

from ergo_runtime import Binding, Decision, FileStore
from ergo_runtime.testing import call

from .kit import play, resume, write_agent

WRITE = call("write", path="a.txt", content="a")


def hand(number):
    return call("subagent", agent=f"expert-{number}", task="Do it.")


def prompt(request):
    return request.system


@pytest.fixture
def crowd(root):
    write_agent(root, "agent", "Lead them.", role="main", tools="subagent, write", delegates="'*'")
    for number in range(40):
        write_agent(root, f"expert-{number}", f"Know area {number}.", role="meta", tools="write")
    return root


@pytest.fixture
def store(tmp_path):
    return FileStore(tmp_path / "sessions")


def approve(crowd, paused, script, **settings):
    decisions = {paused.result.approvals[0].id: Decision(True)}
    return resume(crowd, script, paused.result.session_id, decisions, **settings)


def test_the_log_has_only_the_instructions_that_were_used(crowd, store):
    played = play(crowd, {"agent": [hand(7), "Done."], "expert-7": [prompt]}, store=store)
    assert "Know area 7." in played.tool_results[0].text
    play(crowd, {"agent": ["Again."]}, session=played.result.session_id, store=store)
    (log,) = [path.read_text() for path in store.folder.glob("*.jsonl")]
    assert log.count("Lead them.") == 1 and "Know area 7." in log and "Know area 8." not in log


def test_a_delegate_goes_on_as_it_began(crowd, store):
    paused = play(crowd, {"agent": [hand(7)], "expert-7": [WRITE]}, store=store)
    (crowd / "agents/expert-7.md").unlink()
    played = approve(crowd, paused, {"agent": ["Done."], "expert-7": [prompt]}, store=store)
    assert "Know area 7." in played.tool_results[-1].text


def test_after_a_pause_an_unused_delegate_starts_only_if_its_file_still_says_the_same(crowd, store):
    paused = play(crowd, {"agent": [WRITE]}, store=store)
    write_agent(crowd, "expert-1", "Do something else.", role="meta", tools="write")
    (crowd / "agents/expert-2.md").unlink()
    write_agent(crowd, "expert-3", "Know area 3.", role="meta", tools="bash")
    script = {"agent": [hand(1), hand(2), hand(3), "Done."], "expert-3": [prompt]}
    played = approve(crowd, paused, script, store=store)
    _, changed, removed, same = played.tool_results
    assert changed.is_error and "have changed since the run began" in changed.text
    assert removed.is_error and "expert-2.md" in removed.text
    assert "Know area 3." in same.text
    assert [tool.name for tool in played.model.requests[-2].tools] == ["write"]


def test_the_hosts_own_instructions_are_recorded_at_once(crowd, store):
    def resolve(profile, deps):
        if profile.name == "expert-5":
            return Binding(instructions=f"{profile.instructions} Be brief.")
        return None

    paused = play(crowd, {"agent": [WRITE]}, store=store, resolve=resolve)
    script = {"agent": [hand(5), "Done."], "expert-5": [prompt]}
    assert (
        "Know area 5. Be brief."
        in approve(crowd, paused, script, store=store).tool_results[-1].text
    )
