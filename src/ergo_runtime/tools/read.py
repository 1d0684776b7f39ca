"""The `read` tool."""

import codecs
import os
from binascii import b2a_base64
from typing import Annotated, BinaryIO

from msgspec import Meta

from ..errors import ToolError
from ..images import MAX_IMAGE_BYTES, image_fault, image_type
from ..messages import Image, Text
from . import files
from .context import ToolContext
from .contract import Reply, tool
from .listing import MAX_BYTES, MAX_LINES, counted, one_line, with_notes


@tool(tier="read_only", reads="path")
def read(
    context: ToolContext,
    path: str,
    offset: Annotated[int, Meta(ge=0)] = 1,
    limit: Annotated[int, Meta(ge=1)] = MAX_LINES,
) -> Reply:
    """Read a text file, or look at an image (PNG, JPEG, GIF or WebP).
    One call gives at most 2,000 lines or 50 KB, and says where to go on.

    Args:
        path: The file, absolute or relative to the workspace.
        offset: The first line to give, counted from 1.
        limit: How many lines to give.
    """
    real = context.workspace.resolve(path)
    shown = one_line(context.workspace.shorten(real))
    digest, content, failed = files.ABSENT, list[Text | Image](), False
    with files.explained(shown):
        try:
            with files.open_regular(real, shown) as file:
                digest = files.file_digest(file)
                content = _content(file, shown, max(offset, 1), min(limit, MAX_LINES))
        except FileNotFoundError:
            # Not raised, since knowing that the file is gone lets `write` create it again.
            content, failed = [Text(str(files.missing(shown)))], True
    return Reply(content, failed, {"seen": {files.seen_key(real): digest}})


def _content(file: BinaryIO, shown: str, offset: int, limit: int) -> list[Text | Image]:
    file.seek(0)
    head = file.read(files.SNIFF_BYTES)
    if not files.is_binary(head):
        file.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
        return [Text(_excerpt(file, shown, offset, limit))]
    size = os.fstat(file.fileno()).st_size
    if kind := image_type(head):
        data = head + file.read(MAX_IMAGE_BYTES)
        if fault := image_fault(data, kind):
            raise ToolError(fault, "Make a smaller copy and read that.", path=shown)
        encoded = b2a_base64(data, newline=False).decode()
        return [Text(f"[{shown}: {kind}, {size:,} bytes]"), Image(encoded, kind)]
    return [Text(f"[{shown} is a binary file of {counted(size, 'byte')}, so it is not shown.]")]


def _excerpt(file: BinaryIO, shown: str, offset: int, limit: int) -> str:
    skipped = _skip_lines(file, offset - 1)
    lines: list[str] = []
    room, notes = MAX_BYTES, []
    while len(lines) < limit and (raw := file.readline(MAX_BYTES + 1)):
        line = raw.decode(errors="replace")
        room -= len(line.encode())
        if room >= 0:
            lines.append(line)
            continue
        file.seek(-len(raw), os.SEEK_CUR)
        if not lines:
            lines.append(line.encode()[:MAX_BYTES].decode(errors="ignore"))
            notes.append(f"Line {offset} is cut at 50 KB. `grep` can find text in the rest of it.")
            _skip_lines(file, 1)
        break
    if not lines and skipped:
        cause = f"The file has only {counted(skipped, 'line')}."
        raise ToolError(cause, "Use a smaller `offset`.", path=shown)
    text, following = "".join(lines), offset + len(lines)
    if "\ufffd" in text:
        notes.append("\ufffd may stand for bytes that are not UTF-8. `edit` keeps such bytes.")
    if file.read(1):
        notes.append(f"Lines {offset} to {following - 1}. To go on, use offset={following}.")
    return with_notes(text, *notes) or "[The file is empty.]"


def _skip_lines(file: BinaryIO, count: int) -> int:
    """Move past that many lines, however long they are. Gives how many there were."""
    skipped, unfinished = 0, False
    while skipped < count and (block := file.read(files.BLOCK_BYTES)):
        if skipped + (found := block.count(b"\n")) >= count:
            file.seek(-len(block.split(b"\n", count - skipped)[-1]), os.SEEK_CUR)
            return count
        skipped, unfinished = skipped + found, not block.endswith(b"\n")
    return skipped + unfinished
