"""A writer and a judge, with `pair`: draft, critique, revise."""

from ergo_runtime import Profile, Runtime, pair

from ..common import Setup, launch, say
from .script import script

WRITER = Profile(
    name="writer",
    instructions="You write short product notices in plain words. Use only the facts that you "
    "are given. Meet every objection, and answer with the notice alone.",
)
JUDGE = Profile(
    name="judge",
    instructions="You judge a product notice. Accept it if it has under 50 words, invents "
    "nothing, and tells readers what changes, when, and what they must do. Otherwise give each "
    "fault as an objection that the writer can act on. Don't object to matters of taste.",
)


async def main(setup: Setup) -> None:
    async with Runtime(**setup.settings) as runtime:
        # If they go in circles or run out of rounds, this raises NoAgreement.
        agreed = await pair(runtime, setup.prompt, writer=WRITER, critic=JUDGE, rounds=4)
    for number, (draft, verdict) in enumerate(agreed.history[:-1], 1):
        say(f"Draft {number}: {draft}")
        for objection in verdict.objections if verdict else ():
            say(f"  Objection: {objection}")
    say(f"Accepted in round {len(agreed.history)}: {agreed.draft}")


if __name__ == "__main__":
    task = "Announce that API v1 closes on 1 June. Callers must change /v1/ to /v2/ in their URLs."
    launch(main, script, prompt=task)
