"""From a Chat Completions request to a run."""

import base64
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ergo_runtime.attachments import part_of
from ergo_runtime.errors import InputError
from ergo_runtime.messages import AssistantMessage, Message, Part, Text, UserMessage
from ergo_runtime.providers.model import ThinkingLevel
from ergo_runtime.sessions.session import PROGRAM

from ...intake import Carried
from ...streams.prompts import files_of, words_of
from ..bodies import MAX_PROMPT, Metadata, Name, NewRun

MAX_MESSAGES = 10_000
_OWN_TOOLS = "An agent runs its own tools, on the server."


class _Lenient(BaseModel):
    """Clients send many fields, such as `temperature`, that an agent's own settings decide."""

    model_config = ConfigDict(strict=True, use_attribute_docstrings=True)


class ImageUrl(_Lenient):
    url: str
    """A `data:` URL. The server fetches nothing."""


class InputAudio(_Lenient):
    data: str


class InputFile(_Lenient):
    file_data: str
    filename: Name = "file"


class ContentPart(_Lenient):
    type: Literal["text", "refusal", "image_url", "input_audio", "file"]
    text: str | None = None
    refusal: str | None = None
    image_url: ImageUrl | None = None
    input_audio: InputAudio | None = None
    file: InputFile | None = None


class ChatMessage(_Lenient):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None
    tool_calls: list[Any] | None = None


class NamedSchema(_Lenient):
    json_schema: Annotated[dict[str, Any], Field(alias="schema")]


class ResponseFormat(_Lenient):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(_Lenient):
    include_usage: bool | None = None


class ChatRequest(_Lenient):
    model: Name
    """An agent's name."""
    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    reasoning_effort: ThinkingLevel | Literal["none"] | None = None
    metadata: Metadata | None = None
    n: Literal[1] | None = None
    tools: list[Any] | None = None
    functions: list[Any] | None = None
    tool_choice: Any = None


def run_for(request: ChatRequest) -> tuple[NewRun, Carried]:
    if (request.tools or request.functions) and request.tool_choice != "none":
        raise InputError(_OWN_TOOLS, "Leave `tools` out.", code="unsupported")
    messages = [message for one in request.messages if (message := _message(one))]
    if not messages or isinstance(last := messages.pop(), AssistantMessage):
        raise InputError("The last message must be the user's, and not empty.")
    assert isinstance(last, UserMessage)
    prompt = words_of(last)
    if len(prompt) > MAX_PROMPT:
        raise InputError(f"The last message has over {MAX_PROMPT:,} characters.", "Send less.")
    run = NewRun.model_construct(
        agent=request.model,
        prompt=prompt,
        literal=True,
        thinking="off" if request.reasoning_effort == "none" else request.reasoning_effort,
        output_schema=_schema(request.response_format),
        metadata=request.metadata or {},
    )
    return run, Carried(messages, tuple(last.content[file.index] for file in files_of(last)))


def _schema(wanted: ResponseFormat | None) -> dict[str, Any] | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return {"type": "object"}
    if wanted.json_schema is None:
        raise InputError("response_format has no json_schema.")
    return wanted.json_schema.json_schema


def _message(given: ChatMessage) -> Message | None:
    if given.tool_calls or given.role in ("tool", "function"):
        raise InputError(_OWN_TOOLS, "Leave calls and their results out.", code="unsupported")
    content = given.content or ""
    parts = [Text(content)] if isinstance(content, str) else list(map(_part, content))
    if not (said := [part for part in parts if not isinstance(part, Text) or part.text.strip()]):
        return None
    if given.role == "assistant":
        return AssistantMessage([part for part in said if isinstance(part, Text)], model=PROGRAM)
    # The agent's profile stays its only system prompt.
    lead = [] if given.role == "user" else [Text("My instructions for this conversation:")]
    return UserMessage([*lead, *said])


def _part(given: ContentPart) -> Part:
    if (value := getattr(given, given.type)) is None:
        raise InputError(f"A content part of type {given.type} has no `{given.type}`.")
    match value:
        case ImageUrl(url=url) if not url.startswith("data:"):
            fix = "Send the image in a data: URL."
            raise InputError("The server fetches no addresses.", fix, code="unsupported")
        case ImageUrl(url=data):
            return _file(data, "image")
        case InputAudio(data=data):
            return _file(data, "audio")
        case InputFile(file_data=data, filename=name):
            return _file(data, name)
    return Text(value)


def _file(data: str, name: str) -> Part:
    try:
        content = base64.b64decode("".join(data.rpartition(",")[2].split()), validate=True)
    except ValueError:
        raise InputError("Its data is not base64.", path=name) from None
    return part_of(content, Path(name))
