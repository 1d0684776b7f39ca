"""The `todo` tool. The list lives in the log: each result holds the whole of it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ..errors import ToolError
from ..messages import Text
from .context import ToolContext
from .contract import Reply, tool

MAX_ITEMS = 250


@tool(tier="read_only", concurrent=False)
async def todo(
    context: ToolContext,
    action: Literal["list", "add", "toggle", "clear"],
    text: str | None = None,
    id: int | None = None,
) -> Reply:
    """Keep a checklist for work that has several steps.

    Args:
        text: The item, for `add`.
        id: The item's number, for `toggle`.
    """
    items = list(context.todos)
    if action == "add":
        if not text or not text.strip():
            raise ToolError("`add` needs `text`.")
        if len(items) >= MAX_ITEMS:
            raise ToolError(
                f"The list is full, at {MAX_ITEMS} items.", "Clear it, or add larger steps."
            )
        items = [*items, {"id": len(items) + 1, "text": text.strip(), "done": False}]
    elif action == "toggle":
        if id is None or not 1 <= id <= len(items):
            raise ToolError(f"There is no item {id}.", f"The list has {len(items)}.")
        items = [{**item, "done": item["done"] != (item["id"] == id)} for item in items]
    elif action == "clear":
        items = []
    return Reply([Text(checklist(items) or "The list is empty.")], details={"todos": items})


def checklist(items: Sequence[Mapping[str, Any]]) -> str:
    return "\n".join(f"[{'x' if i['done'] else ' '}] {i['id']}. {i['text']}" for i in items)
