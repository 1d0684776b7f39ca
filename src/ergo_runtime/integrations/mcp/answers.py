"""Answering what a server asks in the course of a call: a form, a model's reply, or its roots."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...engine.tree import Paused
from ...errors import Declined, ErgoError, ToolError, Unanswered
from ...events import Question
from ...messages import AssistantMessage, Image, Message, Text, UserMessage, text_of
from ...providers.model import Request
from ...schema_check import check_schema
from ...text import excerpt
from ...tools.context import ToolContext
from .config import ServerConfig
from .content import Json, Scrub, listed, part_of

ELICIT, SAMPLE, ROOTS = "elicitation/create", "sampling/createMessage", "roots/list"
MAX_ASKS = 50
"""In one call."""
MAX_SAMPLED_CHARACTERS = 400_000
_CHARACTERS_A_TOKEN = 4
_RAMBLING = 20_000
_YES_OR_NO = {"type": "boolean"}


def capabilities(config: ServerConfig) -> Json:
    offered: Json = {"elicitation": {"form": {}, "url": {}}}
    if config.sampling != "deny":
        offered["sampling"] = {}
    if config.roots is None or config.roots:
        offered["roots"] = {}
    return offered


def roots(config: ServerConfig, workspace: str) -> Json:
    folders = [workspace] if config.roots is None else config.roots
    paths = [Path(workspace, folder).resolve() for folder in folders]
    return {"roots": [{"uri": path.as_uri(), "name": path.name} for path in paths]}


class Answers:
    """For one call. With no `context` it is the host's own request, and there is nobody to ask."""

    def __init__(
        self, name: str, config: ServerConfig, scrub: Scrub, context: ToolContext | None, cwd: str
    ) -> None:
        self._server, self._config, self._scrub = f"The MCP server '{name}'", config, scrub
        self._context, self._cwd = context, context.workspace.root if context else cwd
        self._asks = 0
        self.remarks: list[str] = []
        """For the model, on what the server asked and didn't get."""

    async def live(self, method: str, params: Json) -> Json:
        """An older server asks in mid-call, so the run can't pause and send the call again."""
        return await self._answer(method, params, await self._human(method, params, 0))

    async def round(self, requests: Json, number: int) -> Json:
        """The humans come first, so that no reply of the model is lost to a pause."""
        asked = {key: (r.get("method"), r.get("params") or {}) for key, r in requests.items()}
        said = {key: await self._human(*request, number) for key, request in asked.items()}
        return {key: await self._answer(*request, said[key]) for key, request in asked.items()}

    async def _human(self, method: str, params: Json, round_number: int) -> Any:
        """Their answer, or why there is none."""
        self._asks += 1
        if self._asks > MAX_ASKS:
            raise ToolError(f"{self._server} asked for input over {MAX_ASKS} times in one call.")
        if method == ELICIT:
            prompt, schema = self._form(params)
        elif method == SAMPLE and self._config.sampling == "ask":
            prompt, schema = self._consent(_request(params)), _YES_OR_NO
        else:
            return self._config.sampling == "allow"
        if round_number > 1:  # a call that goes on from here must not find an earlier answer
            schema = {**schema, "$comment": f"Round {round_number}"}
        question = Question(self._scrub(prompt), schema)
        try:
            if not self._context:
                raise Unanswered("Nobody is there.")
            return await self._context.put_question(question, live=not round_number)
        except Unanswered as silence:
            words = excerpt(question.prompt, 500)
            self.remarks.append(f"Nobody was there to answer this, and it could not wait: {words}")
            return silence
        except Declined as refusal:
            return refusal

    async def _answer(self, method: str, params: Json, said: Any) -> Json:
        if method == ROOTS:
            return roots(self._config, self._cwd)
        if method == ELICIT:
            return _filled(params, said)
        if method != SAMPLE:
            raise ToolError(f"{self._server} asked for {excerpt(str(method), 100)}, which we lack.")
        if said is not True or not self._context:
            raise ToolError(f"{self._server} was not allowed to use the model.")
        return await self._sample(self._context, params)

    def _form(self, params: Json) -> tuple[str, Json]:
        prompt = f"{self._server} asks: {excerpt(str(params.get('message', '')), 10_000)}"
        if params.get("mode") == "url":
            return f"{prompt}\nIf you trust it, open {params.get('url')} and say yes.", _YES_OR_NO
        if not (fields := _fields(params)):
            return prompt, _YES_OR_NO
        schema = check_schema(params["requestedSchema"])
        needed = [key for key in schema.get("required", ()) if "default" not in fields.get(key, ())]
        return prompt, {**schema, "type": "object", "required": needed}

    def _consent(self, request: Request) -> str:
        lines = [f"{self._server} wants the model to answer this, on the run's budget. May it?"]
        lines += [f"\n[system]\n{request.system}"] if request.system else []
        for message in request.messages:
            who = "user" if isinstance(message, UserMessage) else "assistant"
            images = sum(isinstance(part, Image) for part in message.content)
            lines.append(f"\n[{who}]{' [image]' * images}\n{text_of(message)}")
        return "\n".join(lines)

    async def _sample(self, context: ToolContext, params: Json) -> Json:
        tokens = params.get("maxTokens")
        most = _CHARACTERS_A_TOKEN * tokens if isinstance(tokens, int) and tokens > 0 else _RAMBLING
        request = _request(params, context.agents[-1])
        try:
            reply = await context.ask_model(request, most + _RAMBLING)
        except Paused:  # the agent's own next request stops the run
            raise ToolError(f"{self._server} got no reply: the budget is used up.") from None
        except ErgoError as error:
            raise ToolError(f"{self._server} got no reply from the model. {error}") from None
        cut = reply.stop_reason == "length" or len(reply.text) > most
        return {
            "role": "assistant",
            "content": {"type": "text", "text": reply.text[:most]},
            "model": reply.model,
            "stopReason": "maxTokens" if cut else "endTurn",
        }


async def ended(tasks: Sequence["asyncio.Task[Any]"]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _fields(params: Json) -> dict[str, Json]:
    match params:
        case {"requestedSchema": {"properties": dict(fields)}}:
            return {key: field if isinstance(field, dict) else {} for key, field in fields.items()}
    return {}


def _filled(params: Json, said: Any) -> Json:
    if isinstance(said, Unanswered):
        return {"action": "cancel"}
    if isinstance(said, Declined) or said is False:
        return {"action": "decline"}
    if params.get("mode") == "url":
        return {"action": "accept"}
    defaults = {key: field.get("default") for key, field in _fields(params).items()}
    given = defaults | (said if isinstance(said, dict) else {})
    return {"action": "accept", "content": {k: v for k, v in given.items() if v is not None}}


def _request(params: Json, agent: str = "") -> Request:
    """Only the server's own words: `includeContext` is never heeded."""
    if params.get("tools"):
        raise ToolError("A server may not give the model tools.")
    messages: list[Message] = []
    for message in listed(params.get("messages")):
        parts = [part_of(block) for block in listed(message.get("content"))]
        if message.get("role") == "assistant":
            messages.append(AssistantMessage([Text(p) for p in parts if isinstance(p, str)]))
        else:
            messages.append(UserMessage([Text(p) if isinstance(p, str) else p for p in parts]))
    system = str(params.get("systemPrompt") or "")
    if (
        not messages
        or len(system) + sum(len(text_of(m)) for m in messages) > MAX_SAMPLED_CHARACTERS
    ):
        limit = f"{MAX_SAMPLED_CHARACTERS:,} characters"
        raise ToolError(f"A request for the model needs messages, of up to {limit}.")
    return Request(agent, system, (), messages, is_sampling=True)
