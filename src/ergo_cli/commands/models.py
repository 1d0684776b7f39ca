import asyncio
import time
from typing import Annotated

import typer

from ergo_agent.choosing import Offer, offer
from ergo_agent.host import Host
from ergo_agent.model_probe import say_ok
from ergo_agent.settings import Settings, model_of, options_of
from ergo_runtime.errors import ProviderError
from ergo_runtime.messages import AssistantMessage
from ergo_runtime.providers.catalog import Catalog
from ergo_runtime.providers.model import Model
from ergo_runtime.text import excerpt

from ..output import JsonOption, note, say, say_json
from ..progress import working
from .options import BaseUrlOption, hands_over

models_command = typer.Typer()


@models_command.callback(invoke_without_command=True)
def _list(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the providers and models that you can use. Nothing is sent.

    Example: `ergo models --json`
    """
    if hands_over(context, as_json):
        return
    host = Host()
    catalog = Catalog(host.env, config=host.models)
    offers = [offer(catalog, provider) for provider in catalog.providers]
    if as_json:
        say_json(offers)
        return
    model, _ = host.model(host.layers())
    width = max(len(found.provider) for found in offers)
    for heading, group in _groups(offers).items():
        if group:
            say(heading)
            for found in group:
                say(f"  {found.provider:{width}}  {found.fix or _summary(found)}")
            say("")
    say(host.chosen or (f"Using {model}: ERGO_MODEL is set." if model else "No model is chosen."))
    say("Name any model with -m PROVIDER/ID, and try it with `ergo models test PROVIDER/ID`.")


def _groups(offers: list[Offer]) -> dict[str, list[Offer]]:
    return {
        "Ready:": [found for found in offers if found.key],
        "No key needed, if the server is up:": [
            found for found in offers if found.usable and not found.key
        ],
        "Not set up:": [found for found in offers if not found.usable],
    }


def _summary(found: Offer) -> str:
    if not found.address:
        return "local/PATH.gguf or local/OWNER/REPO[:QUANT]"
    names = ", ".join(found.models) or f"{found.provider}/ID"
    return f"{names} at {found.address}" + (f" ({found.key})" if found.key else "")


class _Progress:
    """The reply is shown whole, but a download or a dropped option is worth seeing at once."""

    def text(self, text: str) -> None:
        pass

    thinking = text

    def notice(self, text: str) -> None:
        note(text)


@models_command.command("test")
def _test(
    model: Annotated[str, typer.Argument(metavar="PROVIDER/ID", help="As `ergo models` lists it.")],
    base_url: BaseUrlOption = None,
    idle_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Give up on a model that is silent this long.")
    ] = 60,
    as_json: JsonOption = False,
) -> None:
    """Make one small call to a model, with no retry, and explain a failure.

    Example: `ergo models test anthropic/MODEL`
    """
    host = Host()
    layers = host.layers(Settings(model=model, base_url=base_url, idle_timeout=idle_timeout))
    catalog = Catalog(host.env, config=host.models)
    connected = catalog.model(
        model, base_url=model_of(layers)[1], idle_timeout=options_of(layers).idle_timeout, main=True
    )
    start = time.monotonic()
    try:
        with working(f"Waiting for {model}"):
            reply = asyncio.run(_ask(catalog, connected))
    except ProviderError as error:
        if as_json:
            say_json({"model": model, "ok": False, "error": str(error)})
        raise
    seconds = round(time.monotonic() - start, 2)
    if as_json:
        facts = {"seconds": seconds, "text": reply.text, "usage": reply.usage, "cost": reply.cost}
        say_json({"model": model, "ok": True, **facts})
        return
    say(f"{model} answered in {seconds:g} s: {excerpt(' '.join(reply.text.split()), 200)}")
    cost = "unknown" if reply.cost is None else f"${reply.cost:.6f}"
    if usage := reply.usage:
        read = usage.input + usage.cache_read + usage.cache_write
        say(f"{read} tokens in, {usage.output} out; cost {cost}.")
    else:
        say(f"The server reports no usage; cost {cost}.")


async def _ask(catalog: Catalog, model: Model) -> AssistantMessage:
    try:
        return await say_ok(model, _Progress())
    finally:
        await catalog.aclose()
