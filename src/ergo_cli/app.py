"""The table of commands. Their imports are slow, so only the one that is asked for is loaded."""

import sys
from collections.abc import Collection
from importlib import import_module
from typing import Annotated, Any

import typer

from ergo_runtime import __version__

COMPLETE_VARIABLE = "_ERGO_COMPLETE"
"""Set by a shell that asks for completions."""

# Under each heading of the help: the module of `commands` that has NAME_command, and a summary.
GROUPS = {
    "Build": {
        "new": ("new", "Create an agent app."),
        "check": ("check", "Find faults in agents, skills and graphs."),
        "test": ("test", "Run a project's cases."),
        "package": ("package", "Build an agent and its team into a package."),
        "export-core": ("export_core", "Write the runtime as a project of its own."),
    },
    "Run": {
        "run": ("run", "Run an agent or a graph on a prompt."),
        "chat": ("chat", "Talk with an agent in the terminal."),
        "demo": ("demo", "See it all work, with no key."),
        "models": ("models", "List or try providers and models."),
        "trust": ("trust", "Let a project's agents and code load."),
    },
    "Share": {
        "install": ("install", "Install agents, skills and templates."),
        "update": ("install", "Update installed packages."),
        "remove": ("install", "Remove installed packages."),
        "verify": ("verify", "Check a package's files against their hashes."),
        "diff": ("diff", "Compare what two versions can do."),
        "sync": ("sync", "Write agents for other harnesses."),
        "list": ("listing", "List agents, templates or graphs."),
        "show": ("describe", "Describe an agent or a graph."),
    },
    "Steer": {
        "approvals": ("approvals", "List what waits for you."),
        "approve": ("approvals", "Let a waiting call run."),
        "deny": ("approvals", "Refuse a waiting call or question."),
        "answer": ("approvals", "Answer a waiting question."),
        "proposals": ("proposals", "List or drop proposed calls."),
        "apply": ("proposals", "Carry out a proposed call."),
        "resume": ("resume", "Go on with a run that stopped."),
        "undo": ("undo", "Put back the files that a run changed."),
        "sessions": ("sessions", "List, read, fork and export sessions."),
    },
    "Connect": {
        "mcp": ("mcp", "Use MCP servers, or be one."),
        "acp": ("acp", "Serve an agent to an editor."),
        "serve": ("serve", "Serve agents over HTTP, with a console."),
        "tokens": ("tokens", "Manage the service's tokens."),
        "worker": ("serve", "Advance the service's runs from Temporal."),
        "workspaces": ("workspaces", "Check or accept the workers' workspaces."),
        "completion": ("completion", "Set up Tab completion in your shell."),
    },
}
COMMANDS = [name for commands in GROUPS.values() for name in commands]


def build_app(loaded: Collection[str] = COMMANDS) -> typer.Typer:
    """With none loaded, each command is only its summary: for help, completion and typos."""
    app = typer.Typer(
        callback=_ergo,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown" if sys.stdout.isatty() else None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for group, commands in GROUPS.items():
        for name, (module, summary) in commands.items():
            if not loaded:
                app.command(name, help=summary, rich_help_panel=group)(lambda: None)
            elif name in loaded:
                _add(app, name, module)
    return app


def _add(app: typer.Typer, name: str, module: str) -> None:
    found = import_module(f".commands.{module}", __package__)
    command: Any = getattr(found, f"{name.replace('-', '_')}_command")
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name)
    else:
        app.command(name)(command)


def _print_version(context: typer.Context, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        print(f"ergo {__version__}")
        raise typer.Exit


def _ergo(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Scaffold, package and run LLM agents written as Markdown.

    Example: `ergo demo`
    """
