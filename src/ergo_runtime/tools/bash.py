"""The `bash` tool."""

import asyncio
import errno
import signal
from typing import Annotated

from msgspec import Meta

from ..errors import ToolError
from ..messages import Text
from .context import ToolContext
from .contract import Reply, tool
from .listing import with_notes
from .processes import find_program, running
from .shell_output import ShellOutput

# An editor that fails makes `git commit` stop and say so; one that succeeds would accept anything.
_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "false"),
    "GIT_MERGE_AUTOEDIT": "no",
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "NO_COLOR": "1",
    "TERM": "dumb",
}


@tool(tier="irreversible", runs="command")
async def bash(
    context: ToolContext,
    command: str,
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 120,
    unconfined: bool = False,
) -> Reply:
    """Run a shell command in the workspace.
    Each call is a new shell with no input and no terminal. You get the last 2,000 lines or 50 KB
    of its output. A job started with `&` lasts until the run ends or pauses; send its output to
    a file if you need it.

    Args:
        timeout: Seconds until the command is stopped.
        unconfined: Ask the user for a run outside the sandbox, if the sandbox was in the way.
    """
    if not command.strip() or "\0" in command:
        raise ToolError("The command is empty or holds a NUL character.", "Send plain text.")
    shell = find_program("bash", context.env) or find_program("bash", {}) or "/bin/sh"
    output = ShellOutput(context.progress, context.env.get("TMPDIR"))
    try:
        async with (
            running(
                [shell, "-c", "--", command],
                context.workspace.root,
                {**context.env, **_UNATTENDED},
                merge_errors=True,
                outlive_until=context.cleanup,
            ) as child,
            asyncio.timeout(timeout),
        ):
            async for chunk in child.chunks():
                output.add(chunk)
        failure = _failure(child.status or 0)
    except TimeoutError:
        failure = (
            f"Timed out after {timeout:g} s and was stopped. Raise `timeout` if it needs more."
        )
    except OSError as error:
        fix = "Check that the working folder still exists."
        if error.errno == errno.E2BIG:
            fix = "Put the text in a file with `write`, and use that."
        raise ToolError(f"The shell did not start: {error.strerror}.", fix) from None
    finally:
        text = context.partial_output = output.finish()
    details = {"saved": output.saved_path} if output.saved_path else None
    return Reply([Text(with_notes(text, failure) or "[No output.]")], bool(failure), details)


def _failure(status: int) -> str:
    if status >= 0:
        return f"Exit code {status}." if status else ""
    names = {int(number): number.name for number in signal.Signals}
    return f"Ended by signal {names.get(-status, -status)}."
