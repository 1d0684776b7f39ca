"""The protocol's methods, on the SDK's connection and its types."""

import asyncio
import os
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, WIRE_VALIDATION_CONTEXT, RequestError, schema
from acp.connection import Connection

from ergo_runtime import __version__
from ergo_runtime.errors import ErgoError, InputError

from ..history import list_sessions
from ..stdio import Channel
from .editor import Editor
from .launching import EditorConversation, Launch
from .prompts import Prompt
from .session import EditorSession
from .wire import Followed, Json, Wire

_PAGE = 100
_UNUSED_SECONDS = 30 * 24 * 3600
_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "audio": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {"list": {}, "close": {}},
}


class Server:
    def __init__(self, launch: Launch, channel: Channel) -> None:
        self._launch, self._store = launch, launch.store
        self._unused = self._store.folder.parent / "unused-sessions"
        """Has an empty file for each session that has had no prompt, and so has no log."""
        self._sessions: dict[str, EditorSession] = {}
        self._opening = asyncio.Lock()
        self._handlers: set[asyncio.Task[Any]] = set()
        self._has_forms = self._has_notices = False
        self.wire = Wire(channel, self._finish)
        self._connection = Connection(self._handle, self.wire, listening=False)
        self._methods: dict[str, tuple[Any, Callable[[Any], Awaitable[Json]]]] = {
            "initialize": (schema.InitializeRequest, self._initialize),
            "session/new": (schema.NewSessionRequest, self._new),
            "session/load": (schema.LoadSessionRequest, self._load),
            "session/list": (schema.ListSessionsRequest, self._list),
            "session/close": (schema.CloseSessionRequest, self._close),
            "session/set_mode": (schema.SetSessionModeRequest, self._set_mode),
            "session/prompt": (schema.PromptRequest, self._prompt),
            "session/cancel": (schema.CancelNotification, self._cancel),
        }

    async def serve(self) -> None:
        """Until the input ends."""
        async with self._connection:
            await self._connection.main_loop()

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Json | None:
        if is_notification and method != "session/cancel":
            return None
        if method not in self._methods:
            raise RequestError.method_not_found(method)
        model, handler = self._methods[method]
        request = model.model_validate(params or {}, context=WIRE_VALIDATION_CONTEXT)
        if task := asyncio.current_task():
            self._handlers.add(task)
            task.add_done_callback(self._handlers.discard)
        try:
            return await handler(request)
        except (ErgoError, OSError) as error:  # editors show the message, and seldom the data
            code = -32602 if isinstance(error, InputError) else -32603
            raise RequestError(code, str(error)) from None

    async def _finish(self) -> None:
        await asyncio.sleep(0)  # the last requests begin
        async with self._opening:
            await asyncio.sleep(0)  # and a load's reply starts what follows it
            await asyncio.gather(*(session.close() for session in self._sessions.values()))
        if self._handlers:
            await asyncio.wait(self._handlers)
        for _ in range(3):  # the SDK sends each reply from a further task
            await asyncio.sleep(0)

    async def _initialize(self, request: schema.InitializeRequest) -> Json:
        client = request.client_capabilities or schema.ClientCapabilities()
        self._has_forms = bool(client.elicitation and client.elicitation.form)
        self._has_notices = bool(client.session and client.session.notices)
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentCapabilities": _CAPABILITIES,
            "agentInfo": {"name": "ergo", "title": "Ergo", "version": __version__},
            "authMethods": [],
        }

    async def _new(self, request: schema.NewSessionRequest) -> Json:
        key = os.urandom(8).hex()
        async with self._opening:
            session = await self._open(key, _folder(request.cwd), request.mcp_servers, saved=False)
        with suppress(OSError):
            self._unused.mkdir(0o700, parents=True, exist_ok=True)
            (self._unused / key).touch()
            for mark in self._unused.iterdir():
                if mark.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                    mark.unlink()
        return _opened(session, sessionId=key)

    async def _load(self, request: schema.LoadSessionRequest) -> Json:
        key, cwd = request.session_id, _folder(request.cwd)
        saved = bool(re.fullmatch(r"[\w-]{1,64}", key, re.ASCII)) and self._store.path(key).exists()
        if not (saved or (key.isalnum() and len(key) == 16 and (self._unused / key).exists())):
            raise _unknown(key)
        async with self._opening:
            if (earlier := self._sessions.get(key)) and any(turn.run for turn in earlier.turns):
                raise InputError("This session is at work.", "Wait, or cancel its prompt.")
            log = await self._store.read(key) if saved else None
            # Its run would go on there, under the trust and the rules of this folder.
            if log and Path(log.header.cwd) != cwd:
                raise InputError(f"That session belongs to {log.header.cwd}.", "Open it there.")
            session = await self._open(key, cwd, request.mcp_servers, saved=saved)
            if earlier:
                await earlier.close()
            if log:
                session.transcript.replay(log)
        return _opened(session)

    async def _open(
        self, key: str, cwd: Path, servers: Sequence[object] | None, *, saved: bool
    ) -> EditorSession:
        talk = EditorConversation(self._launch, cwd, servers or ())
        await talk.open(key if saved else None)
        editor = Editor(self.wire, self._connection, key, self._has_forms, self._has_notices)
        self._sessions[key] = EditorSession(editor, talk)
        return self._sessions[key]

    async def _list(self, request: schema.ListSessionsRequest) -> Json:
        if not re.fullmatch("[0-9]{1,9}", cursor := request.cursor or "0"):
            raise InputError("The cursor is not one of ours.", "List from the start.")
        cwd = _folder(request.cwd) if request.cwd else None
        found = await asyncio.to_thread(list_sessions, self._store, cwd)
        end = int(cursor) + _PAGE
        page = [
            {
                "sessionId": summary.id,
                "cwd": request.cwd or summary.cwd,
                "title": summary.name or summary.prompt or None,
                "updatedAt": summary.updated.isoformat(),
            }
            for summary in found[end - _PAGE : end]
        ]
        return {"sessions": page} | ({"nextCursor": str(end)} if end < len(found) else {})

    async def _close(self, request: schema.CloseSessionRequest) -> Json:
        async with self._opening:
            session = self._session(request.session_id)
            del self._sessions[session.id]
            session.cancel()
            await session.close()
        return {}

    async def _set_mode(self, request: schema.SetSessionModeRequest) -> Json:
        await self._session(request.session_id).set_mode(request.mode_id)
        return {}

    async def _prompt(self, request: schema.PromptRequest) -> Json:
        session = self._session(request.session_id)
        try:
            return await session.prompt(Prompt(request.prompt))
        finally:
            if session.talk.session:
                with suppress(OSError):
                    (self._unused / session.id).unlink()

    async def _cancel(self, request: schema.CancelNotification) -> Json:
        if session := self._sessions.get(request.session_id):
            session.cancel()
        return {}

    def _session(self, key: str) -> EditorSession:
        if key not in self._sessions:
            raise _unknown(key)
        return self._sessions[key]


def _opened(session: EditorSession, **fields: str) -> Json:
    result = Followed(fields, modes=session.modes())
    result.then = session.introduce
    return result


def _unknown(key: str) -> RequestError:
    return RequestError(-32002, f"Session not found: {key[:100]}. Load it, or start a new one.")


def _folder(cwd: str) -> Path:
    if not os.path.isabs(cwd) or "\0" in cwd:
        raise InputError(f"The working folder '{cwd}' is not an absolute path.", "Give one.")
    return Path(cwd).resolve()
