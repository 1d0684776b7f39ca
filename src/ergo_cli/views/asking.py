"""Putting a request to a human. `ergo run` and the chat differ only in how they show and read."""

from collections.abc import Iterable
from typing import Any, Protocol

from ergo_agent.views.forms import Field, answer_from_values, fields_of
from ergo_agent.views.literal import Row, fitted, literal
from ergo_agent.views.requests import (
    choice_text,
    free_answer,
    heading,
    is_plan,
    prose_rows,
    question_rows,
    request_rows,
)
from ergo_runtime.errors import InputError
from ergo_runtime.events import Approval, Decision, Question


class Dialog(Protocol):
    def size(self) -> tuple[int, int]:
        """Columns and lines."""

    def put(self, rows: Iterable[Row]) -> None: ...

    async def read(self, prompt: str) -> str | None:
        """A line that was typed after the prompt appeared, or None at the end of input."""


class _Left(Exception):
    """The form was declined, or left for later."""

    def __init__(self, decision: Decision | None) -> None:
        self.decision = decision


async def decide(approval: Approval, dialog: Dialog) -> Decision | None:
    """None, for "later" or the end of input, leaves the request open."""
    if approval.question:
        dialog.put([heading(approval), *question_rows(approval.question)])
        try:
            return Decision(True, answer=await _fill(approval.question, dialog))
        except _Left as left:
            return left.decision
    _put_request(approval, dialog)
    subject = "Accept this plan" if is_plan(approval) else f"Allow this {approval.tool} call"
    always = "a for always, " if approval.rules else ""
    prompt = f"{literal(subject)}? y, {always}n [reason], or l for later: "
    while (line := await dialog.read(prompt)) is not None:
        word, reason = [*line.split(maxsplit=1), "", ""][:2]
        match word.lower().rstrip(",:."):
            case "n" | "no":
                return Decision(False, reason.strip())
            case "y" | "yes" if not reason:
                return Decision(True)
            case "a" | "always" if always and not reason:
                return Decision(True, always=True)
            case "l" | "later":
                break
    return None


def _put_request(approval: Approval, dialog: Dialog) -> None:
    columns, lines = dialog.size()
    title, *rest = request_rows(approval)
    body = list(fitted(rest, columns))
    rows = [*fitted([title], columns), *body]
    if len(rows) > lines - 4:  # the part that matters may be off the screen
        warning = f"That is {len(rows):,} lines, so scroll up before you answer. It began:"
        rows += [Row("", warning, "bold red"), *body[:3]]
    dialog.put(rows)


async def _fill(question: Question, dialog: Dialog) -> Any:
    fields = fields_of(question)
    while True:
        values = {}
        for number, field in enumerate(fields, 1):
            if len(fields) > 1:
                dialog.put([Row("  ", f"Question {number} of {len(fields)}", "dim")])
            if given := await _read_field(field, dialog):
                values[field.name] = given[0]
        try:
            return answer_from_values(question, values)
        except InputError as error:
            _put_error(error, dialog)


async def _read_field(field: Field, dialog: Dialog) -> tuple[Any] | None:
    """None if an optional one is skipped."""
    # Among the choices 2, 4 and 8, "2" must not mean the second.
    numbered = not any(str(part).strip().isdigit() for choice in field.choices for part in choice)
    numbers = {str(n): value for n, (value, _) in enumerate(field.choices, 1) if numbered}
    choices = [
        Row(f"    {n}. " if numbered else "    - ", choice_text(*choice), prose=True)
        for n, choice in enumerate(field.choices, 1)
    ]
    dialog.put([*prose_rows(field.prompt, "bold"), *choices])
    ways = ["a number" if numbers else "a choice" if choices else "", free_answer(field)]
    ways += ["" if field.required else "Enter to skip", "/decline [reason]"]
    prompt = f"Type {', '.join(filter(None, ways))}, or /later: "
    while (line := await dialog.read(prompt)) is not None:
        words = line.strip()
        command, _, reason = words.partition(" ")
        if command.lower() == "/later":
            break
        if command.lower() == "/decline":
            raise _Left(Decision(False, reason.strip()))
        if not words and not field.required:
            return None
        try:
            if words:
                return (numbers[words] if words in numbers else field.value_of(words),)
        except InputError as error:
            _put_error(error, dialog)
    raise _Left(None)


def _put_error(error: InputError, dialog: Dialog) -> None:
    dialog.put([Row("  ", literal(str(error)), "red", prose=True)])
