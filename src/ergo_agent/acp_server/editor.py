"""The client, as one session sees it."""

from dataclasses import dataclass
from typing import Any

from acp.connection import Connection

from .wire import Json, Wire


@dataclass(slots=True)
class Editor:
    wire: Wire
    connection: Connection
    session: str
    has_forms: bool
    has_notices: bool

    def update(self, kind: str, /, **fields: Any) -> None:
        params = {"sessionId": self.session, "update": {"sessionUpdate": kind, **fields}}
        self.wire.post({"jsonrpc": "2.0", "method": "session/update", "params": params})

    def chunk(self, kind: str, text: str, message: str) -> None:
        self.update(kind, content={"type": "text", "text": text}, messageId=message)

    async def request(self, method: str, **params: Any) -> Json:
        answer = await self.connection.send_request(method, {"sessionId": self.session, **params})
        return answer if isinstance(answer, dict) else {}


def text_content(text: str) -> Json:
    """For a tool call."""
    return {"type": "content", "content": {"type": "text", "text": text}}
