"""From one written entry to a `ServerConfig`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from ergo_runtime.errors import InputError
from ergo_runtime.integrations.mcp.config import OAuthConfig, Sampling, ServerConfig, check_name
from ergo_runtime.providers.endpoint import SHORTEST_SECRET
from ergo_runtime.tools.environment import VARIABLE, child_environment
from ergo_runtime.written_keys import is_key

from .files import WORKSPACE_NAMES, Entry
from .secrets import written_secrets

_Scalar = str | bool | int | float
_Seconds = Annotated[float, Meta(gt=0, le=1e9)]
_Port = Annotated[int, Meta(ge=1, le=65535)]
_TYPES = {"stdio": "stdio", "local": "stdio", "sse": "sse"} | dict.fromkeys(
    ("http", "streamablehttp", "remote"), "http"
)
_UNSUPPORTED = {
    "headersHelper": "Put the header's value in a variable, and write ${NAME} under headers.",
    "envFile": "Set the variables in your shell, and write ${NAME} under env.",
}
_PUBLIC_NAME = re.compile(r"(?:^|_)(?:HOST|REGION|USER|USERNAME|EMAIL|PROJECT|ORG|DIR|FILE)$")
_ORIGIN = re.compile(r"https?://[\w.:-]+/?")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class _Ours(Struct, rename="camel", forbid_unknown_fields=True):
    trust_hints: bool = False
    sampling: Sampling = "ask"
    startup_timeout: _Seconds | None = None
    roots: list[str] | None = None


class _OAuth(Struct, rename="camel"):
    client_id: str | None = None
    client_secret: str | None = None
    scope: str | list[str] = ""
    scopes: str | list[str] = ""
    callback_port: _Port | None = None
    callback_url: str | None = None
    issuer: str | None = None
    client_metadata_url: str | None = None


class _Written(Struct, rename="camel"):
    type: str | None = None
    command: str | None = None
    args: list[_Scalar] | None = None
    env: dict[str, _Scalar] | None = None
    cwd: str | None = None
    headers: dict[str, _Scalar] | None = None
    bearer_token: str | None = None
    bearer_token_env: str | None = None
    codex_token_env: str | None = field(default=None, name="bearer_token_env_var")
    oauth: _OAuth | bool | None = None
    timeout: _Seconds | None = None
    include_tools: list[str] | None = None
    exclude_tools: list[str] | None = None
    disabled_tools: list[str] | None = None
    exposure: str | None = None
    tool_exposure: dict[str, str] | None = None
    disabled: bool = False
    enabled: bool = True
    ergo: _Ours = field(default_factory=_Ours)


class _Expander:
    """In one pass, so that a value is never expanded again. With no `env`, nothing is unset."""

    def __init__(self, env: Mapping[str, str] | None, folder: Path) -> None:
        self._checking, env = env is None, env or {}
        self._home = env.get("HOME") or os.path.expanduser("~")
        self._places = dict.fromkeys(WORKSPACE_NAMES, str(folder))
        self._places["userHome"] = self._home
        self._env, self._public = env, child_environment(env, ())
        self.secrets: set[str] = set()

    def text(self, value: _Scalar) -> str:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        if "${input:" in text:
            raise InputError("It has an ${input:…}.", "Write ${NAME}, and set that variable.")
        if "\0" in text or re.search("[\ud800-\udfff]", text):
            raise InputError("It has a character that no program takes.", "Take it out.")
        return VARIABLE.sub(self._value, text)

    def optional(self, value: str | None) -> str | None:
        return self.text(value) if value else None

    def path(self, value: _Scalar) -> str:
        at_home = isinstance(value, str) and (value == "~" or value.startswith("~/"))
        return self._home + self.text(value)[1:] if at_home else self.text(value)

    def _value(self, found: re.Match[str]) -> str:
        name, default = found[1], found[2]
        value = self._places.get(name) or self._env.get(name)
        if not value and default is not None:
            return default
        if value is None and self._checking:
            return "http://variable" if found.string.startswith(found[0]) else "1"
        if value is None:
            raise InputError(f"{name} is not set.", f"Set it, or write ${{{name}:-DEFAULT}}.")
        # Hiding a folder, a site or a user's name would garble the server's answers.
        plain = _PUBLIC_NAME.search(name) or _ORIGIN.fullmatch(value) or os.path.isdir(value)
        public = plain or name in self._places or name in self._public
        if (len(value.strip()) >= SHORTEST_SECRET or is_key(name, value)) and not public:
            self.secrets.add(value.strip())
        return value


def config_of(
    entry: Entry, env: Mapping[str, str] | None, folder: Path, token_folder: Path | None = None
) -> ServerConfig:
    """With no `env`, only to find the entry's faults. No error quotes a value."""
    try:
        check_name(entry.name)
        written = msgspec.convert(entry.keys or entry.written, _Written, strict=False)
        expand = _Expander(env, folder)
        fields = _either(entry, written, expand, folder)
        if token_folder and entry.address:
            fields["token_folder"] = str(token_folder)
            if token_folder.is_dir() and not fields["bearer_token"]:
                fields["oauth"] = fields["oauth"] or OAuthConfig()
        literal = (text for text in written_secrets(entry, {}) if len(text) >= SHORTEST_SECRET)
        secrets = sorted({*expand.secrets, *literal}, key=len, reverse=True)
        return ServerConfig(**fields, secrets=secrets, source=str(entry.path))
    except (msgspec.ValidationError, UnicodeError) as error:
        cause, fix = f"{str(error).replace('$.', '')}.", "Mend the entry."
    except InputError as error:
        cause, fix = error.cause, error.fix
    raise InputError(f"The MCP server '{entry.name}' can't be used: {cause}", fix, path=entry.path)


def _either(entry: Entry, written: _Written, expand: _Expander, folder: Path) -> dict[str, Any]:
    _refuse_the_unsupported(entry, written)
    kind = _TYPES.get(re.sub("[-_]", "", written.type.lower())) if written.type else ""
    if kind is None:
        raise InputError(f"Its type is '{written.type}'.", "Use stdio, http or sse.")
    if kind and (kind == "stdio") == bool(entry.address):
        needs = "a command" if kind == "stdio" else "a url"
        raise InputError(f"Its type is {kind}, which goes with {needs}.", "Change one of them.")
    ours, timeout = written.ergo, written.timeout
    if timeout and timeout >= 1000 and entry.path.name == ".mcp.json":  # Claude Code's unit
        timeout /= 1000
    limits = {"timeout": timeout, "startup_timeout": ours.startup_timeout}
    fields: dict[str, Any] = {name: seconds for name, seconds in limits.items() if seconds}
    # Only the user can believe a server, or let it spend without asking.
    fields["trust_hints"] = ours.trust_hints and not entry.of_project
    fields["sampling"] = "ask" if entry.of_project and ours.sampling == "allow" else ours.sampling
    fields["tool_filter"] = _tool_filter(written)
    if ours.roots is not None:
        fields["roots"] = list(map(expand.path, ours.roots))
    if written.command:
        fields |= _program(written, expand, folder)
    return fields | (_service(entry, written, expand, kind) if entry.address else {})


def _tool_filter(written: _Written) -> dict[str, bool]:
    """What is excluded stays so. Within `toolExposure`, names outrank patterns."""
    rules = [
        (name, False) for name in (written.exclude_tools or []) + (written.disabled_tools or [])
    ]
    exposures = sorted((written.tool_exposure or {}).items(), key=lambda pair: "*" in pair[0])
    shown = [(name, level != "hidden") for name, level in exposures]
    if written.include_tools is not None:
        rules += [rule for rule in shown if not rule[1]]
        rules += [*((name, True) for name in written.include_tools), ("*", False)]
    else:
        rules += [*shown, *([("*", False)] if written.exposure == "hidden" else [])]
    first: dict[str, bool] = {}
    for pattern, on in rules:
        first.setdefault(pattern, on)
    return first


def _refuse_the_unsupported(entry: Entry, written: _Written) -> None:
    for key in entry.keys.keys() & _UNSUPPORTED:
        raise InputError(f"Ergo doesn't read {key}.", _UNSUPPORTED[key])
    if entry.is_switch:  # ignoring it would offer more than its author meant to
        fix = f"Take it out, and deny those tools in settings, as mcp__{entry.name}__TOOL."
        raise InputError("A project can't hide only some tools of your own server.", fix)
    if isinstance(entry.keys.get("auth"), dict):
        fix = 'Write "Authorization": "Bearer ${NAME}" under headers.'
        raise InputError("Ergo sends no provider's key to an MCP server.", fix)
    values = {**(written.env or {}), **(written.headers or {})}
    if isinstance(written.oauth, _OAuth):
        values["clientSecret"] = written.oauth.client_secret or ""
    for key, value in values.items():
        if str(value).startswith("!") and entry.path.name == "mcp.json":  # as Pi reads it
            fix = "Put the value in a variable, and write ${NAME}."
            raise InputError(f"{key} is a !command, which Ergo doesn't run.", fix)


def _program(written: _Written, expand: _Expander, folder: Path) -> dict[str, Any]:
    env = {name: expand.text(value) for name, value in (written.env or {}).items()}
    if not all(re.fullmatch("[^=\0]+", name) for name in env):
        raise InputError("A name under env is empty, or has an '='.", 'Write "NAME": "VALUE".')
    return {
        "command": expand.path(written.command or ""),
        "args": [expand.path(word) for word in written.args or ()],
        "env": env,
        "cwd": str(folder / expand.path(written.cwd)) if written.cwd else None,
    }


def _service(entry: Entry, written: _Written, expand: _Expander, kind: str) -> dict[str, Any]:
    variable = written.bearer_token_env or written.codex_token_env
    token = expand.optional(f"${{{variable}}}" if variable else written.bearer_token)
    headers = {name: expand.text(value).strip() for name, value in (written.headers or {}).items()}
    for name, value in [*headers.items(), ("bearerToken", (token or "").strip())]:
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise InputError(f"'{name}' can't be sent as a header.", "Use one line of ASCII.")
        scheme, _, rest = value.partition(" ")
        if (name.lower(), scheme.lower()) == ("authorization", "bearer"):
            token = rest
            del headers[name]
    if token is not None and not token.strip():
        raise InputError("Its bearer token is empty.", "Set it, or take it out.")
    oauth = _OAuth() if written.oauth is True else written.oauth
    return {
        "url": expand.text(msgspec.convert(entry.address, str)).strip(),
        "sse": kind == "sse",
        "headers": headers,
        "bearer_token": token and token.strip(),
        "oauth": _oauth(oauth, expand) if oauth and not token else None,
    }


def _oauth(written: _OAuth, expand: _Expander) -> OAuthConfig:
    lists = [[each] if isinstance(each, str) else each for each in (written.scope, written.scopes)]
    scopes = " ".join(expand.text(scope) for each in lists for scope in each)
    return OAuthConfig(
        client_id=expand.optional(written.client_id),
        client_secret=expand.optional(written.client_secret),
        scopes=scopes.replace(",", " ").split(),
        redirect_port=written.callback_port,
        redirect_url=expand.optional(written.callback_url),
        issuer=expand.optional(written.issuer),
        client_metadata_url=expand.optional(written.client_metadata_url),
    )
