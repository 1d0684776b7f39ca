"""A web app in which a refund waits for a human. Restart it meanwhile, and nothing is lost."""

import argparse
import socket
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from ergo_runtime import Budget, Decision, FileStore, InputError, Result, Runtime, SessionBusy

from .pages import page
from .script import script
from .tools import TOOLS


def desk(runtime: Runtime, address: str) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Your app's sign-in goes here. This only keeps other sites' pages out.
        own = f"http://{address}"
        if request.host != address or request.headers.get("Origin", own) != own:
            raise web.HTTPForbidden
        try:
            return await handler(request)
        except (InputError, SessionBusy) as error:  # such as a second click on Approve
            return page(error.cause, status=409)

    async def home(_: web.Request) -> web.Response:
        return page("How can we help?")

    async def ask(request: web.Request) -> web.Response:
        form = await request.post()
        return outcome(await runtime.start("clerk", str(form.get("text", ""))))

    async def show(request: web.Request) -> web.Response:
        waiting = await runtime.approvals(request.match_info["session"])
        return page("This waits for you." if waiting else "Nothing waits.", waiting)

    async def decide(request: web.Request) -> web.Response:
        form = await request.post()
        decisions = {str(key): Decision(button == "approve") for button, key in form.items()}
        return outcome(await runtime.resume(request.match_info["session"], decisions))

    app = web.Application(middlewares=[guard])
    app.router.add_get("/", home)
    app.router.add_post("/requests", ask)
    app.router.add_get("/requests/{session}", show)
    app.router.add_post("/requests/{session}", decide)
    app.on_cleanup.append(lambda _: runtime.aclose())
    return app


def outcome(result: Result) -> web.Response:
    if result.status == "paused":
        raise web.HTTPSeeOther(f"/requests/{result.session_id}")
    if result.status != "completed":
        return page(f"That didn't work: {result.error}", status=502)
    return page(result.text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder for the sessions and the refunds")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--model", help="PROVIDER/ID, in place of the scripted model")
    parser.add_argument("--base-url", help="where that model is served")
    flags = parser.parse_args()

    flags.data.mkdir(parents=True, exist_ok=True)
    runtime = Runtime(
        Path(__file__).parent,
        tools=TOOLS,
        store=FileStore(flags.data / "sessions"),
        cwd=flags.data,
        model=flags.model or script(),
        base_url=flags.base_url,
        budget=Budget(turns=10),
    )
    listener = socket.create_server(("127.0.0.1", flags.port))
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    print(f"http://{address}", flush=True)
    web.run_app(desk(runtime, address), sock=listener, print=None)


if __name__ == "__main__":
    main()
