"""The `write` tool."""

from functools import partial

from ..text import REDACTED
from .changes import Target, make_change, preview_change
from .context import ToolContext
from .contract import Preview, Reply, tool
from .listing import counted


def _preview(context: ToolContext, path: str, content: str) -> Preview:
    return preview_change(context, path, partial(_revise, content))


@tool(tier="reversible", writes="path", preview=_preview)
def write(context: ToolContext, path: str, content: str) -> Reply:
    """Create a file, or replace all of its content.
    Missing folders are created. To change part of a file, use `edit`.

    Args:
        path: The file, absolute or relative to the workspace.
        content: The whole text of the file.
    """
    return make_change(context, path, partial(_revise, content))


def _revise(content: str, target: Target) -> tuple[bytes, str]:
    data = content.encode()
    if target.data and (loss := _stand_in(target.data, data)):
        cause = f"Nothing was written: {loss}, which would be lost."
        raise target.error(cause, "Use `edit`, which keeps the rest of the file as it is.")
    verb = "Replaced" if target.exists else "Created"
    return data, f"{verb} {target.shown} ({counted(len(data), 'byte')})."


def _stand_in(old: bytes, new: bytes) -> str:
    """What a model is shown in place of a file's own bytes, it may well write back."""
    if new.count(REDACTED.encode()) > old.count(REDACTED.encode()):
        return f"{REDACTED} may stand for a key"
    if "\ufffd".encode() in new and old.decode(errors="replace").encode() != old:
        return "\ufffd stands for bytes that are not UTF-8"
    return ""
