"""Putting a request to the user: as a permission request, a form, or plain words."""

import os
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from ergo_runtime.errors import InputError
from ergo_runtime.events import Approval, Decision

from ..views import wording
from ..views.elicitation import answer_from_form, form_schema
from ..views.forms import Field, answer_from_values, fields_of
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


class Withdrawn(Exception):
    """The client has cancelled the turn that the request belongs to."""


async def _choose(editor: Editor, card: Json, names: dict[str, str]) -> str | None:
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
    kind = await _choose(editor, card, {"allow_once": yes, **always, "reject_once": no})
    return None if kind is None else Decision(kind != "reject_once", always=kind == "allow_always")


async def ask_to_go_on(editor: Editor) -> bool:
    card = {"toolCallId": f"resume_{os.urandom(8).hex()}", "title": "The last run did not end"}
    names, wanted = {"allow_once": "Go on with it", "reject_once": "Leave it"}, False
    editor.update("tool_call", **card, status="pending")
    try:
        with suppress(Withdrawn):
            wanted = await _choose(editor, card, names) == "allow_once"
    finally:
        status = "completed" if wanted else "failed"
        editor.update("tool_call_update", toolCallId=card["toolCallId"], status=status)
    return wanted


async def ask_by_form(editor: Editor, calls: Calls, approval: Approval) -> Decision | None:
    question = approval.question
    assert question
    schema = form_schema(question, _choices)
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
        content = answer.get("content") or {}
        if answer.get("action") != "accept" or not isinstance(content, dict):
            return None
        filled = {key: value for key, value in content.items() if value != ""}
        try:
            return Decision(True, answer=answer_from_form(question, filled))
        except InputError as error:
            question = replace(question, problem=str(error))
    return None


def _choices(field: Field) -> Json:
    return {"oneOf": [{"const": str(c[0]), "title": choice_text(*c)} for c in field.choices]}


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
                return Decision(True, answer=answer_from_values(self._question, values))
        except InputError as error:
            self._question = replace(self._question, problem=str(error))
        return None
