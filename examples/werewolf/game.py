"""The rules. Every seat has the same agent, which learns its role from a private message."""

import random

from ergo_runtime import Table, ToolContext, tool

from ..games import ballot, most_voted

SEATS = ("Ash", "Birch", "Cedar", "Elm", "Fir", "Oak", "Yew")
ROLES = ("werewolf", "werewolf", "seer", "villager", "villager", "villager", "villager")


def deal(seed: int) -> dict[str, str]:
    return dict(zip(SEATS, random.Random(seed).sample(ROLES, len(ROLES)), strict=True))


class Village:
    def __init__(self, context: ToolContext, roles: dict[str, str]) -> None:
        self.context, self.roles, self.alive = context, roles, list(roles)
        self.table = Table(context, roles, share=())  # no tools: all talk goes through the rules
        for seat, role in roles.items():
            self.table.send(f"Your role: {role}.", to=seat)
        pack = self.living("werewolf")
        self.table.send(f"The werewolves are {' and '.join(pack)}.", to=pack)

    def living(self, role: str) -> list[str]:
        return [seat for seat in self.alive if self.roles[seat] == role]

    def outcome(self) -> str | None:
        wolves = len(self.living("werewolf"))
        if not wolves:
            return "The village wins."
        return "The werewolves win." if 2 * wolves >= len(self.alive) else None

    def announce(self, text: str, sender: str = "host") -> None:
        self.table.send(text, sender=sender)
        self.context.progress(f"{sender}: {text}")

    async def choose(self, seat: str, task: str, *, barred: list[str]) -> str:
        names = [name for name in self.alive if name not in barred]
        task = f"{task} Choose from: {', '.join(names)}."
        return str((await self.table.run(seat, "player", task, ballot(names)))["name"])

    async def night(self) -> None:
        for seer in self.living("seer"):
            seen = await self.choose(seer, "Whose role will you learn?", barred=[seer])
            self.table.send(f"{seen} is a {self.roles[seen]}.", to=seer)
        pack = self.living("werewolf")
        for wolf in pack:  # each hears the one before, and the last has the final word
            victim = await self.choose(wolf, "Whom should the pack kill?", barred=pack)
            self.table.send(f"Let us kill {victim}.", to=pack, sender=wolf)
        self.alive.remove(victim)
        self.announce(f"{victim} was killed in the night.")

    async def day(self) -> None:
        for seat in self.alive:
            self.announce(await self.table.run(seat, "player", "Speak to the village."), seat)
        votes = await self.context.together(
            *(self.choose(seat, "Vote to banish one.", barred=[seat]) for seat in self.alive)
        )
        cast = ", ".join(map(" > ".join, zip(self.alive, votes, strict=True)))
        if banished := most_voted(votes):
            self.alive.remove(banished)
        self.announce(f"Votes: {cast}. {banished or 'Nobody'} is banished.")


@tool(tier="read_only")
async def werewolf(context: ToolContext, seed: int) -> str:
    """Play until one side has won. Someone dies each night, so it ends."""
    village = Village(context, deal(seed))
    while not village.outcome():
        await village.night()
        if not village.outcome():
            await village.day()
    roles = ", ".join(f"{seat} ({role})" for seat, role in village.roles.items())
    return f"Roles: {roles}.\n{village.outcome()}"
