"""Sessions that code made: proposals, typed answers and programs."""

import pytest

from ergo_runtime import FileStore, InputError, Policy, Runtime, ToolContext, tool
from ergo_runtime.programs import Program
from ergo_runtime.testing import ScriptedModel, call

from ..core.kit import write_agent
from .models import says
from .test_chat import chat


@tool(tier="read_only")
async def flow(context: ToolContext) -> str:
    await context.note("state", {"step": 7})
    return "Flowed."


@pytest.fixture
def runtime(ergo):
    write_agent(ergo.home / "root", "agent", tools="write")
    return Runtime(
        ergo.home / "root",
        model=ScriptedModel([call("write", path="../out", content="new"), '{"n": 1}']),
        tools=[flow],
        policy=Policy("propose"),
        store=FileStore(ergo.config / "ergo/sessions"),
        cwd=ergo.cwd,
    )


def test_a_proposal_is_shown_and_no_copy_can_apply_it(ergo, runtime):
    result = runtime.run_sync("agent", "Go.", output={"type": "object"})
    session, (proposal,) = result.session_id, result.proposals
    for command in (["show"], ["export"], ["export", "--format", "html"]):
        shown = ergo("sessions", *command).stdout
        assert "proposed" in shown and "+new" in shown
    copies = [ergo("sessions", command, session).stdout for command in ("fork", "snapshot")]
    for form in ("ergo", "pi"):
        ergo("sessions", "export", session, "--format", form, "-o", form)
        copies.append(ergo("sessions", "import", form).stdout)
    for copy in copies:
        key = proposal.id.replace(session, copy.strip())
        with pytest.raises(InputError, match="no open proposal"):
            runtime.sync(lambda runtime, key=key: runtime.apply(key))
    assert not (ergo.cwd / "../out").exists()
    runtime.sync(lambda runtime: runtime.apply(proposal))
    assert (ergo.cwd / "../out").read_text() == "new"


def test_a_programs_session_is_shown_costs_nothing_and_goes_on(ergo, runtime, model):
    runtime.run_sync(Program(flow), "Start.")
    assert "completed  Start." in ergo("sessions", "list").stdout
    assert 'noted state: {"step":7}' in ergo("sessions", "show").stdout
    model.will(says())
    with chat(ergo, "-c", "-m", "openai-chat/m") as screen:
        screen.send("More.", "Done.")
        assert b"Flowed." in screen.raw and b"$0" in screen.raw
    assert "Flowed." in str(model.requests[0].body)
