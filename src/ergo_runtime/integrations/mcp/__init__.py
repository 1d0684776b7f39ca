"""The MCP client. The SDK is imported only when a server is really used."""
