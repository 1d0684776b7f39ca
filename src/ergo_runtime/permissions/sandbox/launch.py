"""The command line that starts a command in the sandbox, and what it reports back."""

import signal
import sys
from collections.abc import Mapping

from . import bubblewrap, seatbelt
from .plan import Plan

STARTED = "ergo-sandbox-started"
_UNREPORTED = (signal.SIGINT, signal.SIGPIPE)

# Standard error is left to the sandbox and this shell. So it tells a sandbox that did not start
# from a command that failed, and death by a signal, which a shell reports, from `exit 137`.
_WRAPPER = f'echo {STARTED} >&2; (exec "$@" {{}}); exit $?'


def launcher(
    program: str, plan: Plan, scratch: str, env: Mapping[str, str], *, merge_errors: bool = True
) -> tuple[list[str], dict[str, str]]:
    """What to put before the command, and the environment to start that with."""
    backend = seatbelt if sys.platform == "darwin" else bubblewrap
    argv, changes = backend.command(program, plan, scratch)
    argv += ["/bin/sh", "-c", _WRAPPER.format("2>&1" if merge_errors else ""), "sh"]
    # These could load the workspace's code into the sandbox's program, so they are set inside.
    loader = {name for name in env if name.startswith(("LD_", "DYLD_"))}
    if loader:
        argv += ["/usr/bin/env", *(f"{name}={env[name]}" for name in loader)]
    return argv, {name: env[name] for name in env.keys() - loader} | changes


def true_status(status: int, errors: str) -> int:
    """Minus the signal, if one ended the command."""
    reported = bool(errors.partition(STARTED)[2].strip())
    return 128 - status if status > 128 and (reported or status - 128 in _UNREPORTED) else status
