"""An MCP server on loopback behind the SDK's own authorization server, in a thread."""

import secrets
import socket
import threading
import time
from contextlib import contextmanager

import anyio
import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.responses import Response


class Issuer:
    """Refresh tokens work once, as OAuth 2.1 asks of public clients."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.refreshes, self.accepts, self.refresh_seconds = 0, True, 0
        self.seen, self.answer = [], None
        """The Authorization of each MCP request, and a reply to give in the server's place."""

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        client.scope = "read write"
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        back = str(params.redirect_uri)
        if not self.accepts:
            return construct_redirect_uri(back, error="access_denied", state=params.state)
        code = secrets.token_hex()
        self.codes[code] = AuthorizationCode(
            code=code,
            expires_at=time.time() + 60,
            client_id=client.client_id,
            **params.model_dump(exclude={"state"}),
        )
        return construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.get(code)

    async def exchange_authorization_code(self, client, code):
        del self.codes[code.code]
        return self.issue(client.client_id, code.scopes)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client, token, scopes):
        self.refreshes += 1
        await anyio.sleep(self.refresh_seconds)
        return self.issue(client.client_id, scopes)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def issue(self, client_id, scopes):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = AccessToken(token=access, client_id=client_id, scopes=scopes)
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client_id, scopes=scopes)
        return OAuthToken(
            access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(scopes)
        )


@contextmanager
def protected_server(*, registers=True):
    listener = socket.create_server(("127.0.0.1", 0))
    origin, issuer = f"http://127.0.0.1:{listener.getsockname()[1]}", Issuer()
    issuer.url = f"{origin}/mcp"
    settings = AuthSettings(
        issuer_url=origin,
        resource_server_url=issuer.url,
        validate_token_resource=False,
        required_scopes=["read"],
        client_registration_options=ClientRegistrationOptions(enabled=registers),
        revocation_options=RevocationOptions(enabled=True),
    )
    mcp = MCPServer("guarded", auth_server_provider=issuer, auth=settings, log_level="ERROR")
    mcp.add_tool(lambda: " ".join(issuer.access), name="tokens", description="Tell the tokens")
    inner = mcp.streamable_http_app()

    async def app(scope, receive, send):
        if scope["type"] == "http" and scope["path"] == "/mcp":
            issuer.seen.append(dict(scope["headers"]).get(b"authorization"))
            if issuer.answer:
                status, headers = issuer.answer
                return await Response(None, status, headers)(scope, receive, send)
        return await inner(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        yield issuer
    finally:
        server.should_exit = True
        thread.join()
