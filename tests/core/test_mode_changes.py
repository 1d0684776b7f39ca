"""`Run.set_mode`."""

import asyncio

import pytest

from ergo_runtime import Decision, InputError, Policy, Runtime
from ergo_runtime.testing import ScriptedModel, call

from .kit import write_agent


@pytest.mark.parametrize(
    ("began", "changes", "asked", "written"),
    [
        ("bypassPermissions", ["default"], 1, True),
        ("acceptEdits", ["plan"], 0, False),
        ("acceptEdits", ["plan", "acceptEdits"], 0, True),
        ("default", ["bypassPermissions"], 1, True),
        ("plan", ["acceptEdits"], 0, False),
        ("propose", ["plan"], 0, False),
    ],
)
def test_a_run_is_never_looser_than_it_began(tmp_path, began, changes, asked, written):
    write_agent(tmp_path / "root", "agent", role="main", tools="write")
    first, second = (call("write", path=name, content="x") for name in "ab")
    model, requests = ScriptedModel([first, "Done.", second, "Done."]), []

    async def approve(approval):
        requests.append(approval)
        return Decision(True)

    async def main():
        async with Runtime(tmp_path / "root", model=model, cwd=tmp_path) as runtime:
            run = runtime.start("agent", "Go.", policy=Policy(began), approver=approve)
            with pytest.raises(InputError, match="not a permission mode"):
                await run.set_mode("wild")
            for mode in changes:
                await run.set_mode(mode)
            await run.value()
            assert (len(requests), (tmp_path / "a").exists()) == (asked, written)
            await run.set_mode("plan")  # it has ended, and the next run has its own
            policy = Policy("acceptEdits")
            await runtime.start("agent", "Again.", policy=policy, session=run.session_id)
            assert (tmp_path / "b").exists()

    asyncio.run(main())
