"""The values that a shell completes. Finding them reads files, and runs nothing of a project's."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from ergo_runtime.errors import ErgoError

if TYPE_CHECKING:
    from ergo_agent.host import Host

Completer = Callable[[typer.Context, str], list[tuple[str, str]]]
Found = Iterator[tuple[str, str]]
"""Each value, with a hint that zsh and fish show beside it."""

# These texts come from projects and models, and zsh evaluates what it is given.
_PLAIN_VALUE = re.compile(r"[\w@][\w.,@/+-]*")
_NOT_PLAIN = re.compile(r"[^\w.,/?-]+")
_HINT_LENGTH = 60


def _completer(find: Callable[[typer.Context], Iterable[tuple[str, str]]]) -> Completer:
    def complete(context: typer.Context, incomplete: str) -> list[tuple[str, str]]:
        found: dict[str, str] = {}
        with suppress(ErgoError, OSError):  # the command will say what is wrong
            found.update(find(context))
        return [
            (value, _NOT_PLAIN.sub(" ", hint[:_HINT_LENGTH]).strip())
            for value, hint in found.items()
            if value.startswith(incomplete) and _PLAIN_VALUE.fullmatch(value)
        ]

    return complete


def one_of(*values: str) -> Completer:
    return _completer(lambda _: ((value, "") for value in values))


def several_of(*values: str) -> Completer:
    """For a list with commas."""

    def complete(context: typer.Context, incomplete: str) -> list[tuple[str, str]]:
        before, comma, _ = incomplete.rpartition(",")
        left = (before + comma + value for value in values if value not in before.split(","))
        return one_of(*left)(context, incomplete)

    return complete


def _host(context: typer.Context) -> "Host":
    from ergo_agent.host import Host

    root, cwd = (context.params.get(name) for name in ("root", "cwd"))
    return Host(cwd and Path(cwd).expanduser(), root and Path(root).expanduser())


@_completer
def agents(context: typer.Context) -> Found:
    from ergo_agent.indexed_root import agent_names

    return ((name, "") for root in _host(context).roots for name in agent_names(root))


@_completer
def graphs(context: typer.Context) -> Found:
    from ergo_agent.graphs import graph_paths

    return ((path.stem, "") for root in _host(context).roots for path in graph_paths(root.path))


def agents_and_graphs(context: typer.Context, incomplete: str) -> list[tuple[str, str]]:
    return agents(context, incomplete) + graphs(context, incomplete)


@_completer
def packages(context: typer.Context) -> Found:
    from ergo_agent.lock import read_lock, user_lock

    host = _host(context)
    locks = (host.project.lock, user_lock(host.home))
    return ((name, pin.edition) for lock in locks for name, pin in read_lock(lock).items())


@_completer
def mcp_servers(context: typer.Context) -> Found:
    return ((server.entry.name, "") for server in _host(context).mcp.servers)


@_completer
def sessions(context: typer.Context) -> Found:
    """This folder's, by name where they have one that can be typed as it is."""
    from ergo_agent.history import list_sessions

    from ..launching import saved_sessions

    for each in list_sessions(saved_sessions(), Path(context.params.get("cwd") or ".")):
        yield each.name if _PLAIN_VALUE.fullmatch(each.name) else each.id, each.prompt


@_completer
def approvals(_: typer.Context) -> Found:
    import asyncio

    from ergo_agent.history import open_approvals

    from ..launching import saved_sessions

    return ((each.id, each.tool) for each in asyncio.run(open_approvals(saved_sessions()))[0])


@_completer
def proposals(_: typer.Context) -> Found:
    import asyncio

    from ergo_agent.history import open_proposals

    from ..launching import saved_sessions

    return ((each.id, each.tool) for each in asyncio.run(open_proposals(saved_sessions()))[0])
