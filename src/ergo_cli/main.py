"""Finds the command, runs it, and turns errors into exit codes."""

import gc
import io
import os
import sys


def main() -> None:
    # Start-up makes many objects and little garbage, and at exit the system takes it all back.
    gc.set_threshold(100_000)
    _open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run()
    finally:
        gc.freeze()


def _open_closed_streams() -> None:
    """Or the next file to be opened, such as a session's log, would get their descriptors."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115


def _run() -> None:
    # Only now, so that the collector doesn't search what these make.
    from ergo_runtime.errors import ErgoError, InputError

    from .app import COMMANDS, COMPLETE_VARIABLE, build_app
    from .output import note

    words = _begin_completion() if os.environ.get(COMPLETE_VARIABLE) else sys.argv[1:]
    first = words[1:2] if words[:1] == ["--"] else words[:1]
    try:
        build_app([name for name in first if name in COMMANDS])(prog_name="ergo")
    except ErgoError as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"error: {place}{error.strerror or error}.")
        sys.exit(1)


def _begin_completion() -> list[str]:
    """Gives the words before the one that the shell asks about."""
    from typer.completion import completion_init  # type: ignore[attr-defined]

    completion_init()
    if "COMP_CWORD" in os.environ:  # bash gives the whole line
        return os.environ["COMP_WORDS"].split()[1 : int(os.environ["COMP_CWORD"])]
    return f"{os.environ.get('_TYPER_COMPLETE_ARGS', '')}_".split()[1:-1]
