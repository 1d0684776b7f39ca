"""The MCP servers that the user and the project have set up. Nothing here imports the SDK."""
