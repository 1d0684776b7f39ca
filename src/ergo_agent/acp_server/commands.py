"""The /commands that an editor offers: Ergo's own, and the user's templates and skills."""

import re
from contextlib import suppress

from ergo_runtime.errors import ErgoError

from ..conversation import Conversation, own_prompts
from ..views.literal import fenced
from .wire import Json

_COMMANDS = {
    "plan": ("Change nothing until you accept a plan; alone, on or off", "task"),
    "compact": ("Replace the older messages with a summary", "what to keep"),
    "undo": ("Put back the files that the last run changed", "turn, for the last turn only"),
    "resume": ("Go on with a run that paused, stopped or crashed", ""),
}
_COMMAND = re.compile(r"\s*/(template:)?(\w+)(?:\s+(.*))?", re.DOTALL)


def available_commands(talk: Conversation) -> list[Json]:
    listed = dict(_COMMANDS)
    with suppress(ErgoError, OSError):  # using the command will say what is wrong
        for name, text in own_prompts(talk).items():
            prefix = "template:" if name[1:].lower() in _COMMANDS else ""
            listed[prefix + name[1:]] = (text, "arguments")
    return [
        {"name": name, "description": text, "input": {"hint": hint} if hint else None}
        for name, (text, hint) in listed.items()
    ]


def command_in(text: str) -> tuple[str, str]:
    """One of Ergo's own, and its argument. Else no name, and the text for the runtime."""
    if not (found := _COMMAND.fullmatch(text)) or (name := found[2].lower()) not in _COMMANDS:
        return "", text
    argument = (found[3] or "").strip()
    return ("", f"/{name} {argument}") if found[1] else (name, argument)


async def carry_out(talk: Conversation, name: str, argument: str) -> str:
    """A command that starts no run. Gives the words to show."""
    if name == "plan":
        talk.planning = not talk.planning
        return "The agent will plan first." if talk.planning else "Planning is off."
    return fenced(await talk.undo(argument)) if name == "undo" else await talk.compact(argument)
