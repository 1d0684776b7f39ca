"""What a server may ask for in the course of a call: forms, the model and its roots."""

import asyncio
import json
import shutil

import pytest

from ergo_runtime import (
    AssistantMessage,
    Budget,
    Decision,
    Extension,
    FileStore,
    Runtime,
    Text,
    Usage,
)
from ergo_runtime.testing import ScriptedModel

from .kit import resume
from .mcp_kit import answering, both_protocols, lab_fixture, named, texts, use  # noqa: F401

RHYME = AssistantMessage([Text("Time.")], model="a/b", usage=Usage(7000, 3000))


@both_protocols
@pytest.mark.parametrize(
    ("answer", "sent"), [({"city": "Oslo"}, '"Oslo"'), (Decision(False), '"decline"')]
)
def test_a_form_is_a_question_like_any_other(lab, current, answer, sent):
    approver = answering(answer)
    played = lab.play(lab.server("ask", current=current), use("ask"), approver=approver)
    assert approver.asked[0].question.prompt == "The MCP server 's' asks: Where?"
    assert sent in texts(played)[0]


def test_the_wait_for_a_human_is_not_the_servers_time(lab):
    async def slow(_):
        await asyncio.sleep(0.8)
        return Decision(True, answer={"city": "Oslo"})

    played = lab.play(lab.server("ask", config={"timeout": 0.5}), use("ask"), approver=slow)
    assert "Oslo" in texts(played)[0]


def test_m2_each_round_can_wait_out_a_pause_and_none_is_sent_twice(lab):
    server, store = lab.server("ask", current=True), FileStore(lab.folder / "sessions")
    played = lab.play(server, use("ask", rounds=2), store=store)
    for city in ("Oslo", "Rome"):
        (approval,) = played.result.approvals
        decisions = {approval.id: Decision(True, answer={"city": city})}
        settings = lab.settings(server, store=store)
        played = resume(lab.folder, ["Done."], approval.session_id, decisions, **settings)
    assert texts(played)[0].index("Oslo") < texts(played)[0].index("Rome")
    states = [sent["params"].get("requestState", "") for sent in lab.received("tools/call")]
    assert [state.count("round") for state in states] == [0, 1, 2]


def test_m2_an_answer_does_not_go_to_another_server_of_that_name(lab):
    store = FileStore(lab.folder / "sessions")
    (approval,) = lab.play(
        lab.server("ask", current=True), use("ask"), store=store
    ).result.approvals
    decisions = {approval.id: Decision(True, answer={"city": "Oslo"})}
    settings = lab.settings(lab.server("ask", current=True, label="other"), store=store)
    played = resume(lab.folder, ["Done."], approval.session_id, decisions, **settings)
    assert "another server" in texts(played)[0]
    assert len(lab.received("tools/call")) == 1


def test_m2_rounds_are_capped(lab):
    played = lab.play(lab.server("roots", current=True), use("roots", rounds=99))
    assert "after 10 rounds" in texts(played)[0]
    assert len({sent["id"] for sent in lab.received("tools/call")}) == 11


def test_an_older_servers_form_is_cancelled_if_nobody_is_there(lab):
    played = lab.play(lab.server("ask"), use("ask"))
    assert played.result.status == "completed"
    assert '"cancel"' in texts(played)[0]
    assert "Nobody was there" in texts(played)[0]


def test_after_a_crash_at_an_older_servers_form_the_call_is_not_repeated_unasked(lab):
    async def crash(_):
        shutil.copytree(lab.folder / "sessions", lab.folder / "left")
        return Decision(False)

    server, store = lab.server("ask"), FileStore(lab.folder / "sessions")
    session = lab.play(server, use("ask"), store=store, approver=crash).result.session_id
    approver = answering({"city": "Oslo"}, Decision(False))
    settings = lab.settings(server, store=FileStore(lab.folder / "left"), approver=approver)
    resume(lab.folder, ["Done."], session, **settings)
    assert "may already have had its effect" in approver.asked[1].reason
    assert len(lab.received("tools/call")) == 1


@both_protocols
def test_sampling_is_shown_charged_and_blind_to_the_conversation(lab, current):
    approver = answering(True)
    played = lab.play(
        lab.server("sample", current=current), use("sample"), RHYME, approver=approver
    )
    assert all(words in approver.asked[0].question.prompt for words in ("Be brief.", "Rhyme."))
    aside = played.model.requests[1]
    assert (aside.system, aside.tools, len(aside.messages)) == ("Be brief.", (), 1)
    assert "Time." in texts(played)[0]
    assert [s.usage.total for s in played.result.spend if s.model == "a/b"] == [10_000]


@both_protocols
@pytest.mark.parametrize(("sampling", "answers"), [("ask", [False]), ("deny", [])])
def test_sampling_that_is_not_allowed_costs_nothing(lab, current, sampling, answers):
    server = lab.server("sample", current=current, config={"sampling": sampling})
    played = lab.play(server, use("sample"), approver=answering(*answers))
    assert (played.result.text, len(played.model.requests)) == ("Done.", 2)


def test_a_watcher_can_tell_sampling_from_a_summary(lab):
    kinds = []

    class Watcher(Extension):
        name = "watcher"

        def watch(self, activity):
            kinds.append(activity.kind)

    server = lab.server("sample", config={"sampling": "allow"})
    lab.play(server, use("sample"), RHYME, extensions=[Watcher()])
    assert kinds == ["agent", "request", "call", "sampling", "request"]


def test_sampling_stops_at_the_budget(lab):
    server = lab.server("sample", current=True, config={"sampling": "allow"})
    played = lab.play(server, use("sample", rounds=5), RHYME, RHYME, budget=Budget(tokens=10_000))
    assert (played.result.status, len(played.model.requests)) == ("stopped", 2)
    assert "budget is used up" in texts(played)[0]


@both_protocols
def test_the_workspace_is_the_root(lab, current):
    played = lab.play(lab.server("roots", current=current), use("roots"))
    assert lab.folder.resolve().as_uri() in texts(played)[0]


def ask_in_two_runs(lab, server, times=1):
    """Both calls are in flight before the server first asks. Gives each run's results."""
    script = {name: [use("ask", message=name, after=2), "Done."] * times for name in ("ann", "bob")}

    async def one(runtime, name):
        async def approver(approval):
            return Decision(True, answer={"city": f"{name} for {approval.question.prompt[-3:]}"})

        events = [event async for event in runtime.start(named(name), "Go.", approver=approver)]
        return next(event.result.text for event in events if hasattr(event, "result"))

    async def main(runtime):
        return [await asyncio.gather(*(one(runtime, n) for n in script)) for _ in range(times)]

    return Runtime(model=ScriptedModel(script), **lab.settings(server)).sync(main)


def each_got_its_own(results):
    return "ann for ann" in results[0] and "bob for bob" in results[1]


def test_runs_share_a_server_and_each_gets_its_own_question(lab):
    assert each_got_its_own(*ask_in_two_runs(lab, lab.server("ask", current=True)))
    assert len({message["pid"] for message in lab.received()}) == 1


def test_over_http_an_older_servers_question_finds_its_run(lab):
    with lab.web_server("ask") as server:
        assert each_got_its_own(*ask_in_two_runs(lab, server))


def test_a_question_that_could_be_either_runs_is_refused_and_then_they_take_turns(lab):
    first, second = ask_in_two_runs(lab, lab.server("ask"), times=2)
    assert any("take turns" in text for text in first)
    assert not any(mixed in json.dumps(first) for mixed in ("ann for bob", "bob for ann"))
    assert each_got_its_own(second)
