"""Models from an extension's provider, which may be written against another copy of the core."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import msgspec
from msgspec.structs import replace

from ..errors import InputError, ProviderError
from ..messages import AssistantMessage
from ..providers.model import Deltas, Model, Request

_OUR_CORE = __name__.rsplit(".", 2)[0]


def supplied_model(core: str, provider: str, make: Callable[[str], Model], model_id: str) -> Model:
    name = f"{provider}/{model_id}"
    try:
        model = make(model_id)
    except Exception as error:
        raise InputError(f"{name} can't be used: {type(error).__name__}: {error}") from error
    if not callable(getattr(model, "reply", None)):
        fix = "The provider must be a plain function that returns an object with `reply`."
        raise InputError(f"{name} is not a model.", fix)
    return _Supplied(model, name, core)


class _Supplied:
    def __init__(self, model: Model, name: str, core: str) -> None:
        self._model, self._name, self._core = model, name, core

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def reply(self, request: Request, deltas: Deltas) -> AssistantMessage:
        ask = self._model.reply if self._core == _OUR_CORE else self._translated
        reply = await ask(request, deltas)
        reply.model = self._name  # for the books
        return reply

    async def _translated(self, request: Request, deltas: Deltas) -> AssistantMessage:
        """Each copy of the core has classes of its own, and tells messages apart by them."""
        messages, errors = (import_module(f"{self._core}.{m}") for m in ("messages", "errors"))
        theirs = [_converted(message, messages.Message) for message in request.messages]
        try:
            reply = await self._model.reply(replace(request, messages=theirs), deltas)
        except errors.ProviderError as error:
            ours = ProviderError(error.cause, error.fix)
            vars(ours).update(vars(error))
            raise ours from None
        converted: AssistantMessage = _converted(reply, AssistantMessage)
        return converted


def _converted(message: object, kind: Any) -> Any:
    return msgspec.convert(msgspec.to_builtins(message), kind)
