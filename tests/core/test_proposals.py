import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from ergo_runtime import (
    AssistantMessage,
    Budget,
    Decision,
    FileStore,
    InputError,
    Policy,
    Preview,
    Profile,
    ProviderError,
    Runtime,
    tool,
)
from ergo_runtime.sessions.manage import fork, switch
from ergo_runtime.testing import ScriptedModel, call

PROPOSE = Policy("propose")
PAY = call("pay", money={"cents": 5})


@dataclass
class Money:
    cents: int


class Bank:
    def __init__(self, folder):
        self.paid, self.store = [], FileStore(folder / "log")

        def preview(money: Money):
            return Preview(f"{sum(self.paid)} + {money.cents}", changes_nothing=not money.cents)

        @tool(tier="external", preview=preview)
        def pay(money: Money) -> str:
            self.paid.append(money.cents)
            return "paid"

        @tool(writes="path")
        def shred(path: str) -> None:
            os.remove(path)

        self.tools = [pay, shred]

    def runtime(self, *script, **settings):
        tools = ("pay", "shred", "write", "bash")
        agents = [
            Profile(
                name="top",
                role="main",
                instructions="",
                tools=(*tools, "subagent"),
                delegates=("kid",),
            ),
            Profile(name="kid", instructions="", tools=tools),
        ]
        model = ScriptedModel(script)
        return Runtime(agents=agents, tools=self.tools, model=model, store=self.store, **settings)

    def propose(self, *script, **options):
        return self.runtime(*script).run_sync("top", "Go.", **{"policy": PROPOSE, **options})

    def apply(self, proposal, **settings):
        return self.runtime(**settings).sync(lambda runtime: runtime.apply(proposal))

    def refuses(self, proposal):
        with pytest.raises(InputError):
            self.apply(proposal)


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


def test_no_rule_or_approver_makes_a_call_run_at_any_depth(bank):
    async def yes(_):
        return Decision(True)

    calls = [call("bash", command="touch made"), call("write", path="note", content="x")]
    result = bank.propose(
        *(calls, call("subagent", agent="kid", task="Pay."), [PAY, PAY], "Proposed.", "Done."),
        policy=Policy("propose", allow=["pay", "bash", "bash(touch *)"]),
        approver=yes,
    )
    assert [(p.tool, p.agents) for p in result.proposals] == [
        ("bash", ("top",)),
        ("pay", ("top", "kid")),
    ]
    assert (bank.paid, os.listdir()) == ([], ["note"])
    assert result.proposals[1].arguments_for(bank.tools[0]) == {"money": Money(5)}


def test_a_call_that_is_needless_invalid_or_denied_is_no_proposal(bank):
    calls = [call("pay", money={"cents": 0}), call("pay", money=3), call("shred", path="a")]
    result = bank.propose(calls, "Done.", policy=Policy("propose", deny=["shred"]))
    assert (result.status, result.proposals) == ("completed", ())


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ([call("wire")], "failed"),
        ([call("subagent", agent="kid", task="x"), call("wire")], "failed"),
        ([ProviderError("Down.")], "failed"),
        ([AssistantMessage([], "refusal")], "refused"),
    ],
)
def test_a_run_that_invents_a_tool_or_otherwise_fails_leaves_nothing_to_apply(bank, ending, status):
    result = bank.propose(PAY, *ending, "Done.", "Done.")
    assert (result.status, result.proposals) == (status, ())
    assert (result.error_code == "unknown-tool") == (ending[-1] == call("wire"))
    log = asyncio.run(bank.store.read(result.session_id))
    (seq,) = [entry.seq for entry in log.entries if type(entry).__name__ == "Proposed"]
    bank.refuses(f"{result.session_id}-{seq}")


@pytest.mark.parametrize("resumed", [True, False])
def test_a_stopped_runs_proposals_wait_for_it_to_complete(bank, resumed):
    session = bank.propose(PAY, budget=Budget(turns=1)).session_id
    bank.refuses(f"{session}-3")
    if resumed:
        later = bank.runtime("Done.").sync(lambda r: r.resume(session, budget=Budget(turns=2)))
        assert [proposal.id for proposal in later.proposals] == [f"{session}-3"]
        assert bank.apply(f"{session}-3").text == "paid"
    else:
        bank.propose("Never mind.", session=session)
        bank.refuses(f"{session}-3")


def test_a_proposal_is_applied_once_whatever_is_copied_or_rewound(bank):
    result = bank.propose(PAY, "Done.")
    (proposal,), session = result.proposals, result.session_id
    copy = asyncio.run(fork(bank.store, session))
    bank.refuses(proposal.id.replace(session, copy))
    assert bank.apply(proposal).text == "paid"
    bank.refuses(proposal)
    asyncio.run(switch(bank.store, session, result.seq))
    bank.refuses(proposal)
    assert bank.paid == [5]


def test_proposals_of_one_session_can_be_applied_together(bank):
    made = bank.propose(
        [call("bash", command=f"echo x >> {n}.pem") for n in "ab"], "Done."
    ).proposals
    ends = bank.runtime().sync(
        lambda r: asyncio.gather(*map(r.apply, made * 2), return_exceptions=True)
    )
    assert [type(end).__name__ for end in ends] == ["Result", "Result", "InputError", "InputError"]
    assert Path("a.pem").read_text() == Path("b.pem").read_text() == "x\n"


def test_a_crash_at_any_entry_of_applying_never_repeats_the_call(bank):
    (proposal,) = bank.propose(PAY, "Done.").proposals
    path = bank.store.path(proposal.session_id)
    before = len(path.read_bytes().splitlines())
    bank.apply(proposal)
    lines = path.read_bytes().splitlines(keepends=True)
    for kept in range(before + 1, len(lines)):
        path.write_bytes(log := b"".join(lines[:kept]))
        bank.paid[:] = [5] * log.count(b'"tool_started"')
        bank.refuses(proposal)
        result = bank.runtime().sync(lambda runtime: runtime.resume(proposal.session_id))
        assert bank.paid == [5] or (result.status == "paused" and not bank.paid)


def test_todays_deny_rules_hold(bank):
    (proposal,) = bank.propose(PAY, "Done.").proposals
    result = bank.apply(proposal, policy=Policy("bypassPermissions", deny=["pay"]))
    assert (result.status, bank.paid) == ("failed", []) and "Denied" in result.error


@pytest.mark.parametrize("changed", [True, False])
@pytest.mark.parametrize(
    "made", [call("write", path="../out", content="new"), call("shred", path="../out"), PAY]
)
def test_a_proposal_is_refused_if_what_it_rests_on_has_changed(bank, made, changed):
    (out := Path("../out")).write_text("old")
    (proposal,) = bank.propose(made, "Done.").proposals
    if changed:
        out.write_text("mine")
        bank.paid.append(1)
    result = bank.apply(proposal)
    if changed:
        assert "changed" in result.error and (out.read_text(), bank.paid) == ("mine", [1])
    else:
        assert result.status == "completed"


def test_a_dropped_proposal_is_gone_for_good_and_its_neighbour_stays(bank):
    first, second = bank.propose(PAY, call("pay", money={"cents": 6}), "Done.").proposals
    bank.runtime().sync(lambda runtime: runtime.drop(first))
    bank.refuses(first)
    with pytest.raises(InputError, match="no open proposal"):
        bank.runtime().sync(lambda runtime: runtime.drop(first))
    assert bank.apply(second).text == "paid" and bank.paid == [6]
