"""A writer and a critic: draft, critique, revise."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, Unpack, overload

import msgspec

from ..engine.starting import StartOptions
from ..errors import InputError, RunFailed, RunPaused
from ..events import Result
from ..programs import Output, Program
from ..resources.profile import Profile
from ..text import json_text
from .pair_rounds import Verdict

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from ..runtime import Runtime

MAX_ROUNDS = 1000

T = TypeVar("T")


class Round(NamedTuple, Generic[T]):
    draft: T
    verdict: Verdict | None
    """None if the draft was never judged."""


@dataclass(frozen=True)
class Agreement(Generic[T]):
    draft: T
    history: list[Round[T]]


class NoAgreement(RunFailed):
    """Its `code` is `stalemate` or `rounds`."""

    def __init__(self, result: Result, history: list[Round[Any]]) -> None:
        super().__init__(result.error or "", code=result.error_code or "")
        self.result, self.history = result, history


class Pair:
    """Give this to `Runtime.start` in place of an agent, and the run's result to `agreement`."""

    def __init__(
        self, writer: str | Profile, critic: str | Profile, *, rounds: int = 5, output: Any = str
    ) -> None:
        if type(rounds) is not int or not 0 < rounds <= MAX_ROUNDS:
            raise InputError(f"rounds is {rounds!r}.", f"Give from 1 to {MAX_ROUNDS:,}.")
        self._output, agents = Output.of(output), (writer, critic)
        names = [agent if isinstance(agent, str) else agent.name for agent in agents]
        given = {"writer": names[0], "critic": names[1], "rounds": rounds, "output": self._output}
        self._program = Program("pair", agents, given, "pair", needs_prompt=True)

    def as_program(self) -> Program:
        return self._program

    def agreement(self, result: Result) -> Agreement[Any]:
        """Raises `NoAgreement`, `RunPaused` or `RunFailed`, unless a draft was accepted."""
        if result.status == "paused":
            raise RunPaused(result)
        if result.error_code not in ("stalemate", "rounds"):
            result.raise_for_status()
        shape = self._output.shape() if self._output else None
        history = [
            Round(
                shape.value(json_text(each["draft"])) if shape else each["draft"],
                Verdict(**each["verdict"]) if each["verdict"] else None,
            )
            for each in msgspec.json.decode(result.text)["history"]
        ]
        if result.status != "completed":
            raise NoAgreement(result, history)
        return Agreement(history[-1].draft, history)


class PairOptions(StartOptions, total=False):
    rounds: int


@overload
async def pair(
    runtime: "Runtime",
    task: str,
    *,
    writer: str | Profile,
    critic: str | Profile,
    **options: Unpack[PairOptions],
) -> Agreement[str]: ...
@overload
async def pair(
    runtime: "Runtime",
    task: str,
    output: "TypeForm[T] | dict[str, Any]",
    *,
    writer: str | Profile,
    critic: str | Profile,
    **options: Unpack[PairOptions],
) -> Agreement[T]: ...
async def pair(
    runtime: "Runtime",
    task: str,
    output: Any = str,
    *,
    writer: str | Profile,
    critic: str | Profile,
    **options: Any,
) -> Agreement[Any]:
    """The draft that the critic accepted, with every round. Raises `NoAgreement` if none was."""
    rounds = {"rounds": options.pop("rounds")} if "rounds" in options else {}
    both = Pair(writer, critic, output=output, **rounds)
    return both.agreement(await runtime.start(both, task, **options))
