from ergo_runtime.errors import ErgoError


def serve_command() -> None:
    """Offer agents as MCP tools, and templates as MCP prompts."""
    raise ErgoError("This command is not built yet.")
