"""What an external agent can ask of Ergo, as tools, so that each request passes the gate."""

import io
from itertools import islice
from typing import TYPE_CHECKING, Any

from ...engine.calls import MAX_RESULT_CHARACTERS
from ...errors import ToolError
from ...events import Question
from ...messages import Text
from ...tools import files
from ...tools.builtin import builtin
from ...tools.context import ToolContext
from ...tools.contract import Reply, Tool
from ...tools.listing import counted
from .config import KINDS, permit_tool, start_tool
from .terminals import run_to_its_end

if TYPE_CHECKING:
    from ...engine.agent import Agent

SIGN_IN = "sign_in"


def tools_of(agent: "Agent") -> dict[str, Tool]:
    """As they run while the agent's process is away: all that they give is in their results."""
    name = agent.member.profile.name

    def read(context: ToolContext, path: str, offset: int = 1, limit: int | None = None) -> Reply:
        text, details = exact_text(context, path, offset, limit)
        if len(text) > MAX_RESULT_CHARACTERS or agent.tree.scrub(text) != text:
            cause = "This text would have to go through the log, but is too long or holds a key."
            raise ToolError(cause, "Read other lines, or fewer.", path=path)
        return Reply([Text(text)], details=details)

    tools = [
        Tool(read, tier="read_only", reads="path"),
        builtin("write"),
        builtin("bash").done_by(run_to_its_end),
        Tool(_start, name=start_tool(name)),
        Tool(_sign_in, name=SIGN_IN, tier="read_only"),
        *(Tool(_permit, name=permit_tool(name, kind)) for kind in KINDS),
    ]
    return {tool.name: tool for tool in tools}


def exact_text(
    context: ToolContext, path: str, offset: int, limit: int | None
) -> tuple[str, dict[str, Any]]:
    """With its line ends and any BOM, since the agent may write it back."""
    resolved = context.workspace.resolve(path)
    shown = context.workspace.shorten(resolved)
    with files.explained(shown), files.open_regular(resolved, shown) as file:
        if files.is_huge(file):
            cause = f"The file is over {files.MAX_EDIT_BYTES >> 20} MiB."
            raise ToolError(cause, "Take a part of it with a command.", path=shown)
        data = file.read()
    start = min(max(offset - 1, 0), len(data))
    lines = islice(
        io.BytesIO(data), start, None if limit is None else start + min(limit, len(data))
    )
    try:
        text = b"".join(lines).decode()
    except UnicodeDecodeError:
        raise ToolError("The file is not UTF-8 text.", path=shown) from None
    return text, {"seen": {files.seen_key(resolved): files.digest_of([data])}}


def summary_of(text: str) -> Text:
    return Text(f"The agent was given {counted(len(text), 'character')}.")


async def _start(command: str, task: str, workspace_root: str, warning: str) -> str:
    return "It may be started."


async def _permit(title: str, input: Any = None, paths: Any = None, content: Any = None) -> str:
    return "Permitted, once. It is for the agent to carry it out."


async def _sign_in(context: ToolContext, methods: dict[str, str]) -> str:
    ways = "\n".join(f"{key}: {name}" for key, name in methods.items())
    schema = {"type": "string", "enum": list(methods)}
    return str(await context.put_question(Question(f"How should it sign in?\n{ways}", schema)))
