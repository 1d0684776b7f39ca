"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from ergo_agent.settings import Settings
from ergo_runtime.permissions.policy import ACTIONS

from . import values

RootOption = Annotated[
    Path | None,
    typer.Option(
        "--root", "-root", help="A resource root or package to load agents from.", metavar="DIR"
    ),
]
TrustOption = Annotated[
    bool,
    typer.Option("--trust", help="Load the project's agents, settings and Python, this once."),
]
EventsOption = Annotated[bool, typer.Option("--json", help="Print the events, one a line.")]

AgentOption = Annotated[
    str | None,
    typer.Option(
        "--agent",
        "-agent",
        "-a",
        metavar="NAME",
        help="The entry agent.",
        autocompletion=values.agents,
    ),
]
ModelOption = Annotated[
    str | None,
    typer.Option("--model", "-m", metavar="PROVIDER/ID", help="The model. Or set ERGO_MODEL."),
]
BaseUrlOption = Annotated[
    str | None, typer.Option(metavar="URL", help="The model's server. Or set ERGO_BASE_URL.")
]
FallbackOption = Annotated[
    list[str] | None,
    typer.Option(metavar="PROVIDER/ID", help="Go on with this model in an outage."),
]
AttachOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Send an image, audio, PDF or text file."),
]
CwdOption = Annotated[Path | None, typer.Option(help="The working folder.", metavar="DIR")]
ModeOption = Annotated[
    str | None,
    typer.Option(
        metavar="MODE",
        help="plan, default, acceptEdits, propose or bypassPermissions.",
        autocompletion=values.one_of(*ACTIONS),
    ),
]
AllowOption = Annotated[
    list[str] | None,
    typer.Option(metavar="RULE", help="Run without asking, as in `'bash(git diff *)'`."),
]
DenyOption = Annotated[
    list[str] | None, typer.Option(metavar="RULE", help="Never run, as in `'write(docs/**)'`.")
]
PlanOption = Annotated[
    bool, typer.Option("--plan", help="Change nothing until you have accepted a plan.")
]
ContinueOption = Annotated[
    bool, typer.Option("--continue", "-c", help="Go on in this folder's latest session.")
]
SessionOption = Annotated[
    str | None,
    typer.Option(metavar="ID", help="Go on in this session.", autocompletion=values.sessions),
]
IdleOption = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="Retry a model that is silent for this long."),
]
WindowOption = Annotated[
    int | None,
    typer.Option(metavar="TOKENS", help="The model's context window, if Ergo doesn't know it."),
]


def _budget(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Budget, over all agents")


TurnsOption = Annotated[int | None, _budget("N", "Stop after this many model replies.")]
TokensOption = Annotated[int | None, _budget("N", "Stop after this many tokens.")]
CostOption = Annotated[float | None, _budget("DOLLARS", "Stop after spending this much.")]
SecondsOption = Annotated[float | None, _budget("N", "Stop after this many seconds of work.")]


@dataclass(frozen=True)
class RunOptions:
    """What every command that starts runs takes. See `with_run_options`."""

    agent: AgentOption = None
    model: ModelOption = None
    base_url: BaseUrlOption = None
    fallback: FallbackOption = None
    root: RootOption = None
    cwd: CwdOption = None
    permission_mode: ModeOption = None
    allow: AllowOption = None
    deny: DenyOption = None
    trust: TrustOption = False
    idle_timeout: IdleOption = None
    context_window: WindowOption = None
    max_turns: TurnsOption = None
    max_tokens: TokensOption = None
    max_cost: CostOption = None
    max_seconds: SecondsOption = None

    @property
    def settings(self) -> Settings:
        given: dict[str, Any] = vars(self) | {"fallbacks": self.fallback or None}
        names = given.keys() & Settings.__struct_fields__
        return Settings(**{name: given[name] for name in names if given[name] is not None})


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the fields of the first parameter, a `RunOptions` or a subclass, in its place."""
    first, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(first.annotation).parameters
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*shared.values(), *own)]

    @wraps(command)
    def gather(**given: Any) -> None:
        command(first.annotation(**{name: given.pop(name) for name in shared}), **given)

    gather.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(gather)["__signature__"] = inspect.Signature(parameters)
    return gather


def hands_over(context: typer.Context, as_json: bool) -> bool:
    """Whether a subcommand follows. A --json before it counts as its own."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"as_json": as_json}}
    return bool(context.invoked_subcommand)
