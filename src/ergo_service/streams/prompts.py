"""A user's message as the user sees it: the words, and the files beside them."""

import base64

from ergo_runtime.attachments import heading
from ergo_runtime.messages import File, Image, Text, UserMessage

from .frames import PromptPart


def words_of(message: UserMessage) -> str:
    texts = (part for part in message.content if isinstance(part, Text))
    return "\n\n".join(part.text for part in texts if part.file_name is None)


def files_of(message: UserMessage) -> list[PromptPart]:
    found = []
    for index, part in enumerate(message.content):
        if isinstance(part, Image):
            found.append(PromptPart(index, "image", part.mime_type, ""))
        elif isinstance(part, File):
            found.append(PromptPart(index, "file", part.mime_type, part.name))
        elif part.file_name is not None:
            found.append(PromptPart(index, "text", "text/plain", part.file_name))
    return found


def content_of(message: UserMessage, file: PromptPart) -> bytes:
    part = message.content[file.index]
    if isinstance(part, Text):
        return part.text.removeprefix(heading(file.name)).encode()
    return base64.b64decode(part.data)
