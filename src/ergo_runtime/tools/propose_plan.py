"""The tool that ends the planning of a run. It runs only once the user has accepted the call."""

from typing import Annotated

from msgspec import Meta

from ..messages import Text
from .contract import Reply, tool
from .todo import MAX_ITEMS, checklist

PLANNING = """## Plan first

The user wants to agree on a plan before anything changes. Until then you and your delegates can
only read. Investigate, then call `propose_plan`. If the user turns the plan down, revise it and
propose again. Once it is accepted, carry it out."""


@tool(tier="read_only", concurrent=False)
async def propose_plan(
    plan: Annotated[str, Meta(min_length=1)],
    steps: Annotated[list[str], Meta(min_length=1, max_length=MAX_ITEMS)],
) -> Reply:
    """Put your plan to the user, and wait for their decision.

    Args:
        plan: In Markdown: what you found, what you will change, and how you will check it.
        steps: One short line for each step. They become your todo list.
    """
    items = [{"id": n, "text": step.strip(), "done": False} for n, step in enumerate(steps, 1)]
    text = "The user accepted the plan. Carry it out, and tick off each step with `todo`."
    return Reply([Text(f"{text}\n{checklist(items)}")], details={"todos": items})
