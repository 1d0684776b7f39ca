"""The `generate_image` tool, on OpenRouter's chat completions."""

import base64
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import msgspec

from ..concurrency import in_thread
from ..errors import ToolError
from ..images import image_type
from ..messages import Usage
from ..text import excerpt
from ..tools import files
from ..tools.context import ToolContext
from ..tools.contract import tool
from .service import Service

DEFAULT_MODEL = "google/gemini-3.1-flash-image"
FOLDER = "generated-images"
MAX_REFERENCE_BYTES = 64 * 2**20  # in all
MAX_REFERENCES = 16


class _Url(msgspec.Struct):
    url: str


class _Picture(msgspec.Struct):
    image_url: _Url | str

    @property
    def data(self) -> bytes:
        """Empty unless it is a data URL: no address that a model names is fetched."""
        url = self.image_url if isinstance(self.image_url, str) else self.image_url.url
        try:
            return base64.b64decode(url.partition(";base64,")[2])
        except ValueError:
            return b""


class _Message(msgspec.Struct):
    content: Any = None
    images: list[_Picture] | None = None


class _Choice(msgspec.Struct):
    message: _Message


class _Failure(msgspec.Struct):
    code: int = 500
    message: str = ""


_Count = Annotated[int, msgspec.Meta(ge=0)]
_Dollars = Annotated[float, msgspec.Meta(ge=0)] | None


class _CostDetails(msgspec.Struct):
    upstream_inference_cost: _Dollars = None


class _Bill(msgspec.Struct):
    prompt_tokens: _Count = 0
    completion_tokens: _Count = 0
    cost: _Dollars = None
    is_byok: bool | None = None
    cost_details: _CostDetails | None = None


class _Reply(msgspec.Struct):
    choices: list[_Choice] = []
    usage: Any = None
    """Read apart, so that an odd bill doesn't lose an image that has been paid for."""
    error: _Failure | None = None


def image_tool(
    key: str,
    base_url: str = "",
    *,
    default_model: str = DEFAULT_MODEL,
    env: Mapping[str, str] = os.environ,
) -> Callable[..., Any]:
    """A `generate_image` tool. Proxies come from `env`, by default the process's."""
    advice = {
        401: "Check the key in OPENROUTER_API_KEY.",
        402: "Add credit to the account.",
        404: "Check the model's name, and OPENROUTER_BASE_URL.",
    }
    base_url = base_url or "https://openrouter.ai/api/v1"
    service = Service(
        "OpenRouter", base_url, "OPENROUTER_BASE_URL", env, key, advice, 300, 128 * 2**20
    )

    @tool(tier="external", reads="referencePaths")
    async def generate_image(
        context: ToolContext,
        prompt: str,
        model: str | None = None,
        referencePaths: Annotated[list[str], msgspec.Meta(max_length=MAX_REFERENCES)] | None = None,
    ) -> str:
        """Make an image, and save it as a new file in the workspace. Each call costs money.

        Args:
            prompt: What the image should show.
            model: An OpenRouter image model, only if the user names one.
            referencePaths: PNG, JPEG, GIF or WebP files to edit, or to take after.
        """
        if not prompt.strip():
            raise ToolError("The prompt is empty.", "Describe the image.")
        stem = "-".join(re.findall("[a-z0-9]+", prompt.lower()))[:40].rstrip("-") or "image"
        _new_path(context, stem, "png")  # refuse before the image is paid for
        references = await in_thread(lambda: list(_references(context, referencePaths or [])))
        content = [{"type": "text", "text": prompt}, *references] if references else prompt
        model = model or default_model
        body = {
            "model": model,
            "modalities": ["image", "text"],
            "messages": [{"role": "user", "content": content}],
        }
        reply = await service.ask("/chat/completions", _Reply, body=body)
        if reply.error:
            raise service.refusal(reply.error.code, reply.error.message)
        await context.charge(f"openrouter/{model}", *_billed(reply.usage))
        message = reply.choices[0].message if reply.choices else _Message()
        pictures = [picture.data for picture in message.images or ()]
        saved = await in_thread(lambda: _save(context, stem, pictures))
        if not saved:
            said = (
                f" The model said: {excerpt(str(message.content), 500)}" if message.content else ""
            )
            cause = f"OpenRouter sent no PNG, JPEG, GIF or WebP image.{said}"
            raise ToolError(cause, "Reword the prompt, or choose another model.")
        return f"Saved {', '.join(saved)}."

    return generate_image


def _billed(usage: object) -> tuple[float | None, Usage | None]:
    try:
        bill = msgspec.convert(usage, _Bill)
    except msgspec.ValidationError:
        return None, None
    if bill.is_byok and bill.cost_details:  # `cost` is then only OpenRouter's fee
        bill.cost = (bill.cost or 0) + (bill.cost_details.upstream_inference_cost or 0)
    return bill.cost, Usage(bill.prompt_tokens, bill.completion_tokens)


def _references(context: ToolContext, paths: list[str]) -> Iterator[dict[str, Any]]:
    room = MAX_REFERENCE_BYTES
    for path in map(context.workspace.resolve, paths):
        shown = context.workspace.shorten(path)
        with files.explained(shown), files.open_regular(path, shown) as file:
            data = file.read(room + 1)
        if (room := room - len(data)) < 0:
            cause = f"With it, the references come to over {MAX_REFERENCE_BYTES >> 20} MiB."
            raise ToolError(cause, "Use fewer or smaller ones.", path=shown)
        if not (kind := image_type(data[:1024])):
            cause = "This is no PNG, JPEG, GIF or WebP image."
            raise ToolError(cause, "Nothing was sent.", path=shown)
        url = f"data:{kind};base64,{base64.b64encode(data).decode()}"
        yield {"type": "image_url", "image_url": {"url": url}}


def _new_path(context: ToolContext, stem: str, extension: str) -> str:
    folder = context.workspace.spell(FOLDER)
    if os.path.islink(folder) or (os.path.exists(folder) and not os.path.isdir(folder)):
        raise ToolError("Images go here, but it is a link or a file.", "Move it.", path=FOLDER)
    path, number = os.path.join(folder, f"{stem}.{extension}"), 1
    while os.path.lexists(path):
        number += 1
        path = os.path.join(folder, f"{stem}-{number}.{extension}")
    if not context.may_write(path):
        shown = context.workspace.shorten(path)
        raise ToolError("A rule denies writing this file.", "No image was saved.", path=shown)
    return path


def _save(context: ToolContext, stem: str, pictures: Sequence[bytes]) -> list[str]:
    saved = []
    for data in pictures:
        if kind := image_type(data[:1024]):
            with files.explained(FOLDER):
                path = _claim(context, stem, kind.removeprefix("image/"))
                try:
                    files.store(path, data)
                except OSError:
                    os.unlink(path)
                    raise
            saved.append(context.workspace.shorten(path))
    return saved


def _claim(context: ToolContext, stem: str, extension: str) -> str:
    """Create an empty file under a free name, which another run may be after as well."""
    while True:
        path = _new_path(context, stem, extension)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
        except FileExistsError:
            continue
        return path
