"""The chat's conversation, launched from its flags."""

from ergo_agent import conversation
from ergo_agent.host import Host
from ergo_runtime.runtime import Runtime

from ..commands.options import RunOptions
from ..launching import launch, saved_sessions


class Conversation(conversation.Conversation):
    def __init__(self, flags: RunOptions) -> None:
        super().__init__(flags.settings, saved_sessions())
        self.flags = flags
        self._root = flags.root and flags.root.absolute()  # a launch changes the current folder

    async def launch(self, session: str | None) -> tuple[Host, Runtime, str]:
        flags = self.flags
        cwd = self.host.project.folder if hasattr(self, "host") else flags.cwd
        return await launch(
            flags.settings, flags.agent, self._root, cwd, trust=flags.trust, session=session
        )
