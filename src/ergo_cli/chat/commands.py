"""The table of /commands."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from ergo_agent.choosing import offer
from ergo_agent.conversation import MODES, own_prompts
from ergo_agent.history import find_session, list_sessions
from ergo_agent.settings import Settings, policy_of
from ergo_agent.views.wording import one_line
from ergo_runtime.errors import InputError
from ergo_runtime.providers.catalog import Catalog, split_model
from ergo_runtime.providers.table import provider_of
from ergo_runtime.resources.team import find_profile, resolve_team
from ergo_runtime.sessions.manage import fork, rename
from ergo_runtime.sessions.session import UNDER_WAY

from .conversation import Conversation
from .keys import KEYS
from .picking import pick_session

if TYPE_CHECKING:
    from .chat import Chat

Action = Callable[["Chat", str], Awaitable[None]]
Lister = Callable[[Conversation], dict[str, str]]


@dataclass(frozen=True)
class Command:
    run: Action
    """Gets the rest of the line. An `ErgoError` is shown, and the line goes back to the editor."""
    help: str
    usage: str = ""
    choices: Lister | None = None
    """The arguments to complete, each with a description."""
    at_once: bool = False
    """It doesn't wait for a run to end."""


COMMANDS: dict[str, Command] = {}


def command(
    name: str, help: str, usage: str = "", choices: Lister | None = None, *, at_once: bool = False
) -> Callable[[Action], Action]:
    def register(run: Action) -> Action:
        COMMANDS[name] = Command(run, help, usage, choices, at_once)
        return run

    return register


def displaced_templates(talk: Conversation) -> dict[str, Command]:
    """One that has a command's name is run as /template:NAME."""

    def runner(name: str) -> Action:
        return lambda chat, arguments: chat.send(f"{name} {arguments}")

    own = {} if talk.external else {name.lower(): text for name, text in own_prompts(talk).items()}
    return {f"/template:{n[1:]}": Command(runner(n), own[n]) for n in COMMANDS if n in own}


def _models(talk: Conversation) -> dict[str, str]:
    catalog = Catalog(talk.host.env, config=talk.host.models)
    offers = (offer(catalog, provider) for provider in catalog.providers)
    names = [name for found in offers if found.usable for name in found.models]
    return dict.fromkeys(filter(None, [talk.model, talk.first_model, *names]), "")


def _agents(talk: Conversation) -> dict[str, str]:
    profiles = (p for root in reversed(talk.host.roots) if root.trusted for p in root.profiles)
    return dict(sorted({profile.name: profile.description for profile in profiles}.items()))


def _sessions(talk: Conversation) -> dict[str, str]:
    found = list_sessions(talk.store, talk.host.project.folder)[:200]
    return {summary.id: summary.name or summary.prompt for summary in found}


@command("/model", "Show or change the model", "[PROVIDER/ID]", _models)
async def _model(chat: "Chat", name: str) -> None:
    talk = chat.talk
    if not name:
        return _list(chat, _models(talk), talk.model)
    catalog = Catalog(talk.host.env, config=talk.host.models)
    supplied = talk.runtime.extensions.providers if talk.runtime.extensions else {}
    provider, model_id = split_model(name, [*catalog.providers, *supplied])
    # The first provider may owe its address to a flag, and then needs no key.
    if talk.first_model and provider not in (provider_of(talk.first_model), *supplied):
        found = offer(catalog, provider, model_id)
        if not found.usable:
            raise InputError(f"{name} can't be used.", found.fix or "")
    talk.model = name
    await talk.take_stock()
    own = f", but {talk.agent} names its own: {talk.next_model}" if talk.next_model != name else ""
    return chat.say(f"The model is now {name}{own}.")


@command("/agent", "Show or change the agent", "[NAME]", _agents)
async def _agent(chat: "Chat", name: str) -> None:
    talk = chat.talk
    if not name:
        return _list(chat, _agents(talk), talk.agent)
    resolve_team(name, talk.host.roots)
    talk.agent = find_profile(name, talk.host.roots)[1].name
    return chat.say(f"The agent is now {talk.agent}.")


@command("/mode", "Show or change what runs unasked", "[MODE]", lambda _: MODES, at_once=True)
async def _mode(chat: "Chat", name: str) -> None:
    talk = chat.talk
    if name:
        remark = await talk.set_mode(policy_of([Settings(permission_mode=name)]).mode)
        return chat.say(remark or f"The mode is now {talk.policy.mode}.")
    _list(chat, MODES, talk.policy.mode)
    for kind, rules in (("Allowed", talk.policy.allow), ("Denied", talk.policy.deny)):
        if rules:
            chat.say(f"{kind}: {', '.join(rules)}")
    return None


@command("/plan", "Change nothing until you accept a plan; alone, on or off", "[TASK]")
async def _plan(chat: "Chat", task: str) -> None:
    chat.talk.planning = bool(task) or not chat.talk.planning
    if task:
        await chat.send(task)
    else:
        chat.say("The agent will plan first." if chat.talk.planning else "Planning is off.")


@command("/compact", "Replace the older messages with a summary", "[FOCUS]")
async def _compact(chat: "Chat", instructions: str) -> None:
    chat.talk.begun()
    chat.say("Compacting…", "dim")
    chat.say(await chat.talk.compact(instructions))


@command("/undo", "Put back the files that the last run changed", "[turn]", lambda _: {"turn": ""})
async def _undo(chat: "Chat", scope: str) -> None:
    chat.say(await chat.talk.undo(scope))


@command("/fork", "Go on in a copy of this session", "[ENTRY]")
async def _fork(chat: "Chat", at: str) -> None:
    talk, original = chat.talk, chat.talk.begun()
    if at and not at.isdecimal():
        raise InputError(
            f"'{at}' is not an entry's number.", f"See `ergo sessions show {original}`."
        )
    talk.session = await fork(talk.store, original, int(at) if at else None)
    if at:
        await chat.show_past()
    chat.say(f"This is now session {talk.session}. /resume {original} goes back.")


@command("/resume", "Take up a session, and its run if that has not ended", "[SESSION]", _sessions)
async def _resume(chat: "Chat", wanted: str) -> None:
    talk = chat.talk
    if not (session := find_session(talk.store, wanted) if wanted else await pick_session(chat)):
        return
    if session != talk.session:
        # This chat's --trust and "always" rules were given for this folder.
        if (folder := (await talk.store.read(session)).header.cwd) != talk.workspace.root:
            fix = f"Open it with `ergo chat --session {session}`."
            raise InputError(f"That session belongs to {folder}.", fix)
        await talk.open(session)
        await chat.show_past()
    await talk.take_stock()
    chat.say(f"This is session {session}.", "dim")
    if talk.outcome in UNDER_WAY:
        await chat.go_on()


@command("/new", "Begin a new session")
async def _new(chat: "Chat", prompt: str) -> None:
    chat.talk.session = None
    await chat.talk.take_stock()
    chat.say("This is a new session.")
    if prompt:
        await chat.send(prompt)


@command("/name", "Name this session", "NAME")
async def _name(chat: "Chat", name: str) -> None:
    if not name:
        raise InputError("/name needs a name.", "As in `/name login bug`.")
    await rename(chat.talk.store, chat.talk.begun(), name)
    chat.say(f"This session is now called {one_line(name)}.")


@command("/help", "List the commands and keys", at_once=True)
async def _help(chat: "Chat", _: str) -> None:
    commands = chat.commands.by_name
    ours = {f"{name} {found.usage}": found.help for name, found in commands.items()}
    own = {name: text for name, text in own_prompts(chat.talk).items() if name not in commands}
    for part in filter(None, (ours, own, KEYS)):
        chat.scene.gap()
        _list(chat, part)


@command("/quit", "Leave the chat", at_once=True)
async def _quit(chat: "Chat", _: str) -> None:
    chat.quit()


def _list(chat: "Chat", items: dict[str, str], current: str | None = None) -> None:
    if not items:
        return chat.say("None is set up. `ergo models` says how.")
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", no_wrap=True)
    for name, description in items.items():
        mark = "* " if name == current else "  "
        table.add_row(Text(mark + one_line(name, 60)), Text(one_line(description, 120)))
    return chat.scene.add(table)
