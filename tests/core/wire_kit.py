"""A protocol's model, made without the catalog so that a test can say all that it knows."""

import asyncio
import json
from importlib import import_module
from types import SimpleNamespace

from ergo_runtime.messages import Text, UserMessage
from ergo_runtime.providers.address import parse_address
from ergo_runtime.providers.endpoint import Endpoint, ModelInfo
from ergo_runtime.providers.model import Request, ToolSpec
from ergo_runtime.providers.pool import Pool

NOTE = ToolSpec("note", "Take a note.", {"type": "object", "properties": {}})
GO = UserMessage([Text("Go.")])
POOL = Pool()


def wire_model(module, url="http://127.0.0.1:9/v1", id="m", at_vendor=False, headers=(), **info):
    address, facts = parse_address(url, "/x"), ModelInfo(**info)
    endpoint = Endpoint(
        address, at_vendor, "k3y", "Check the key.", None, 5, (), facts, dict(headers)
    )
    return import_module(f"ergo_runtime.providers.{module}").Wire("p", id, endpoint, POOL)


def request(*messages, tools=(NOTE,), **fields):
    return Request("agent", "System.", tools, list(messages or [GO]), **fields)


def body_of(model, *messages, **fields):
    return json.loads(b"".join(model.body(request(*messages, **fields))))


def ask(model, asked, notices=None):
    notice = ([] if notices is None else notices).append

    async def main():
        try:
            return await model.reply(asked, SimpleNamespace(text=len, thinking=len, notice=notice))
        finally:
            await POOL.aclose()

    return asyncio.run(main())
