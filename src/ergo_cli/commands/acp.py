import asyncio
import os
from typing import BinaryIO

from ergo_agent.settings import budget_of, options_of, policy_of
from ergo_runtime.errors import InputError

from ..following import reserved_stdout, stop_on_signals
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

    async def main(source: BinaryIO, sink: BinaryIO) -> None:
        from ergo_agent.acp_server.launching import Launch
        from ergo_agent.acp_server.server import Server

        root = flags.root and flags.root.absolute()
        launch = Launch(flags.settings, saved_sessions(), flags.agent, root, flags.trust)
        server = Server(launch, source, sink)
        stop_on_signals(server.wire.end_input)
        await server.serve()

    with reserved_stdout() as stdout:
        # A copy with no buffer to lock, as its thread may still be blocked at the exit.
        asyncio.run(main(_reserved_stdin(), os.fdopen(os.dup(stdout.fileno()), "wb", 0)))
    os.dup2(2, 1)  # a tool's thread or exit handler may still print


def _reserved_stdin() -> BinaryIO:
    """The real stdin. A tool or a child that reads its own would eat the editor's messages."""
    source = os.fdopen(os.dup(0), "rb", 1 << 16)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return source
