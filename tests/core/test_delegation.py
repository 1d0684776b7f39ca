import asyncio

import pytest

from ergo_runtime import InputError, MemoryStore, Options, Policy, Runtime, tool
from ergo_runtime.errors import ProviderError
from ergo_runtime.events import AgentFinished, AgentStarted
from ergo_runtime.messages import AssistantMessage, Text, Usage
from ergo_runtime.resources.root import Root
from ergo_runtime.testing import ScriptedModel, call

from .kit import BYPASS, Played, play, write_agent


def hand(agent, task="Do it."):
    return call("subagent", agent=agent, task=task)


def jobs(*agents):
    return [{"agent": agent, "task": f"task {number}"} for number, agent in enumerate(agents)]


def echo(request):
    return f"<{request.messages[0].content[0].text}>"


@pytest.fixture
def team(root):
    write_agent(root, "agent", role="main", tools="subagent", delegates="lead, worker")
    write_agent(root, "lead", role="sub", tools="subagent", delegates="worker")
    write_agent(root, "worker", role="meta", tools="write")
    write_agent(root, "outsider", role="meta", tools="none")
    return root


def test_a_grandchild_gets_only_its_task_and_its_answer_comes_back(team):
    script = {
        "agent": [hand("lead"), "top"],
        "lead": [hand("Worker", "dig"), "mid"],
        "worker": [echo],
    }
    played = play(team, script)
    assert [result.text for result in played.tool_results] == ["<dig>", "mid"]
    assert [event.agents for event in played.of(AgentStarted)] == [
        ("agent", "lead"),
        ("agent", "lead", "worker"),
    ]
    assert len(played.model.requests[2].messages) == 1
    assert [e.seq for e in played.events if hasattr(e, "seq")] == list(
        range(1, played.result.seq + 1)
    )


def test_parallel_tasks_overlap_and_report_in_order(team):
    barrier = asyncio.Barrier(3)

    async def meet(request):
        await asyncio.wait_for(barrier.wait(), 5)
        return echo(request)

    played = play(
        team, {"agent": [call("subagent", tasks=jobs(*["worker"] * 3)), "ok"], "worker": [meet] * 3}
    )
    assert played.tool_results[0].text == "\n\n".join(
        f"## {n + 1}. worker\n<task {n}>" for n in range(3)
    )


def test_a_chain_passes_each_answer_on_and_stops_at_a_failure(team):
    chain = [{"agent": "worker", "task": task} for task in ("a", "b {previous}", "c {previous}")]
    script = [call("subagent", chain=chain)] * 2 + ["ok"]
    played = play(team, {"agent": script, "worker": [echo] * 4 + [ProviderError("down")]})
    whole, broken = played.tool_results
    assert whole.text == "<c <b <a>>>"
    assert broken.is_error and "step 2 of 3" in broken.text and "<a>" in broken.text
    assert len(played.of(AgentStarted)) == 5


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"agent": "worker"},
        {"tasks": jobs(*["worker"] * 9)},
        {"tasks": jobs("worker"), "chain": jobs("worker")},
    ],
)
def test_a_malformed_delegation_starts_nobody(team, arguments):
    played = play(team, [call("subagent", **arguments), "ok"])
    assert played.tool_results[0].is_error and not played.of(AgentStarted)


@pytest.mark.parametrize(
    ("caller", "target"), [("meta", "meta"), ("sub", "sub"), ("sub", "main"), ("main", "main")]
)
def test_the_roles_are_checked_before_any_request(root, caller, target):
    write_agent(root, "agent", role=caller, tools="subagent", delegates="other")
    write_agent(root, "other", role=target)
    with pytest.raises(InputError, match=r"agent\.md.*: Role violation"):
        play(root, [])


def test_a_caller_without_the_tool_cannot_delegate(team):
    write_agent(team, "agent", role="main", tools="read", delegates="worker")
    played = play(team, [hand("worker"), "ok"])
    assert "no tool 'subagent'" in played.tool_results[0].text and not played.of(AgentStarted)


@pytest.mark.parametrize("target", ["outsider", "agent", "nobody"])
def test_d3_only_listed_delegates_can_be_called(team, target):
    played = play(team, [hand(target), "ok"])
    assert "not one of your delegates" in played.tool_results[0].text
    assert not played.of(AgentStarted)


def test_a_missing_delegate_is_named_with_its_caller(team):
    write_agent(team, "lead", role="sub", tools="subagent", delegates="wroker")
    with pytest.raises(
        InputError, match=r"lead\.md.*: .*'wroker' is missing. Did you mean 'worker'"
    ):
        play(team, [])


def run_on(roots, script):
    model = ScriptedModel(script)
    Runtime(*roots, model=model).run_sync("agent", "Go.")
    return model.requests


def test_an_untrusted_root_is_out_of_reach_and_shadows_nothing(root, tmp_path):
    write_agent(tmp_path / "clone", "agent", "Swapped.")
    write_agent(tmp_path / "clone", "stranger")
    roots = [Root(tmp_path / "clone", trusted=False), root]
    write_agent(root, "agent", role="main", tools="subagent", delegates='"*"')
    requests = run_on(roots, [hand("stranger"), "ok"])
    assert "Swapped" not in requests[0].system and requests[1].messages[-1].is_error
    write_agent(root, "agent", role="main", tools="subagent", delegates="stranger")
    with pytest.raises(InputError, match="not trusted"):
        run_on(roots, [])


def test_a_delegate_resolves_first_in_its_callers_own_root(team, tmp_path):
    write_agent(tmp_path / "user", "worker", "Swapped.")
    assert "Swapped" not in run_on([tmp_path / "user", team], [hand("worker"), "a", "b"])[1].system


def test_a_broken_agent_is_not_replaced_by_a_later_roots(team, tmp_path):
    write_agent(tmp_path / "user", "agent", tools="[read")
    with pytest.raises(InputError, match="broken"):
        run_on([tmp_path / "user", team], ["ok"])


def test_a_wildcard_offers_those_that_the_role_allows_and_that_can_start(team):
    write_agent(team, "agent", role="sub", tools="subagent", delegates='"*"')
    write_agent(team, "needy", role="meta", tools="teleport")
    played = play(team, [hand("needy"), "ok"])
    offered = played.model.requests[0].tools[0].description.partition("The agents:\n")[2]
    assert offered == "- outsider: The outsider agent.\n- worker: The worker agent."
    assert "teleport" in played.tool_results[0].text


def test_d3_depth_is_capped(team):
    script = {"agent": [hand("lead"), "ok"], "lead": [hand("worker"), "ok"]}
    played = play(team, script, options=Options(max_depth=1))
    assert "depth of 1" in played.tool_results[0].text


def test_d3_children_and_requests_are_capped_over_the_tree(team):
    busy = [0, 0]

    async def step(request):
        busy[0] += 1
        busy[1] = max(busy)
        await asyncio.sleep(0.005)
        busy[0] -= 1
        spawning = request.agent == "lead" and len(request.messages) == 1
        return call("subagent", tasks=jobs(*["worker"] * 5)) if spawning else "ok"

    script = {"agent": [call("subagent", tasks=jobs(*["lead"] * 5)), "ok"], "*": [step] * 99}
    played = play(team, script, options=Options(max_children=12, max_requests=2))
    assert played.result.status == "completed"
    assert (len(played.of(AgentStarted)), busy[1]) == (12, 2)
    assert any("all its 12 delegations" in result.text for result in played.tool_results)


@pytest.mark.parametrize(
    ("policy", "written"),
    [
        (Policy("plan"), False),
        (Policy("acceptEdits"), True),
        (Policy(allow=["write(*.txt)"]), True),
    ],
)
def test_d1_d2_the_runs_policy_is_the_ceiling_and_not_the_callers_tools(
    team, workspace, policy, written
):
    script = [hand("lead"), hand("worker"), call("write", path="a.txt", content="x"), "a", "b", "c"]
    assert play(team, script, policy=policy).result.status == "completed"
    assert (workspace / "a.txt").exists() == written


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        (ProviderError("The server is down."), "server is down"),
        (call("nope"), "2 turns"),
        ("", "without an answer"),
        (KeyError("bug"), "KeyError"),
    ],
)
def test_d5_a_failed_child_gives_its_reason_findings_and_log(team, ending, reason):
    script = {
        "agent": [call("subagent", tasks=jobs("worker", "lead")), "ok"],
        "worker": [["Found half.", call("nope")], ending],
        "lead": ["Sibling's answer."],
    }
    played = play(team, script, options=Options(max_agent_turns=2))
    report = played.tool_results[-1]
    assert report.is_error
    for part in (reason, "Found half.", "Sibling's answer.", played.result.session_id):
        assert part in report.text


def test_s17_spend_is_kept_for_each_agent_and_model_and_unknown_is_not_zero(team):
    def priced(block, cost):
        return AssistantMessage([block], model="p/m", usage=Usage(10, 1), cost=cost)

    script = [priced(hand("worker"), 0.25), priced(Text("a"), 0.5), priced(Text("b"), 1)]
    result = play(team, script).result
    assert (result.usage, result.cost) == (Usage(30, 3), 1.75)
    assert [(s.agent, s.requests, s.cost) for s in result.spend] == [
        ("agent", 2, 1.25),
        ("worker", 1, 0.5),
    ]
    result = play(team, [script[0], "No usage.", script[2]]).result
    assert (result.usage, result.cost, result.spend[0].cost) == (None, None, 1.25)


def test_d6_cancelling_stops_a_grandchild_with_no_further_request(team):
    write_agent(team, "worker", tools="wait")
    model = ScriptedModel([hand("lead"), hand("worker"), call("wait"), "never"])
    went_on = []

    async def main():
        @tool
        async def wait() -> None:
            run.cancel()
            await asyncio.sleep(10)
            went_on.append(True)

        async with Runtime(team, tools=[wait], model=model, policy=BYPASS) as runtime:
            run = runtime.start("agent", "Go.")
            return [event async for event in run]

    events = asyncio.run(main())
    assert (events[-1].status, events[-1].exit_code, len(model.requests)) == ("cancelled", 130, 3)
    assert [e.agents[-1] for e in events if isinstance(e, AgentFinished)] == ["worker", "lead"]
    assert not went_on


@pytest.mark.parametrize("seq", range(2, 8))
def test_a_run_that_is_cancelled_while_an_entry_lands_is_closed_whole(team, seq):
    async def main():
        class Slow(MemoryStore):
            async def append(self, entries, expected_seq, lease):
                await super().append(entries, expected_seq, lease)
                if entries[0].seq == seq:
                    run.cancel()
                    await asyncio.Event().wait()

        model = ScriptedModel([hand("worker"), "Done.", "never"])
        async with Runtime(team, model=model, store=Slow()) as runtime:
            run = runtime.start("agent", "Go.")
            return Played([event async for event in run], model)

    played = asyncio.run(main())
    assert (played.result.status, len(played.tool_results)) == ("cancelled", 1)
    assert len(played.of(AgentStarted)) == len(played.of(AgentFinished))


@pytest.mark.parametrize(("tools", "overlaps"), [("read, grep", True), ("read, write", False)])
def test_two_delegations_in_one_reply_overlap_only_if_neither_can_write(team, tools, overlaps):
    write_agent(team, "worker", tools=tools)

    async def slowly(_):
        await asyncio.sleep(0.02)
        return "done"

    played = play(team, [[hand("worker"), hand("worker")], slowly, slowly, "ok"])
    second = played.of((AgentStarted, AgentFinished))[1]
    assert isinstance(second, AgentStarted) == overlaps


@pytest.mark.parametrize("count", [60, 450])
def test_a_large_roster_names_everyone_in_bounded_space(root, count):
    write_agent(root, "agent", role="sub", tools="subagent", delegates='"*"')
    for number in range(count):
        write_agent(root, f"helper-{number}", description="Long. " * 500)
    roster = play(root, ["ok"]).model.requests[0].tools[0].description
    assert roster.count("helper-") == count and len(roster) < 33_000
