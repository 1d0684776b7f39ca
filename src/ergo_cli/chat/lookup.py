"""Which command a typed line is, and which ones there are to complete."""

import os
import re

from ergo_agent.conversation import own_prompts
from ergo_agent.mcp_setup.prompts import is_prompt_command
from ergo_runtime.errors import ErgoError, InputError, did_you_mean

from .commands import COMMANDS, Command
from .conversation import Conversation
from .mcp import prompt_command, server_commands

_COMMAND = re.compile(r"\s*(/[\w:.-]+)(?:\s+(.*))?", re.DOTALL)


class Commands:
    def __init__(self, talk: Conversation) -> None:
        self._talk = talk
        self.by_name = dict(COMMANDS)
        """With its slash. One that is added here is completed and listed in /help."""

    def find(self, text: str) -> tuple[Command | None, str]:
        """With its argument. Templates, skills and paths are none: they go to the runtime."""
        if is_prompt_command(text):
            return prompt_command(text), ""
        if not (found := _COMMAND.fullmatch(text)):
            return None, ""
        if command := self.by_name.get(found[1].lower()):
            return command, (found[2] or "").strip()
        return (Command(self._refuse, ""), found[1]) if self._is_slip(found[1]) else (None, "")

    def choices(self, name: str) -> dict[str, str]:
        """What may follow this command, or with no name the commands themselves."""
        talk = self._talk
        try:
            if name:
                command = self.by_name.get(name.lower())
                return command.choices(talk) if command and command.choices else {}
            ours = {name: command.help for name, command in self.by_name.items()}
            ours |= server_commands(talk)
            own = own_prompts(talk).items()
            if talk.external:
                return ours | {f"/{k}" if k in ours else k: v for k, v in own}
            return ours | {k: v for k, v in own if k not in ours}
        except (ErgoError, OSError):  # using the command will say what is wrong
            return {}

    def _is_slip(self, typed: str) -> bool:
        name, own = typed.lower(), own_prompts(self._talk, untrusted=True)
        known = self._talk.external or name.startswith("/skill:") or name in map(str.lower, own)
        return not (known or os.path.lexists(typed))

    async def _refuse(self, _: object, name: str) -> None:
        fix = f"{did_you_mean(name, self.choices(''))}/help lists them."
        raise InputError(f"There is no command {name}.", fix)
