"""Adding a server to a file, and removing one."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ergo_runtime.errors import InputError

from ..host import Host
from ..json_files import locked
from ..project import find_project
from ..trust import TrustStore
from .entry import config_of
from .files import KEY, Entry, read_document, read_entries, runs_as_program
from .secrets import written_secrets

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class NewServer:
    name: str
    target: Sequence[str]
    """A URL, or a command with its arguments."""
    env: Sequence[str] | None = None
    header: Sequence[str] | None = None
    bearer_env: str | None = None
    sse: bool = False
    client_id: str | None = None
    client_secret_env: str | None = None
    scope: Sequence[str] | None = None
    redirect_port: int | None = None
    trust_hints: bool = False
    project: bool = False
    replace: bool = False
    not_secret: bool = False


def add_server(host: Host, new: NewServer) -> Entry:
    files = host.project.mcp_files
    if new.project and new.trust_hints:
        raise InputError("Only your own file can believe a server's hints.", "Drop --project.")
    path = host.home.mcp
    if new.project:
        existing = [file for file in files if os.path.lexists(file)]
        holding = [file for file in existing if _key_in(read_document(file), new.name)]
        path = [*holding, *existing, *files][0]
    entry = Entry(new.name, _written(new, host.project.folder), path, new.project)
    config_of(entry, None, host.project.folder)
    secrets = {} if new.not_secret else written_secrets(entry, host.env)
    if secrets and new.project:
        cause = f"{', '.join(dict.fromkeys(secrets.values()))} looks like a secret,"
        fix = "Write '${NAME}' in single quotes and set that variable, or add --not-secret."
        raise InputError(f"{cause} and a project's files get shared.", fix, path=path)
    with _editing(host, entry, secret=bool(secrets)) as document:
        if (earlier := _key_in(document, new.name)) and not new.replace:
            fix = "Choose another name, or add --replace."
            raise InputError(f"There is already an MCP server '{earlier}'.", fix, path=path)
        servers = document.setdefault(KEY, {})
        if earlier and earlier != new.name:
            del servers[earlier]
        servers[new.name] = entry.written
    return entry


def remove_server(host: Host, name: str, *, project: bool) -> Entry:
    """With its stored sign-in."""
    for path in host.project.mcp_files if project else [host.home.mcp]:
        for entry in read_entries(path, of_project=project):
            if entry.name.lower() == name.lower():
                with _editing(host, entry) as document:
                    document.get(KEY, {}).pop(entry.name, None)
                shutil.rmtree(host.mcp.token_folder(entry), ignore_errors=True)
                return entry
    if other := host.mcp.find(name):
        whose, fix = ("your own", "Drop") if project else ("the project's", "Add")
        raise InputError(f"'{name}' is {whose} server.", f"{fix} --project.", path=other.entry.path)
    raise host.mcp.missing(name)


def _key_in(document: Mapping[str, Any], name: str) -> str | None:
    return next((key for key in document.get(KEY, {}) if key.lower() == name.lower()), None)


@contextmanager
def _editing(host: Host, entry: Entry, *, secret: bool = False) -> Iterator[dict[str, Any]]:
    """One writer at a time. A project that was trusted stays so: this is the user's own change."""
    target, folder = Path(os.path.realpath(entry.path)), host.project.folder
    if entry.of_project and not (host.trusted or target.is_relative_to(folder)):
        cause = f"It is a link to {target}, and the project is not trusted."
        raise InputError(cause, "Check the link, then run `ergo trust`.", path=entry.path)
    store = TrustStore(host.home.trust)
    with locked(entry.path, read_document, private=not entry.of_project) as file:
        trusted = entry.of_project and store.standing(find_project(folder)) == "trusted"
        yield file.document
        file.save(secret=secret)
        if trusted:
            store.grant(find_project(folder))


def _written(new: NewServer, folder: Path) -> dict[str, Any]:
    first, *rest = new.target
    oauth = {
        "clientId": new.client_id,
        "clientSecret": _reference(new.client_secret_env, "--client-secret-env"),
        "scope": " ".join(new.scope or ()),
        "callbackPort": new.redirect_port,
    }
    headers = dict(map(_header, new.header or ()))
    if new.bearer_env:
        headers["Authorization"] = f"Bearer {_reference(new.bearer_env, '--bearer-env')}"
    written: dict[str, Any]
    if "://" in first:
        if rest or new.env:
            raise InputError("A URL takes no arguments and no --env.", "Use --header.")
        written = {"type": "sse" if new.sse else "http", "url": first, "headers": headers}
        written["oauth"] = {key: value for key, value in oauth.items() if value not in (None, "")}
    elif headers or new.sse or any(oauth.values()):
        raise InputError("Headers and sign-ins are for a URL.", "Give a program --env NAME.")
    elif " " in first and not rest and not (folder / first).exists():
        raise InputError("The command is in one piece.", "Give its words after --, unquoted.")
    else:
        words = new.target if new.project else list(_anchored(new.target, folder))
        variables = dict(map(_variable, new.env or ()))
        written = {"command": words[0], "args": list(words[1:]), "env": variables}
    written["ergo"] = {"trustHints": True} if new.trust_hints else {}
    return {key: value for key, value in written.items() if value}


def _anchored(words: Sequence[str], folder: Path) -> Iterator[str]:
    """The user's servers start in every folder, and must not run another folder's script."""
    for place, word in enumerate(words):
        is_here = runs_as_program(place, word) and os.path.isfile(folder / word)
        yield os.path.normpath(folder / word) if is_here else word


def _reference(name: str | None, flag: str) -> str | None:
    # What isn't in capitals is more likely the secret itself, expanded by the shell.
    if name and not (_NAME.fullmatch(name) and name == name.upper()):
        raise InputError(f"{flag} takes a variable's name.", "Give one like MY_TOKEN, with no $.")
    return name and f"${{{name}}}"


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not _NAME.fullmatch(name):
        raise InputError("An --env has no name.", "Give NAME=VALUE, or NAME to pass yours on.")
    return name, value if equals else _reference(name, "--env") or ""


def _header(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([\w-]+)\s*[:=]\s*(.*)", text, re.DOTALL)):
        raise InputError("A --header has no name.", "Give 'Name: value'.")
    return found[1], found[2]
