"""The routes that OpenAI's clients call."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Path, Response
from fastapi.responses import StreamingResponse

from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import ErgoError, InputError
from ergo_runtime.events import ThinkingDelta
from ergo_runtime.resources.profile import name_key

from ... import intake
from ...errors import NotFound, Unavailable
from ...records import ACTIVE, RunInfo
from ..agents import offers_for
from ..context import Call, Reading, Running
from ..failures import failure
from ..replies import Json, returns
from ..runs import IdempotencyKey, cancel_run
from . import replies
from .request import ChatRequest, run_for

router = APIRouter(prefix="/v1", tags=["openai"])

_INLINE_BYTES = 100_000
_STATUSES = {"failed": 424, "stopped": 424, "cancelled": 409}
_NO_RETRY = {"X-Should-Retry": "false"}
"""A client sends its request again after an error, which would repeat the run's effects."""


class Model(msgspec.Struct):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "ergo"


class Models(msgspec.Struct):
    data: list[Model]
    object: Literal["list"] = "list"


@router.get("/models", **returns(Models))
async def list_models(call: Reading) -> Json:
    """The agents, under the names that `model` takes."""
    return Json(Models(list(map(Model, await _names(call)))))


@router.get("/models/{model}", **returns(Model))
async def get_model(call: Reading, model: Annotated[str, Path(max_length=128)]) -> Json:
    await _require_model(call, model)
    return Json(Model(model))


async def _names(call: Call) -> list[str]:
    return [offer.info.name for offer in await offers_for(call) if not offer.graph]


async def _require_model(call: Call, model: str) -> None:
    if name_key(model) not in map(name_key, await _names(call)):
        fix = "`model` names an agent, and GET /v1/models lists them."
        raise NotFound("model", model, fix, code="model_not_found")


_completion = returns(replies.Completion)
_completion["responses"][200]["content"]["text/event-stream"] = {"schema": {"type": "object"}}


@router.post("/chat/completions", **_completion)
async def create_chat_completion(
    call: Running, body: ChatRequest, idempotency_key: IdempotencyKey = ""
) -> Response:
    """Run the agent that `model` names, in a new session that begins with the earlier messages.

    A run that waits for a human has the finish reason `paused`, and its id under `ergo`.
    """
    is_small = len(await call.request.body()) < _INLINE_BYTES
    asked, carried = run_for(body) if is_small else await in_thread(lambda: run_for(body))
    kept = bool(idempotency_key)
    try:
        run, _ = await intake.submit(call.service, call.caller, asked, idempotency_key, carried)
    except Unavailable as error:  # the run may have been stored
        refusal = failure(error, call.request.scope)
        refusal.headers.update({} if kept else _NO_RETRY)
        return refusal
    except InputError:
        await _require_model(call, body.model)
        raise
    headers = {"X-Ergo-Run-Id": run.id, **_NO_RETRY}
    if body.stream:
        chunks = _chunks(call, run, body, kept)
        return StreamingResponse(chunks, headers=headers, media_type="text/event-stream")
    run = await _awaited(call, run, kept)
    if (reason := replies.finish_reason(run)) is None:
        return Json(_failure(run), _STATUSES.get(run.status, 503), headers)
    said = replies.Said("assistant", replies.pause_notice(run) if run.approvals else run.text)
    completion = replies.Completion(
        **replies.heading(run),
        object="chat.completion",
        choices=[replies.Choice(0, said, reason)],
        usage=replies.tokens_of(run),
        ergo=replies.note_of(run),
    )
    return Json(completion, headers=headers)


def _failure(run: RunInfo, cause: str = "") -> dict[str, Any]:
    if run.status in ACTIVE:
        cause, code = f"{cause or 'The server is closing.'} The run goes on.", "run-detached"
    else:
        cause, code = run.error or "", run.error_code or f"run-{run.status}"
    message = f"Run {run.id} is {run.status}. {cause}".rstrip()
    return {"error": {"message": message, "code": code}, "ergo": replies.note_of(run)}


async def _awaited(call: Call, run: RunInfo, kept: bool) -> RunInfo:
    """Until the run is at rest, or the client has left."""
    resting = asyncio.create_task(call.service.watcher.at_rest(run, call.caller, 10**9))
    leaving = asyncio.ensure_future(call.request.receive())
    try:
        await asyncio.wait((resting, leaving), return_when=asyncio.FIRST_COMPLETED)
        if resting.done():
            with suppress(ErgoError):
                return resting.result()
        elif not kept:
            await _abandon(call, run)
        return run
    finally:
        resting.cancel()
        leaving.cancel()


async def _abandon(call: Call, run: RunInfo) -> None:
    """Closing the connection is the only way that such a client has to say "stop"."""
    if not call.service.draining:
        with suppress(ErgoError):
            await cancel_run(call, run.id)


async def _chunks(call: Call, run: RunInfo, body: ChatRequest, kept: bool) -> AsyncIterator[bytes]:
    heading = replies.heading(run) | {"object": "chat.completion.chunk"}
    is_typed = body.response_format is not None and body.response_format.type != "text"
    narration = replies.Narration()

    def chunk(delta: dict[str, str], reason: str | None = None, **more: Any) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return _data({**heading, "choices": [choice], **more})

    try:
        yield chunk({"role": "assistant", "content": ""}, ergo=replies.note_of(run))
        async for frame in call.service.feeds.of_run(run, call.caller):
            if (event := frame.event) is None:
                yield b":\n\n"
            elif isinstance(event, ThinkingDelta) and not event.thread:
                yield chunk({"reasoning_content": event.text})
            elif not is_typed and (text := narration.hear(event)):
                yield chunk({"content": text})
        run = await call.service.watcher.run(run.id, call.caller)
    except ErgoError as error:
        yield _data(_failure(run, str(error)))
        return
    except (asyncio.CancelledError, GeneratorExit):
        if not kept:
            call.service.spawn(_abandon(call, run))
        raise
    if (reason := replies.finish_reason(run)) is None:
        yield _data(_failure(run, "" if call.service.draining else "It has been resumed."))
        return
    if rest := narration.conclude(replies.pause_notice(run) if run.approvals else run.text):
        yield chunk({"content": rest})
    yield chunk({}, reason, ergo=replies.note_of(run))
    if body.stream_options and body.stream_options.include_usage:
        yield _data({**heading, "choices": [], "usage": replies.tokens_of(run)})
    yield b"data: [DONE]\n\n"


def _data(value: object) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(value)
