"""The `questionnaire` tool: a few questions for the user, put as one form."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from ..errors import ToolError
from ..events import Question
from .context import ToolContext
from .contract import tool


class Option(Struct):
    value: str
    label: str = ""


class Item(Struct, rename="camel"):
    id: Annotated[str, Meta(min_length=1, max_length=100)]
    prompt: Annotated[str, Meta(min_length=1)]
    options: Annotated[list[Option], Meta(max_length=50)] = []
    allow_other: bool = True


@tool(tier="read_only", concurrent=False)
async def questionnaire(
    context: ToolContext, questions: Annotated[list[Item], Meta(min_length=1, max_length=20)]
) -> object:
    """Ask the user, and wait for the answers. Only for what you can't find out or decide yourself.

    Args:
        questions: With `allowOther`, or with no options, the user may answer in their own words.
    """
    fields = {item.id: _field(item) for item in questions}
    if len(fields) < len(questions):
        raise ToolError("Two questions have the same id.", "Give each its own.")
    form = {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }
    return await context.put_question(Question("", form))


def _field(item: Item) -> dict[str, Any]:
    choices = [{"const": o.value, "title": o.label or o.value} for o in item.options]
    other = [{"type": "string", "minLength": 1}] if item.allow_other or not choices else []
    return {"type": "string", "title": item.prompt, "anyOf": [*choices, *other]}
