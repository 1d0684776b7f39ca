"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

RootOption = Annotated[
    Path | None,
    typer.Option("--root", "-root", help="A resource root or package to load agents from."),
]
TrustOption = Annotated[
    bool,
    typer.Option("--trust", help="Load the project's agents, settings and Python, this once."),
]
EventsOption = Annotated[bool, typer.Option("--json", help="Print the events, one a line.")]

AgentOption = Annotated[
    str | None, typer.Option("--agent", "-agent", "-a", metavar="NAME", help="The entry agent.")
]
ModelOption = Annotated[
    str | None, typer.Option("--model", "-m", metavar="PROVIDER/ID", help="Or set ERGO_MODEL.")
]
BaseUrlOption = Annotated[
    str | None, typer.Option(metavar="URL", help="The model's server. Or set ERGO_BASE_URL.")
]
FallbackOption = Annotated[
    list[str] | None,
    typer.Option(metavar="PROVIDER/ID", help="Go on with this model in an outage."),
]
CwdOption = Annotated[Path | None, typer.Option(help="The working folder.")]
ModeOption = Annotated[
    str | None,
    typer.Option(metavar="MODE", help="plan, default, acceptEdits or bypassPermissions."),
]
AllowOption = Annotated[
    list[str] | None,
    typer.Option(metavar="RULE", help="Run without asking, as in 'bash(git diff *)'."),
]
DenyOption = Annotated[
    list[str] | None, typer.Option(metavar="RULE", help="Never run, as in 'write(docs/**)'.")
]
PlanOption = Annotated[
    bool, typer.Option("--plan", help="Change nothing until you have accepted a plan.")
]
ContinueOption = Annotated[
    bool, typer.Option("--continue", "-c", help="Go on in this folder's latest session.")
]
SessionOption = Annotated[str | None, typer.Option(metavar="ID", help="Go on in this session.")]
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
