"""Agents as MCP tools and templates as MCP prompts. Importing a module here imports the SDK."""
