"""Settings, for an admin. They are the CLI's own files."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Path, Query

from ergo_agent.host import Host
from ergo_agent.mcp_setup.signing import sign_out
from ergo_runtime.concurrency import in_thread

from ..settings import agents, mcp_servers, models, providers
from ..settings.overview import current_host, overview
from ..settings.secrets import Line
from ..settings.shown import Overview, SignInPage, Trial
from ..settings.sign_ins import SignIns
from .bodies import Body
from .context import Administering, Call
from .replies import Json, returns

router = APIRouter(prefix="/v1/settings", tags=["settings"])

Name = Annotated[str, Path(max_length=128)]
Revision = Annotated[str, Query(min_length=1, max_length=64, description="As it was read.")]


class ProviderTrial(Body):
    model: Line = "ID"
    """Its ID, without the provider."""
    draft: providers.ProviderForm | None = None
    """Changes to try, which are not saved."""


class McpServerTrial(Body):
    draft: mcp_servers.McpServerForm | None = None


class AgentTrial(Body):
    draft: agents.AgentForm | None = None


class AgentSignIn(Body):
    method: Line


async def _changed(call: Call, change: Callable[[Host], object]) -> Json:
    host = await current_host(call.service)
    await in_thread(lambda: change(host))
    return await reload_settings(call)


def _sign_ins(call: Call) -> SignIns:
    found: SignIns = call.request.app.state.sign_ins
    return found


@router.get("", **returns(Overview))
async def get_settings(call: Administering) -> Json:
    """Providers, MCP servers and external agents, as the files have them now, without secrets."""
    return Json(await overview(call.service, call.local))


@router.post("/reload", **returns(Overview))
async def reload_settings(call: Administering) -> Json:
    """Put the files in force for new runs, as every change here does. `loadError` says why not."""
    await call.service.reload()
    return await get_settings(call)


@router.put("/default-model", **returns(Overview))
async def set_default_model(call: Administering, form: models.ModelForm) -> Json:
    """The model of runs that name none."""
    return await _changed(call, lambda host: models.save_default(host, form, call.local))


@router.put("/providers/{name}", **returns(Overview))
async def save_provider(call: Administering, name: Name, form: providers.ProviderForm) -> Json:
    """Add or change a provider in models.json. A new address needs its secrets given again."""
    return await _changed(call, lambda host: providers.save(host, name, form, call.local))


@router.delete("/providers/{name}", **returns(Overview))
async def remove_provider(call: Administering, name: Name, revision: Revision) -> Json:
    """Remove a provider from models.json."""
    return await _changed(call, lambda host: providers.remove(host, name, revision, call.local))


@router.post("/providers/{name}/test", **returns(Trial))
async def test_provider(call: Administering, name: Name, asked: ProviderTrial) -> Json:
    """Make one small request to a model, with no retry."""
    return await _try_provider(call, name, asked, models.answer)


@router.post("/providers/{name}/models", **returns(Trial))
async def list_served_models(call: Administering, name: Name, asked: ProviderTrial) -> Json:
    """Ask the provider's server which models it has."""
    return await _try_provider(call, name, asked, models.listing)


async def _try_provider(call: Call, name: str, asked: ProviderTrial, how: models.Attempt) -> Json:
    host = await current_host(call.service)
    model = f"{name}/{asked.model}"
    _, base_url = call.service.hosting.model_within(call.caller, model, call.local)
    return Json(await models.trial(host, model, base_url, asked.draft, call.local, how))


@router.put("/mcp-servers/{name}", **returns(Overview))
async def save_mcp_server(call: Administering, name: Name, form: mcp_servers.McpServerForm) -> Json:
    """Add or change a server in mcp.json. A new address needs its secrets given again."""
    return await _changed(call, lambda host: mcp_servers.save(host, name, form, call.local))


@router.delete("/mcp-servers/{name}", **returns(Overview))
async def remove_mcp_server(call: Administering, name: Name, revision: Revision) -> Json:
    """Remove a server, and delete its sign-in."""
    await _sign_ins(call).abandon(name)
    return await _changed(call, lambda host: mcp_servers.remove(host, name, revision, call.local))


@router.post("/mcp-servers/{name}/test", **returns(Trial))
async def test_mcp_server(call: Administering, name: Name, asked: McpServerTrial) -> Json:
    """Connect to a server, and list its tools."""
    host = await current_host(call.service)
    return Json(await mcp_servers.trial(host, name, asked.draft, call.local))


@router.post("/mcp-servers/{name}/sign-in", **returns(SignInPage))
async def begin_mcp_sign_in(call: Administering, name: Name) -> Json:
    """Begin an OAuth sign-in. The user has five minutes to agree on the page."""
    return Json(SignInPage(await _sign_ins(call).begin(await current_host(call.service), name)))


@router.get("/mcp-servers/{name}/sign-in", **returns(Trial))
async def get_mcp_sign_in(
    call: Administering, name: Name, wait: Annotated[float, Query(ge=0, le=10)] = 0
) -> Json:
    """How the latest sign-in went. While `needsSignIn` is true, it still waits for the user."""
    return Json(await _sign_ins(call).outcome(name, wait))


@router.delete("/mcp-servers/{name}/sign-in", **returns(Trial))
async def end_mcp_sign_in(call: Administering, name: Name) -> Json:
    """Sign out: revoke the server's tokens, and delete them."""
    await _sign_ins(call).abandon(name)
    host = await current_host(call.service)
    message = await sign_out(await in_thread(lambda: host.mcp), name)
    await call.service.reload()
    return Json(Trial(True, message))


@router.put("/agents/{name}", **returns(Overview))
async def save_external_agent(call: Administering, name: Name, form: agents.AgentForm) -> Json:
    """Add or change an external ACP agent in the user's settings.json."""
    return await _changed(call, lambda host: agents.save(host, name, form, call.local))


@router.delete("/agents/{name}", **returns(Overview))
async def remove_external_agent(call: Administering, name: Name, revision: Revision) -> Json:
    """Remove an external agent."""
    return await _changed(call, lambda host: agents.remove(host, name, revision, call.local))


@router.post("/agents/{name}/test", **returns(Trial))
async def test_external_agent(call: Administering, name: Name, asked: AgentTrial) -> Json:
    """Start an agent and open a session, with no prompt. `items` are its sign-in methods."""
    return Json(await agents.trial(await current_host(call.service), name, asked.draft, call.local))


@router.post("/agents/{name}/sign-in", **returns(Trial))
async def sign_in_external_agent(call: Administering, name: Name, asked: AgentSignIn) -> Json:
    """Have an agent sign in by one of its methods, which becomes its `authMethod`."""
    host = await current_host(call.service)
    found = await agents.trial(host, name, None, call.local, asked.method)
    if found.ok and call.local:
        await _changed(call, lambda host: agents.remember_method(host, name, asked.method))
    return Json(found)
