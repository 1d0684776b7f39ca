"""The `pair` tool. It keeps no state: run again, it finds its finished steps in the log."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import msgspec

from ..errors import RunFailed
from ..programs import Output, answer, failure
from ..text import excerpt, json_text
from ..tools.context import Task, ToolContext
from ..tools.contract import Reply, tool

STALE_AT = 3
"""Rounds in which one objection is raised."""


@dataclass(frozen=True)
class Verdict:
    """Accept the draft as it stands, or give each thing that must change."""

    accepted: bool
    objections: list[str]

    def __post_init__(self) -> None:
        if not (self.accepted or any(map(str.strip, self.objections))):
            raise ValueError("a draft that is not accepted needs an objection")


@tool(tier="read_only")
async def pair(
    context: ToolContext,
    prompt: str,
    writer: str,
    critic: str,
    rounds: int,
    output: Output | None = None,
) -> Reply:
    """Draft, critique and revise, until the critic accepts."""
    shape = output.shape() if output else None
    history: list[dict[str, Any]] = []
    drafts: dict[bytes, int] = {}
    raised: Counter[str] = Counter()
    objections: dict[str, str] = {}
    task = prompt

    def give_up(cause: str, code: str) -> Reply:
        return failure(cause, code, json_text({"history": history}))

    for number in range(1, rounds + 1):
        ((_, written),) = await context.delegate([Task(f"draft#{number}", writer, task, shape)])
        if written.status != "completed":
            cause = f"{writer} did not finish ({written.status}): {written.error}"
            return give_up(cause, written.code or "")
        draft = msgspec.json.decode(written.text) if shape else written.text
        history.append({"draft": draft, "verdict": None})
        # Spaces and capitals within a draft may be just what the critic asked to have mended.
        same = msgspec.json.encode(draft if shape else draft.strip(), order="sorted")
        if (first := drafts.setdefault(same, number)) != number:
            return give_up(f"Stalemate: draft {number} repeats draft {first}.", "stalemate")
        try:
            review = _review(prompt, written.text, list(objections.values()))
            verdict = await context.run(critic, review, Verdict, key=f"critique#{number}")
        except RunFailed as error:
            return give_up(error.cause, error.code)
        history[-1]["verdict"] = verdict
        if verdict.accepted:
            return answer(json_text({"draft": draft, "history": history}))
        now = {_gist(text): text for text in verdict.objections if text.strip()}
        raised.update(now.keys())
        if stale := next((text for gist, text in now.items() if raised[gist] >= STALE_AT), None):
            cause = f"Stalemate: {critic} has objected {STALE_AT} times: {excerpt(stale, 300)}"
            return give_up(cause, "stalemate")
        earlier = [text for gist, text in objections.items() if gist not in now]
        task = _revision(prompt, written.text, list(now.values()), earlier)
        objections |= now
    return give_up(f"{critic} accepted no draft, and the rounds ({rounds}) are used up.", "rounds")


def _gist(objection: str) -> str:
    return " ".join(re.findall(r"\w+", objection.casefold())) or objection


def _listed(heading: str, objections: list[str]) -> str:
    return "".join(
        [f"\n\n{heading}", *(f"\n- {text}" for text in objections)] if objections else []
    )


def _review(task: str, draft: str, earlier: list[str]) -> str:
    again = _listed("Your earlier objections. If one still stands, repeat its words:", earlier)
    return (
        f"Judge a draft that was written for this task:\n\n{task}{again}\n\nThe draft:\n\n{draft}"
    )


def _revision(task: str, draft: str, objections: list[str], earlier: list[str]) -> str:
    met = _listed("Objections that it has met, and must go on meeting:", earlier)
    unmet = _listed("Objections to it:", objections)
    return (
        f"{task}\n\nYour last draft:\n\n{draft}{met}{unmet}\n\nGive the whole revised draft alone."
    )
