"""The `bash` tool."""

import asyncio
import errno
import signal
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from ..errors import ToolError
from ..messages import Text
from .context import ToolContext
from .contract import Reply, tool
from .listing import with_notes
from .processes import find_program, running
from .shell_output import ShellOutput

if TYPE_CHECKING:
    from ..permissions.sandbox.confinement import Confinement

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
    a file if you need it. In a sandbox, jobs and /tmp last only for the call.
    To search, use the `grep` tool or `rg`: `grep -r` opens secret files, so it may have to wait.

    Args:
        timeout: Seconds until the command is stopped.
        unconfined: Ask the user for a run outside the sandbox, if the sandbox was in the way.
    """
    output = ShellOutput(
        context.progress,
        context.env.get("TMPDIR"),
        owner=context.workspace.root,
        may_save=context.may_save,
    )
    return await run_line(context, command, timeout, output)


async def run_line(
    context: ToolContext, command: str, timeout: float, output: ShellOutput
) -> Reply:
    if not command.strip() or "\0" in command:
        raise ToolError("The command is empty or holds a NUL character.", "Send plain text.")
    shell = find_program("bash", context.env, outside=context.workspace.root)
    shell = shell or find_program("bash", {}) or "/bin/sh"
    argv, notes = [shell, "-c", "--", command], []
    try:
        if context.confined:
            from ..permissions.sandbox.confinement import confinement

            async with confinement(context) as sandbox:
                failure = await _run(context, argv, timeout, output, sandbox)
            if failure or sandbox.note:
                notes = [sandbox.note, sandbox.advice]
        else:
            failure = await _run(context, argv, timeout, output, None)
    finally:
        text = context.partial_output = output.finish()
    details: dict[str, object] = {"confined": True} if context.confined else {}
    if output.saved_path:
        details["saved"] = output.saved_path
    text = with_notes(text, failure, *notes) or "[No output.]"
    return Reply([Text(text)], bool(failure or notes), details or None)


async def _run(
    context: ToolContext,
    argv: list[str],
    timeout: float,
    output: ShellOutput,
    sandbox: "Confinement | None",
) -> str:
    """Gives the cause of a failure, or nothing."""
    try:
        async with (
            running(
                [*sandbox.argv, *argv] if sandbox else argv,
                context.workspace.root,
                {**(sandbox.env if sandbox else context.env), **_UNATTENDED},
                merge_errors=not sandbox,
                outlive_until=context.cleanup,
                is_sandbox=bool(sandbox),
            ) as child,
            asyncio.timeout(timeout),
        ):
            async for chunk in child.chunks():
                output.add(chunk)
            status = child.status or 0
            output.status = sandbox.status(status, child.errors) if sandbox else status
            return _failure(output.status)
    except TimeoutError:
        return f"Timed out after {timeout:g} s and was stopped. Raise `timeout` if it needs more."
    except OSError as error:
        fix = "Check that the working folder still exists."
        if error.errno == errno.E2BIG:
            fix = "Linux takes 128 KiB. Put the text in a file with `write`, and use that."
        raise ToolError(f"The shell did not start: {error.strerror}.", fix) from None


def _failure(status: int) -> str:
    if status >= 0:
        return f"Exit code {status}." if status else ""
    names = {int(number): number.name for number in signal.Signals}
    return f"Ended by signal {names.get(-status, -status)}."
