"""`ergo completion`"""

from typing import Annotated

import typer
from typer.completion import get_completion_script  # type: ignore[attr-defined]

from ergo_runtime.errors import InputError

from ..app import COMPLETE_VARIABLE
from ..output import say
from . import values

_SHELLS = ("bash", "zsh", "fish")


def completion_command(
    shell: Annotated[
        str,
        typer.Argument(
            metavar="SHELL", help="bash, zsh or fish.", autocompletion=values.one_of(*_SHELLS)
        ),
    ],
) -> None:
    """Print the script that makes Tab complete commands, options and values.

    For bash, add `eval "$(ergo completion bash)"` to ~/.bashrc.

    For zsh, add `eval "$(ergo completion zsh)"` to ~/.zshrc, after compinit.

    Example: `ergo completion fish > ~/.config/fish/completions/ergo.fish`
    """
    if shell not in _SHELLS:
        raise InputError(f"There is no completion for '{shell}'.", "Name bash, zsh or fish.")
    say(get_completion_script(prog_name="ergo", complete_var=COMPLETE_VARIABLE, shell=shell))
