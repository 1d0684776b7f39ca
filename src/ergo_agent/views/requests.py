"""What a human is shown of a call, a plan or a question that waits for them."""

import json
import shlex
from collections.abc import Iterator
from itertools import groupby

from ergo_runtime.events import Approval, Proposal, Question
from ergo_runtime.sessions.session import PLAN_TOOL

from .forms import Field, fields_of
from .literal import Row, literal, quoted

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_SAME_LINES = 20


def chain(agents: tuple[str, ...]) -> str:
    return " > ".join(map(literal, agents))


def is_plan(approval: Approval) -> bool:
    plan, steps = approval.arguments.get("plan"), approval.arguments.get("steps")
    return approval.tool == PLAN_TOOL and isinstance(plan, str) and isinstance(steps, list)


def heading(approval: Approval, lead: str = "") -> Row:
    if approval.question:
        wish = f"asks, through {approval.tool}:"
    elif is_plan(approval):
        wish = "proposes a plan:"
    else:
        wish = f"wants to run {approval.tool}: {approval.reason}."
    return Row("", f"{lead}{chain(approval.agents)} {literal(wish)}", "bold yellow", prose=True)


def request_rows(approval: Approval, lead: str = "") -> list[Row]:
    """All that an approver agrees to."""
    if approval.question:
        return [heading(approval, lead), *_listed_question(approval.question)]
    body = _plan_rows(approval) if is_plan(approval) else _call_rows(approval)
    rules = [Row("  ", f'"always" allows: {literal(rule)}', "cyan") for rule in approval.rules]
    return [heading(approval, lead), *body, *rules]


def proposal_rows(proposal: Proposal) -> list[Row]:
    wish = literal(f"proposes {proposal.tool}: {proposal.reason}.")
    title = Row("", f"{proposal.id}  {chain(proposal.agents)} {wish}", "bold yellow", prose=True)
    return [title, *_call_rows(proposal)]


def question_rows(question: Question) -> Iterator[Row]:
    if question.problem:
        yield from prose_rows(f"That answer was not taken: {question.problem}", "red")
    yield from prose_rows(question.prompt)


def diff_rows(diff: str) -> Iterator[Row]:
    for line, group in groupby(diff.replace("\r\n", "\n").rstrip("\n").split("\n")):
        count, style = len(list(group)), _DIFF_STYLES.get(line[:1], "")
        row = Row("    ", literal(line[:1]) + literal(line[1:]), style)
        if count > _SAME_LINES:
            yield from (row, Row("    ", f"⟨that line {count - 1:,} more times⟩", style))
        else:
            yield from [row] * count


def prose_rows(text: str, style: str = "") -> Iterator[Row]:
    return quoted(text.strip().replace("\r\n", "\n").split("\n") if text else (), style, prose=True)


def choice_text(value: object, label: str) -> str:
    """The value is what the model gets, so a label never stands in for it."""
    return literal(label if label == str(value) else f"{label} ({value})")


def _call_rows(approval: Approval | Proposal) -> Iterator[Row]:
    """A diff stands for the arguments only if it is whole."""
    arguments, diff = approval.arguments, approval.diff or ""
    cut = diff.rstrip("\n").rpartition("\n")[2].startswith("[")
    if diff and not cut and approval.tool in ("write", "edit") and "path" in arguments:
        arguments = {"path": arguments["path"]}
    for name, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        first, *more = text.split("\n")
        label = name if name.isidentifier() else json.dumps(name)
        yield Row("  ", f"{literal(label)}: {literal(first)}")
        yield from quoted(more)
    if diff:
        yield from diff_rows(diff)


def _plan_rows(approval: Approval) -> Iterator[Row]:
    """As its source, since rendered Markdown leaves things out."""
    yield from prose_rows(approval.arguments["plan"])
    yield Row("  ", "Steps:", "bold")
    for number, step in enumerate(approval.arguments["steps"], 1):
        yield Row(f"    {number}. ", literal(str(step).strip()), prose=True)


def _listed_question(question: Question) -> Iterator[Row]:
    """With the names and values that `ergo answer` takes."""
    yield from question_rows(question)
    for field in fields_of(question):
        name = f"{shlex.quote(field.name)}=" if field.name else ""
        yield Row("  ", literal(f"{name}VALUE{'' if field.required else ' (optional)'}"), "bold")
        yield from prose_rows(field.prompt)
        for value, label in field.choices:
            meaning = "" if label == str(value) else f"  ({label})"
            yield Row("    - ", literal(f"{name}{shlex.quote(str(value))}{meaning}"))
        if field.kinds:
            yield Row("    - ", f"{'or ' if field.choices else ''}{free_answer(field)}", "dim")


def free_answer(field: Field) -> str:
    """What a field takes beyond its choices."""
    names = {"string": "your own words", "boolean": "y or n", "array": "a list, with commas"}
    names |= {"integer": "a whole number", "number": "a number"}
    return " or ".join(sorted({names.get(kind, "JSON") for kind in field.kinds - {"null"}}))
