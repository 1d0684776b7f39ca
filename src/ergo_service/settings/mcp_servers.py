"""The MCP servers in mcp.json."""

import shutil
from collections.abc import Iterator
from contextlib import aclosing
from functools import partial
from importlib import import_module
from typing import Any, Literal

from pydantic import Field

from ergo_agent.host import Host
from ergo_agent.mcp_setup.entry import config_of
from ergo_agent.mcp_setup.files import ADDRESSES, KEY, Entry, read_document
from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import InputError, ToolError
from ergo_runtime.integrations.mcp.config import ServerConfig
from ergo_runtime.integrations.mcp.servers import Servers
from ergo_runtime.text import excerpt
from ergo_runtime.written_keys import masked, secrets_among

from .secrets import (
    Line,
    Value,
    Values,
    Words,
    as_object,
    as_words,
    as_written,
    check_program,
    refuse_to_move,
    require_local,
    scrubbed,
    unmasked,
    with_values,
)
from .sections import Form, Section, put, revision_of
from .shown import Auth, McpServerInfo, Named, Trial

_BEARER_KEYS = ("bearerToken", "bearerTokenEnv", "bearer_token_env_var")
_OF_A_PROGRAM = ("command", "args", "env", "cwd")
_OF_A_SERVICE = (*ADDRESSES, *_BEARER_KEYS, "headers", "oauth")


class McpServerForm(Form):
    transport: Literal["stdio", "http", "sse"]
    enabled: bool | None = None
    command: Line | None = None
    args: Words | None = None
    env: Values | None = None
    url: Line | None = None
    headers: Values | None = None
    auth: Auth | None = None
    bearer_token: Value | None = None
    scopes: Words | None = None
    redirect_port: int | None = Field(default=None, ge=0, le=65535)
    """0 is any free one."""
    client_id: Line | None = None
    client_secret: Value | None = None


def section(host: Host) -> Section:
    return Section("MCP server", host.home.mcp, read_document, (KEY,))


def listed(host: Host, local: bool) -> Iterator[McpServerInfo]:
    section(host).entries()  # raises if the user's file can't be read
    for server in host.mcp.servers:
        entry, oauth = server.entry, as_object(server.entry.keys.get("oauth"))
        locked = "It starts a program." if entry.words and not local else None
        web: Literal["http", "sse"] = "sse" if entry.keys.get("type") == "sse" else "http"
        scopes = [oauth.get(key) or [] for key in ("scope", "scopes")]
        scope = " ".join(each if type(each) is str else " ".join(as_words(each)) for each in scopes)
        command, *args = masked(entry.words) or [""]
        yield McpServerInfo(
            name=entry.name,
            source=str(entry.path),
            revision=None if entry.of_project else revision_of(entry.written),
            locked="It is the project's." if entry.of_project else locked,
            fault=str(server.fault) if server.fault and server.state != "disabled" else None,
            transport=web if entry.address else "stdio",
            enabled=not entry.disabled,
            command=command,
            args=args,
            env=list(as_object(entry.keys.get("env"))),
            url=masked([str(entry.address or "")])[0],
            headers=list(_headers(entry.keys, bearer=False)),
            auth=_auth(entry.keys),
            scopes=scope.replace(",", " ").split(),
            redirect_port=port if type(port := oauth.get("callbackPort")) is int else 0,
            client_id=str(oauth.get("clientId") or ""),
            has_client_secret=bool(oauth.get("clientSecret")),
        )


def save(host: Host, name: str, form: McpServerForm, local: bool) -> None:
    section(host).change(name, form.revision, partial(_revised, host, name, form, local), _secrets)


def remove(host: Host, name: str, revision: str, local: bool) -> None:
    """With its stored sign-in."""

    def check(old: dict[str, Any]) -> None:
        if old.get("command"):
            require_local(local, "A server that is a program")

    section(host).change(name, revision, check)
    shutil.rmtree(host.mcp.token_folder(_entry(host, name, {})), ignore_errors=True)


async def trial(host: Host, name: str, draft: McpServerForm | None, local: bool) -> Trial:
    """Connects to the server as it is in force, or as it would be with the `draft` saved."""

    def drafted() -> ServerConfig:
        import_module("ergo_runtime.integrations.mcp.server")  # slow, with the SDK
        if not draft:
            return host.mcp.usable(name)[1]
        written = _revised(host, name, draft, local, section(host).find(name)[1])
        return host.mcp.config_for(_entry(host, name, written))

    config = await in_thread(drafted)
    given = [*config.env.values(), *config.headers.values(), config.bearer_token, *config.secrets]
    hide = partial(scrubbed, secrets=[*given, *secrets_among([config.url or "", *config.args])])
    async with aclosing(Servers(str(host.project.folder), host.env)) as servers:
        servers.add(name, config)
        try:
            tools = await servers.tools(name)
        except ToolError as error:
            if "ergo mcp login" in str(error):
                return Trial(False, "The server asks for a sign-in.", needs_sign_in=True)
            return Trial(False, hide(str(error)))
    items = [Named(tool.own_name, excerpt(hide(tool.description), 300)) for tool in tools]
    return Trial(True, f"Connected. It has {len(tools)} tool{'s' * (len(tools) != 1)}.", items)


def _entry(host: Host, name: str, written: dict[str, Any]) -> Entry:
    return Entry(name, written, host.home.mcp, of_project=False)


def _revised(
    host: Host, name: str, form: McpServerForm, local: bool, old: dict[str, Any]
) -> dict[str, Any]:
    is_program = form.transport == "stdio"
    if is_program or old.get("command"):
        require_local(local, "A server that is a program")
    foreign = _OF_A_SERVICE if is_program else _OF_A_PROGRAM
    new = {key: value for key, value in old.items() if key not in foreign}
    if not is_program or "type" in old:
        new["type"] = form.transport
    before = _entry(host, name, old)
    (_revise_program if is_program else _revise_service)(before, new, form, local)
    if form.enabled is not None and form.enabled == before.disabled:
        put(new, {"enabled": "", "disabled": not form.enabled})
        if new.get("exposure") == "hidden" and not new.get("toolExposure"):
            del new["exposure"]
    try:
        config_of(_entry(host, name, new), None, host.project.folder)
    except InputError as error:
        raise InputError(error.cause, error.fix) from None
    return new


def _revise_program(old: Entry, new: dict[str, Any], form: McpServerForm, local: bool) -> None:
    command, *args = masked(old.words) or [""]
    typed = [(form.command or command).strip(), *(args if form.args is None else form.args)]
    command, *args = unmasked(typed, old.words)
    env, kept = with_values(new.get("env"), form.env, partial(as_written, local=local))
    put(new, {"command": command, "args": args, "env": env})
    hidden = typed != [command, *args]
    check_program(old.written, new, kept + ["the hidden arguments"] * hidden)


def _revise_service(old: Entry, new: dict[str, Any], form: McpServerForm, local: bool) -> None:
    write, auth = partial(as_written, local=local), form.auth or _auth(new)
    url = unmasked([form.url.strip()], [str(old.address)])[0] if form.url else old.address or ""
    put(new, {next((key for key in ADDRESSES if new.get(key)), "url"): url})
    headers, kept = with_values(_headers(new, bearer=False), form.headers, write)
    if auth == "bearer" and form.bearer_token is None and _auth(new) == auth:
        headers, kept = headers | _headers(new, bearer=True), [*kept, "the token"]
    else:
        put(new, dict.fromkeys(_BEARER_KEYS, ""))
        if auth == "bearer":
            headers["Authorization"] = _bearer(form.bearer_token, local)
    put(new, {"headers": headers})
    was, oauth = as_object(new.get("oauth")), as_object(new.get("oauth"))
    if auth == "oauth":
        if form.scopes is not None:
            put(oauth, {"scopes": "", "scope": " ".join(form.scopes)})
        put(oauth, {"callbackPort": form.redirect_port, "clientId": form.client_id})
        put(oauth, {"clientSecret": form.client_secret and write(form.client_secret)})
        kept += ["the client secret"] * (form.client_secret is None and "clientSecret" in oauth)
        new["oauth"] = oauth
    elif auth != _auth(old.keys):
        new.pop("oauth", None)
    if moved := url != old.address:
        refuse_to_move(kept)
    sent = [key for key in oauth if key != "clientSecret" and (moved or oauth[key] != was.get(key))]
    if any("${" in str(text) for text in [url * moved, *(oauth[key] for key in sent)]):
        require_local(local, "A value that reads a variable")


def _bearer(token: Value | None, local: bool) -> str:
    if not token:
        raise InputError("It has no bearer token.", "Give one, or choose no authentication.")
    if isinstance(token, str):
        return as_written(f"Bearer {token.strip().removeprefix('Bearer ')}", local)
    return f"Bearer {as_written(token, local)}"


def _headers(written: dict[str, Any], *, bearer: bool) -> dict[str, Any]:
    return {
        name: value
        for name, value in as_object(written.get("headers")).items()
        if f"{name}:{value}".lower().startswith("authorization:bearer ") == bearer
    }


def _auth(written: dict[str, Any]) -> Auth:
    if _headers(written, bearer=True) or any(map(written.get, _BEARER_KEYS)):
        return "bearer"
    return "none" if written.get("oauth") in (None, False) else "oauth"


def _secrets(written: dict[str, Any]) -> bool:
    words = [*as_words(written.get("args")), *(str(written.get(key)) for key in ADDRESSES)]
    named = any(map(written.get, ("env", "headers", "bearerToken")))
    return named or bool(secrets_among(words)) or "clientSecret" in as_object(written.get("oauth"))
