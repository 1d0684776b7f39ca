"""/mcp, and servers' prompts as commands."""

import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ergo_agent.host import Host
from ergo_agent.mcp_setup.prompts import PREFIX, command_of, expand_prompt, find_prompt, usage_of
from ergo_agent.mcp_setup.signing import sign_out
from ergo_runtime.errors import ErgoError, InputError, did_you_mean

from .commands import Command, command
from .conversation import Conversation

if TYPE_CHECKING:
    from .chat import Chat

_ACTIONS = {
    "list": "Show the servers",
    "add": "Add one, as `ergo mcp add` does",
    "remove": "Remove one",
    "reconnect": "Read the files again, and restart one or all",
    "login": "Sign in to one",
    "logout": "Sign out of one",
}


def _choices(talk: Conversation) -> dict[str, str]:
    names = sorted({server.entry.name for server in talk.host.mcp.servers})
    named = (f"{action} {name}" for action in list(_ACTIONS)[2:] for name in names)
    return _ACTIONS | dict.fromkeys(named, "")


@command("/mcp", "List, add, remove or reconnect MCP servers", "[ACTION]", _choices)
async def _mcp(chat: "Chat", line: str) -> None:
    from ergo_agent.mcp_setup.editing import NewServer, remove_server

    from .. import mcp_actions

    talk = chat.talk
    try:
        action, *words = shlex.split(line) or ["list"]
    except ValueError:
        raise InputError("A quote is not closed.", "Close it.") from None
    if (action := action.lower()) not in _ACTIONS:
        fix = f"{did_you_mean(action, _ACTIONS)}It takes {', '.join(_ACTIONS)}."
        raise InputError(f"/mcp doesn't take '{action}'.", fix)
    if action == "list":
        return _show(chat)
    host, again = _reread(talk), []
    if action == "reconnect":
        again = [host.mcp.usable(name)[0] for name in words] or list(host.mcp.configs)
    elif action == "add":
        new = NewServer(**_parse(action, words))
        done, warnings = mcp_actions.add(host, new, lambda: _reread(talk))
        chat.say(done)
        for warning in warnings:
            chat.say(f"warning: {warning}", "yellow")
        again = [new.name]
    elif action == "remove":
        given = _parse(action, words)
        entry = remove_server(host, given["name"], project=given["project"])
        chat.say(f"Removed {entry.name} from {entry.path}.")
    elif action == "login":
        given = _parse(action, words)
        browser = not given["no_browser"]
        chat.say(await mcp_actions.sign_in(host, given["name"], chat.say, browser=browser))
        again = [host.mcp.usable(given["name"])[0]]
    else:
        chat.say(await sign_out(host.mcp, _parse(action, words)["name"]))
    await _catch_up(talk, again)
    return _show(chat)


def _parse(action: str, words: list[str]) -> dict[str, Any]:
    """With the options of `ergo mcp ACTION`."""
    import typer

    from ..commands.mcp import mcp_command

    group: Any = typer.main.get_command(mcp_command)
    try:
        return dict(group.commands[action].make_context(action, words, help_option_names=[]).params)
    except Exception as error:  # typer doesn't export its class of usage errors
        if not hasattr(error, "format_message"):
            raise
        raise InputError(error.format_message(), f"See `ergo mcp {action} --help`.") from None


def _reread(talk: Conversation) -> Host:
    """The files may have changed, and so trust may have lapsed."""
    return Host(talk.host.project.folder, trust=talk.flags.trust, env=talk.host.env)


async def _catch_up(talk: Conversation, again: list[str]) -> None:
    """Make the runtime's servers those of the files, and start the ones in `again` anew."""
    talk.host.mcp = _reread(talk).mcp
    servers, wanted = talk.runtime.mcp, talk.host.mcp.configs
    for name, config in list(servers.configs.items()):
        if name in again or wanted.get(name) != config:
            await servers.remove(name)
    for name in wanted.keys() - servers.configs.keys():
        servers.add(name, wanted[name])
    if starting := [name for name in again if name in wanted]:
        await servers.connect(*starting)


def _show(chat: "Chat") -> None:
    from ..views.mcp_servers import server_lines, server_rows

    host = chat.talk.host
    for fault in host.mcp.broken:
        chat.say(f"warning: {fault}", "yellow")
    rows = server_rows(host.mcp, host.env, chat.talk.runtime.mcp.status())
    chat.say("\n".join(server_lines(rows)) or "There are no MCP servers. /mcp add adds one.")
    if any(row["state"] == "untrusted" for row in rows):
        chat.say("Read the project's, run `ergo trust`, then type /mcp reconnect.", "yellow")


def prompt_command(text: str) -> Command:
    """For a line that starts with /mcp:."""

    async def run(chat: "Chat", _: str) -> None:
        prompt, images = await expand_prompt(chat.talk.host, chat.talk.runtime, text)
        await chat.send(prompt, served=images)

    return Command(run, "")


def server_commands(talk: Conversation) -> dict[str, str]:
    names = talk.runtime.mcp.configs if talk.host.has_mcp_files else ()
    return {f"{PREFIX}{name}:": f"The prompts of the MCP server {name}" for name in names}


async def prompt_choices(talk: Conversation, before: str) -> tuple[str, dict[str, str]]:
    """The word being typed after /mcp:SERVER:, and what it may become. It starts that server."""
    typed, space, arguments = before.partition(" ")
    with suppress(ErgoError):  # using the command will say what is wrong
        if space:
            prompt, _ = await find_prompt(talk.host, talk.runtime, typed)
            left = (each for each in prompt.arguments if f" {each.name}=" not in before)
            return arguments.rpartition(" ")[2], {f"{a.name}=": a.description for a in left}
        prompts = await talk.runtime.mcp.prompts(talk.host.mcp.usable(typed.split(":")[1])[0])
        return typed, {command_of(p): f"{usage_of(p)} {p.description}" for p in prompts}
    return "", {}
