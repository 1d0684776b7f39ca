"""Putting a request to the user: as a permission request, a form, or plain words."""

from typing import Any

from msgspec.structs import replace

from ergo_runtime.errors import InputError
from ergo_runtime.events import Approval, Decision, Question
from ergo_runtime.schema_check import misfit

from ..views import wording
from ..views.forms import Field, fields_of
from ..views.literal import Row, literal
from ..views.requests import (
    chain,
    choice_text,
    free_answer,
    heading,
    is_plan,
    prose_rows,
    question_rows,
    request_rows,
)
from .calls import Calls
from .diffs import OLD
from .editor import Editor, text_content
from .transcript import rows_block
from .wire import Json

_FORM_TRIES = 3
_TYPED = ("boolean", "integer", "number")


class Withdrawn(Exception):
    """The client has cancelled the turn that the request belongs to."""


async def choose(editor: Editor, card: Json, names: dict[str, str]) -> str | None:
    """`names` has the label for each kind of option. None for an answer that wasn't offered."""
    options = [{"optionId": kind, "kind": kind, "name": name} for kind, name in names.items()]
    answer = await editor.request("session/request_permission", toolCall=card, options=options)
    match answer.get("outcome"):
        case {"outcome": "selected", "optionId": str(kind)} if kind in names:
            return kind
        case {"outcome": "cancelled"}:
            raise Withdrawn
    return None


async def ask_permission(editor: Editor, calls: Calls, approval: Approval) -> Decision | None:
    call = calls.call_of(approval)
    diff = calls.diff(call, approval.diff, OLD)
    # Where the editor draws the change, that stands for the arguments.
    shown = replace(approval, arguments={"path": diff[0]["path"]}, diff=None) if diff else approval
    card = calls.card(call) | {
        "title": f"{chain(approval.agents)}: {literal(wording.call_summary(call))}",
        "status": "pending",
        "content": [*diff, text_content(rows_block(request_rows(shown)))],
    }
    yes, no = ("Accept the plan", "Keep planning") if is_plan(approval) else ("Allow", "Reject")
    rules = literal(", ".join(approval.rules))
    always = {"allow_always": f"Allow {rules} for this session"} if rules else {}
    kind = await choose(editor, card, {"allow_once": yes, **always, "reject_once": no})
    return None if kind is None else Decision(kind != "reject_once", always=kind == "allow_always")


async def ask_by_form(editor: Editor, calls: Calls, approval: Approval) -> Decision | None:
    question = approval.question
    assert question
    fields = {field.name or "answer": field for field in fields_of(question)}
    schema = {
        "type": "object",
        "properties": {name: _property(field) for name, field in fields.items()},
        "required": [name for name, field in fields.items() if field.required],
    }
    for _ in range(_FORM_TRIES):
        answer = await editor.request(
            "elicitation/create",
            mode="form",
            toolCallId=calls.call_of(approval).id,
            message="\n".join(row.text for row in (heading(approval), *question_rows(question))),
            requestedSchema=schema,
        )
        if answer.get("action") in ("decline", "cancel"):
            return Decision(False)
        if answer.get("action") != "accept" or not isinstance(answer.get("content") or {}, dict):
            return None
        try:
            values = {
                fields[name].name: fields[name].value_of(value) if isinstance(value, str) else value
                for name, value in (answer.get("content") or {}).items()
                if name in fields and value not in ("", None)
            }
            return _answer(question, values)
        except InputError as error:
            question = replace(question, problem=str(error))
    return None


def _property(field: Field) -> Json:
    """A form is flat, so what it has no type for is typed in as words."""
    kinds, title = field.kinds - {"null"}, {"title": field.prompt or "Answer"}
    if field.choices and not kinds:
        choices = [
            {"const": str(value), "title": choice_text(value, name)}
            for value, name in field.choices
        ]
        return {"type": "string", "oneOf": choices, **title}
    if not field.choices and len(kinds) == 1 and min(kinds) in _TYPED:
        return {"type": min(kinds), **title}
    ways = [*(choice_text(*choice) for choice in field.choices), free_answer(field)]
    return {"type": "string", "description": f"Type {', or '.join(ways)}.", **title}


def _answer(question: Question, values: dict[str, Any]) -> Decision:
    answer = values.get("", values)
    if fault := misfit(answer, question.schema):
        raise InputError(f"That doesn't fit: {fault}")
    return Decision(True, answer=answer)


class Interview:
    """For a client without forms: each field ends a turn, and the next prompt answers it.

    Permission options would make neater buttons, but clients that approve all would press them.
    """

    def __init__(self, approval: Approval) -> None:
        assert approval.question
        self.approval, self._question = approval, approval.question
        self._fields = fields_of(self._question)
        self._values: dict[str, Any] = {}
        self._at = 0

    def next_question(self) -> str:
        field, count = self._fields[self._at], len(self._fields)
        rows = [heading(self.approval), *question_rows(self._question), *prose_rows(field.prompt)]
        rows += [Row("    - ", choice_text(*choice)) for choice in field.choices]
        ways = ["a choice" if field.choices else "", free_answer(field)]
        ways += ["" if field.required else "`skip`", "`decline`"]
        place = f"Question {self._at + 1} of {count}. " if count > 1 else ""
        return f"{rows_block(rows)}\n\n{place}Reply with {', or '.join(filter(None, ways))}."

    def take(self, words: str) -> Decision | None:
        """None while there is more to ask."""
        field, word = self._fields[self._at], words.strip().lower()
        if word.lstrip("/") == "decline":
            return Decision(False)
        try:
            if field.required or word != "skip":
                self._values[field.name] = field.value_of(words.strip())
            self._question = replace(self._question, problem="")
            self._at = (self._at + 1) % len(self._fields)
            if not self._at:
                values, self._values = self._values, {}
                return _answer(self._question, values)
        except InputError as error:
            self._question = replace(self._question, problem=str(error))
        return None
