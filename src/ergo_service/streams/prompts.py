"""A user's message as the user sees it: the words, and the files beside them."""

import base64
import re

from ergo_runtime.messages import File, Image, Text, UserMessage

from .frames import PromptPart

_TEXT_FILE = re.compile(r"The file (.{1,255}):\n\n")
"""How `ergo_runtime.attachments` heads a text file for the model."""


def words_of(message: UserMessage) -> str:
    texts = (part.text for part in message.content if isinstance(part, Text))
    return "".join(text for text in texts if not _TEXT_FILE.match(text))


def files_of(message: UserMessage) -> list[PromptPart]:
    found = []
    for index, part in enumerate(message.content):
        if isinstance(part, Image):
            found.append(PromptPart(index, "image", part.mime_type, ""))
        elif isinstance(part, File):
            found.append(PromptPart(index, "file", part.mime_type, part.name))
        elif heading := _TEXT_FILE.match(part.text):
            found.append(PromptPart(index, "text", "text/plain", heading[1]))
    return found


def content_of(message: UserMessage, file: PromptPart) -> bytes:
    part = message.content[file.index]
    if isinstance(part, Text):
        return _TEXT_FILE.sub("", part.text, count=1).encode()
    return base64.b64decode(part.data)
