"""The judge gives marks, and arithmetic gives the winner."""

from dataclasses import dataclass
from typing import Literal

Mark = Literal[1, 2, 3, 4, 5]


@dataclass
class Marks:
    argument: Mark
    rebuttal: Mark


@dataclass
class Scores:
    proposer: Marks
    opposer: Marks

    def ruling(self) -> str:
        pro, con = (side.argument + side.rebuttal for side in (self.proposer, self.opposer))
        outcome = "is carried" if pro > con else "falls" if con > pro else "is tied"
        return f"The motion {outcome}: {pro} for, {con} against."
