"""From the content that servers send to what a model can read."""

import base64
import binascii
import json
from collections.abc import Callable, Iterable
from typing import Any

from ...images import image_fault, image_type
from ...messages import Image, Text
from ...text import excerpt, json_text

Json = dict[str, Any]
Scrub = Callable[[str], str]

MAX_CHARACTERS = 100_000
MAX_IMAGES = 8


def tool_content(result: Json, scrub: Scrub) -> list[Text | Image]:
    parts = [part_of(block) for block in listed(result.get("content"))]
    structured = result.get("structuredContent")
    if structured is not None and not any(_says(part, structured) for part in parts):
        parts.append(json_text(structured))
    return capped(parts, scrub)


def resource_content(result: Json, scrub: Scrub) -> list[Text | Image]:
    contents = listed(result.get("contents"))
    return capped([_resource(each, headed=len(contents) > 1) for each in contents], scrub)


def prompt_content(result: Json, scrub: Scrub) -> list[Text | Image]:
    """Who speaks is said only if the assistant does too."""
    messages, parts = listed(result.get("messages")), list[str | Image]()
    dialogue = any(message.get("role") != "user" for message in messages)
    for message in messages:
        parts += [f"[{message.get('role')}]"] if dialogue else []
        parts += map(part_of, listed(message.get("content")))
    return capped(parts, scrub)


def listed(value: object) -> list[Json]:
    """One object or several. Whatever else a server has put there is kept, as text."""
    items = value if isinstance(value, list) else [] if value is None else [value]
    return [i if isinstance(i, dict) else {"type": "text", "text": _text(i)} for i in items]


def part_of(block: Json) -> str | Image:
    match block:
        case {"type": "text", "text": text}:
            return _text(text)
        case {"type": "image" | "audio", "data": str(data)}:
            return _binary(data, block.get("mimeType"))
        case {"type": "resource", "resource": dict(resource)}:
            return _resource(resource, headed=True)
        case {"type": "resource_link", "uri": uri}:
            about = (block.get(key) for key in ("name", "mimeType", "description"))
            return f"[A link to the resource {', '.join(map(str, filter(None, [uri, *about])))}]"
    return json_text(block)


def capped(parts: Iterable[str | Image], scrub: Scrub) -> list[Text | Image]:
    """All the text, then the images. Secrets go first: one that is cut in two would be missed."""
    parts = list(parts)
    texts = [part for part in parts if isinstance(part, str)]
    images = [part for part in parts if isinstance(part, Image)]
    text = excerpt(scrub("\n".join(texts)), MAX_CHARACTERS)
    if len(images) > MAX_IMAGES:
        text += f"\n[{len(images) - MAX_IMAGES:,} more images are left out.]"
    return [*([Text(text)] if text or not images else []), *images[:MAX_IMAGES]]


def _resource(resource: Json, *, headed: bool) -> str | Image:
    blob = resource.get("blob")
    mime_type = resource.get("mimeType")
    body = _binary(blob, mime_type) if isinstance(blob, str) else _text(resource.get("text", ""))
    if isinstance(body, Image) or not headed:
        return body
    return f"[The resource {resource.get('uri')}]\n{body}"


def _binary(encoded: str, mime_type: object) -> str | Image:
    try:
        data = base64.b64decode(encoded)
    except (binascii.Error, ValueError):
        return f"[Data of the type {mime_type} is left out: it is not base64.]"
    if kind := image_type(data[:1024]):
        fault = image_fault(data, kind)
        return f"[Left out: {fault}]" if fault else Image(base64.b64encode(data).decode(), kind)
    if str(mime_type).startswith("text/") or str(mime_type).endswith(("json", "xml")):
        return data.decode(errors="replace")
    return f"[{len(data):,} bytes of the type {mime_type or 'unknown'} are left out.]"


def _says(part: str | Image, structured: object) -> bool:
    """Most servers repeat their structured result as text, which need not be paid for twice."""
    if not isinstance(part, str):
        return False
    if isinstance(structured, dict) and list(structured.values()) == [part]:
        return True
    try:
        return bool(json.loads(part) == structured)
    except (ValueError, RecursionError):
        return False


def _text(value: object) -> str:
    return value if isinstance(value, str) else json_text(value)
