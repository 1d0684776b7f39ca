"""An agent wakes on an event and proposes what to do. The host decides what is done."""

from pathlib import Path

from ergo_runtime import Policy, Proposal, Runtime

from ..common import Setup, follow, launch, say
from .script import script
from .tools import TOOLS, Account, give_credit

ALLOWANCE = 50
"""Dollars of credit that one event may cost without a human's word."""


def is_routine(proposal: Proposal, account: Account) -> bool:
    if proposal.tool != "give_credit":
        return False
    dollars: int = proposal.arguments_for(give_credit)["dollars"]
    return 0 < dollars <= ALLOWANCE - account.credit


async def main(setup: Setup) -> None:
    account = Account(plan="team", dollars_a_month=300)
    root = Path(__file__).parent
    async with Runtime(root, tools=TOOLS, deps=account, **setup.settings) as runtime:
        run = runtime.start("account-manager", setup.prompt, policy=Policy("propose"))
        say(await follow(run))
        say(f"After the run: {account}")

        for proposal in (await run).proposals:
            if is_routine(proposal, account):
                await runtime.apply(proposal).value()
                say(f"Applied: {proposal.tool} {proposal.arguments}")
            else:
                say(f"Left for a human: {proposal.tool} {proposal.arguments}")
        say(f"In the end: {account}")


if __name__ == "__main__":
    launch(main, script, prompt="Event: an outage kept this customer out for 3 hours today.")
