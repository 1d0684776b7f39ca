"""Finds the command, runs it, and turns errors into exit codes."""

import gc
import io
import os
import sys
from importlib import import_module

import typer

from ergo_runtime import __version__
from ergo_runtime.errors import ErgoError, InputError

from .output import note

# The module of `commands` that has NAME_command, and the heading in the help.
COMMANDS = {
    "new": ("new", "Build"),
    "check": ("check", "Build"),
    "test": ("test", "Build"),
    "package": ("package", "Build"),
    "export-core": ("export_core", "Build"),
    "run": ("run", "Run"),
    "chat": ("chat", "Run"),
    "demo": ("demo", "Run"),
    "models": ("models", "Run"),
    "trust": ("trust", "Run"),
    "install": ("install", "Share"),
    "update": ("install", "Share"),
    "remove": ("install", "Share"),
    "verify": ("verify", "Share"),
    "diff": ("diff", "Share"),
    "sync": ("sync", "Share"),
    "list": ("describe", "Share"),
    "show": ("describe", "Share"),
    "approvals": ("approvals", "Steer"),
    "approve": ("approvals", "Steer"),
    "deny": ("approvals", "Steer"),
    "answer": ("approvals", "Steer"),
    "proposals": ("approvals", "Steer"),
    "apply": ("approvals", "Steer"),
    "resume": ("approvals", "Steer"),
    "undo": ("undo", "Steer"),
    "sessions": ("sessions", "Steer"),
    "mcp": ("mcp", "Connect"),
    "acp": ("acp", "Connect"),
    "serve": ("serve", "Connect"),
    "tokens": ("tokens", "Connect"),
    "worker": ("serve", "Connect"),
    "workspaces": ("workspaces", "Connect"),
}


def _ergo() -> None:
    """Scaffold, package and run LLM agents written as Markdown. Try `ergo demo`."""


def _app(first_argument: str) -> typer.Typer:
    """With only the command that was asked for, if there is one: the others' imports are slow."""
    app = typer.Typer(
        callback=_ergo,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown" if sys.stdout.isatty() else None,
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog="`ergo --version` prints the version.",
    )
    for name in [first_argument] if first_argument in COMMANDS else COMMANDS:
        module, group = COMMANDS[name]
        function = getattr(
            import_module(f".commands.{module}", __package__), f"{name.replace('-', '_')}_command"
        )
        if isinstance(function, typer.Typer):
            app.add_typer(function, name=name, rich_help_panel=group)
        else:
            app.command(name, rich_help_panel=group)(function)
    return app


def main() -> None:
    # Start-up makes many objects and little garbage, and at exit the system takes it all back.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run()
    finally:
        gc.freeze()


def _run() -> None:
    first = sys.argv[1] if len(sys.argv) > 1 else ""
    if first == "--version":
        print(f"ergo {__version__}")
        return
    try:
        _app(first)(prog_name="ergo")
    except ErgoError as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except BrokenPipeError:
        # Python flushes stdout once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"error: {place}{error.strerror or error}.")
        sys.exit(1)
