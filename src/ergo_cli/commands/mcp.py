import typer

from .mcp_serve import serve_command

mcp_command = typer.Typer(
    no_args_is_help=True, help="Use MCP servers, or offer your agents as one."
)
mcp_command.command("serve")(serve_command)
