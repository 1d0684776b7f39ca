"""How a connection tells of a failure. Unlike the connection, these need no SDK."""


class Failure(Exception):
    """Its text ends "The MCP server 'NAME' failed."."""


class SessionLost(Failure):
    """The server turned the request away unread, so it may be sent again."""

    def __init__(self) -> None:
        super().__init__("It does not know the session that it gave us.")
