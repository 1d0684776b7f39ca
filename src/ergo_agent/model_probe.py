"""Asking a model's server whether it works, and what it has."""

import re
from dataclasses import replace

import msgspec

from ergo_runtime.errors import InputError, ProviderError
from ergo_runtime.messages import AssistantMessage, Text, UserMessage
from ergo_runtime.providers.model import Deltas, Model, Request

_LISTED_BESIDE = re.compile(r"/(chat/completions|responses|messages|models/[^/]+:\w+)$")
_MAX_LIST_BYTES = 32 << 20


async def say_ok(model: Model, deltas: Deltas) -> AssistantMessage:
    """One small call, with no retry."""
    question = UserMessage([Text("Say OK.")])
    reply = await model.reply(Request("test", "Answer in one word.", [], [question]), deltas)
    if reply.stop_reason == "refusal" or not reply.text.strip():
        reason = reply.raw_stop_reason or reply.stop_reason
        raise ProviderError(
            f"The server took the request, but the model gave no answer (stop reason: {reason}).",
            "Check that it is a chat model, and any content filter.",
        )
    return reply


async def served_models(model: Model) -> list[str]:
    """The IDs that this model's server lists."""
    import aiohttp

    from ergo_runtime.providers.failures import decoded, http_failure
    from ergo_runtime.providers.wire import WireModel

    fix = "Type the model's ID."
    if not isinstance(model, WireModel) or not _LISTED_BESIDE.search(model.endpoint.address.path):
        raise InputError("This provider has no list of its models.", fix)
    endpoint, body = model.endpoint, bytearray()
    path = _LISTED_BESIDE.sub("/models", endpoint.address.path)
    query = endpoint.address.query.replace("alt=sse", "pageSize=1000")
    address = msgspec.structs.replace(endpoint.address, path=path, query=query)
    endpoint = replace(endpoint, address=address)
    headers = {name.lower(): v for name, v in (model.headers() | dict(endpoint.headers)).items()}
    try:
        async with aiohttp.request(
            "GET",
            endpoint.address.url,
            headers=headers,
            proxy=endpoint.proxy,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=endpoint.idle_timeout),
        ) as response:
            while data := await response.content.read(_MAX_LIST_BYTES - len(body)):
                body += data
    except (aiohttp.ClientError, OSError):  # their text may hold the proxy's password
        cause = f"There is no answer from {endpoint.address.origin}."
        raise ProviderError(cause, "Check that the server is running, and its address.") from None
    if response.status >= 300:
        raise http_failure(endpoint, response.status, response.headers, bytes(body))
    listed = decoded(bytes(body))
    if isinstance(listed, dict):
        listed = listed.get("data") or listed.get("models") or []
    if not isinstance(listed, list):
        raise ProviderError(f"{endpoint.address} gave no list of models.", fix)
    names = (each.get("id") or each.get("name") for each in listed if isinstance(each, dict))
    prefix = "models/" if "pageSize" in query else ""  # Gemini's
    return sorted({name.removeprefix(prefix) for name in names if isinstance(name, str)})
