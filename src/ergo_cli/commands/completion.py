"""`ergo completion`"""

from typing import Annotated

import typer
from typer.completion import get_completion_script  # type: ignore[attr-defined]

from ergo_runtime.errors import InputError

from ..app import COMPLETE_VARIABLE
from ..output import say
from . import values

_SHELLS = ("bash", "zsh", "fish")
# By default zsh also matches after each dash, so for the ids a-3 and b-3 it would insert "-3".
_PREFIXES_ONLY = "sed '1s/^_arguments/& -M m:-=-/'"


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
    script = get_completion_script(prog_name="ergo", complete_var=COMPLETE_VARIABLE, shell=shell)
    say(script.replace("=complete_zsh ergo)", f"=complete_zsh ergo | {_PREFIXES_ONLY})"))
