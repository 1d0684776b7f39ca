import asyncio
import os

from ergo_agent.settings import budget_of, options_of, policy_of
from ergo_agent.stdio import Channel, take_stdio
from ergo_runtime.errors import InputError

from ..following import stop_on_signals
from ..launching import saved_sessions
from ..output import note
from . import options


@options.with_run_options
def acp_command(flags: options.RunOptions) -> None:
    """Serve an agent to an editor, over the Agent Client Protocol on stdio.

    The editor starts it: put the command in the editor's settings.

    Example: `ergo acp -a reviewer -m anthropic/MODEL`
    """
    if flags.cwd:
        raise InputError("The editor names each session's folder.", "Leave out --cwd.")
    for check in (policy_of, options_of, budget_of):
        check([flags.settings])
    if os.isatty(0):
        note("Waiting for an editor on standard input. To talk yourself, use `ergo chat`.")

    async def main(channel: Channel) -> None:
        from ergo_agent.acp_server.launching import Launch
        from ergo_agent.acp_server.server import Server

        root = flags.root and flags.root.absolute()
        launch = Launch(flags.settings, saved_sessions(), flags.agent, root, flags.trust)
        server = Server(launch, channel)
        stop_on_signals(server.wire.end_input)
        await server.serve()

    asyncio.run(main(take_stdio()))
