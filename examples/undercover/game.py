"""The rules, for both ways of leading the game. A word goes only into its holder's task."""

import random

from ergo_runtime import ToolContext, ToolError

from ..games import ballot, most_voted

SEATS = ("Ash", "Birch", "Cedar", "Elm", "Fir")
WORDS = (("coffee", "cocoa"), ("violin", "guitar"), ("glacier", "iceberg"))
ROUNDS = 5


class Game:
    def __init__(self, seed: int) -> None:
        chance = random.Random(seed)
        self.common, self.odd = chance.sample(chance.choice(WORDS), 2)
        self.undercover = chance.choice(SEATS)
        self.alive, self.to_speak = list(SEATS), list(SEATS)
        self.heard: list[str] = []
        self.rounds = 0

    def outcome(self) -> str | None:
        if self.undercover not in self.alive:
            return "The civilians win."
        return "The undercover wins." if len(self.alive) == 2 or self.rounds == ROUNDS else None

    def reveal(self) -> str:
        return f"{self.undercover} had '{self.odd}', and the rest '{self.common}'. {self.outcome()}"

    async def clue(self, context: ToolContext, seat: str) -> str:
        if seat not in self.to_speak:
            raise ToolError(f"It is not the turn of {seat}.", self._next())
        clue = await context.run("player", self._task(seat, "Give your clue."))
        if self._word(seat) in clue.casefold():
            clue = "(struck out, for giving the word away)"
        self.to_speak.remove(seat)
        return self._announce(context, f"{seat}: {' '.join(clue.split())}")

    async def vote(self, context: ToolContext) -> str:
        if self.to_speak or self.outcome():
            raise ToolError("There can be no vote now.", self._next())
        votes = await context.together(*(self._ballot(context, seat) for seat in self.alive))
        cast = ", ".join(map(" > ".join, zip(self.alive, votes, strict=True)))
        if out := most_voted(votes):
            self.alive.remove(out)
        self.rounds += 1
        self.to_speak = [] if self.outcome() else list(self.alive)
        return self._announce(context, f"Votes: {cast}. {out or 'Nobody'} is out.")

    async def _ballot(self, context: ToolContext, seat: str) -> str:
        others = [name for name in self.alive if name != seat]
        task = self._task(seat, f"Vote for one of: {', '.join(others)}.")
        return str((await context.run("player", task, ballot(others)))["name"])

    def _word(self, seat: str) -> str:
        return self.odd if seat == self.undercover else self.common

    def _task(self, seat: str, task: str) -> str:
        heard = "\n".join(self.heard) or "(nothing)"
        return f"You are {seat}. Your word is '{self._word(seat)}'.\n\nSo far:\n{heard}\n\n{task}"

    def _announce(self, context: ToolContext, text: str) -> str:
        self.heard.append(text)
        context.progress(text)
        return f"{text}\n{self._next()}"

    def _next(self) -> str:
        if self.to_speak:
            return f"Still to speak: {', '.join(self.to_speak)}."
        return f"The game is over. {self.outcome()}" if self.outcome() else "Time to vote."
