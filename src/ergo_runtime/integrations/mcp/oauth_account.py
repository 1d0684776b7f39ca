"""One server's sign-in: its settings for the SDK, and what is stored for it."""

from pathlib import Path
from urllib.parse import urlsplit

from mcp.client.oauth import (
    AuthContext,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
)

from ...folders import make_private
from .config import OAuthConfig, ServerConfig

_USER = "ergo"
_CHALLENGE_SECONDS = 7 * 24 * 3600


class Account:
    """The store keeps tokens under the server's exact URL, and the SDK sends them only there."""

    def __init__(self, name: str, config: ServerConfig) -> None:
        self.name, self.url, self.folder = name, config.url or "", config.token_folder
        self._oauth = config.oauth or OAuthConfig()
        self._context = AuthContext(server_url=self.url, user_id=_USER)
        self._challenge_key = StoreKey(kind="ergo_challenge", context=self._context)

    async def user(self, *, discover: bool = False) -> UserAuth:
        """A given client stays with the issuer of its first sign-in, and so does its secret."""
        issuer = self._oauth.issuer
        if self._oauth.client_id and not issuer:
            plain = self._user(None)
            if tokens := await plain.get_tokens():
                issuer = tokens.authorization_server.issuer
            elif discover:
                issuer = (await plain.discover()).authorization_server.issuer
        return self._user(issuer)

    async def remember(self, challenge: Challenge) -> None:
        """For the next sign-in, which must ask for the scopes that a refusal named."""
        if self.folder:
            store, key = self._store(), self._challenge_key
            text = challenge.model_dump_json()
            await store.compare_and_set(key, await store.get(key), text, _CHALLENGE_SECONDS)

    async def take_challenge(self) -> Challenge | None:
        store, key = self._store(), self._challenge_key
        if text := await store.get(key):
            await store.compare_and_set(key, text, None, None)
        return Challenge.model_validate_json(text) if text else None

    def _store(self) -> FileOAuthStore:
        if not self.folder:
            raise OAuthError("It has no folder for its tokens")
        make_private(folder := Path(self.folder))
        return FileOAuthStore(folder, encryption_key=None)

    def _user(self, issuer: str | None) -> UserAuth:
        oauth, client = self._oauth, None
        if oauth.client_id and issuer:
            client = RegisteredClient(
                issuer=issuer, client_id=oauth.client_id, client_secret=oauth.client_secret
            )
        try:
            settings = ServerSettings(
                client=client,
                issuer=oauth.issuer,
                scopes=list(oauth.scopes) or None,
                redirect_uri=_redirect_uri(oauth),
                allow_fixed_redirect_uri=_is_registered(oauth),
            )
            app = OAuthApp(
                "Ergo",
                store=self._store(),
                client_metadata_url=oauth.client_metadata_url,
                server_settings={self.url: settings},
            )
        except ValueError as error:
            raise OAuthError(f"Its oauth settings can't be used: {error}") from None
        return app.auth(self.url, user_id=_USER)


def _is_registered(oauth: OAuthConfig) -> bool:
    return bool(oauth.client_id or oauth.redirect_url or oauth.client_metadata_url)


def _redirect_uri(oauth: OAuthConfig) -> str:
    """Port 0 is any free one. Where we choose, each issuer gets a path of its own (RFC 9700)."""
    path = "/callback" if _is_registered(oauth) else "/{issuer_hash}/callback"
    url = urlsplit(oauth.redirect_url or f"http://127.0.0.1{path}")
    if url.scheme != "http" or url.hostname not in ("127.0.0.1", "localhost", "::1"):
        raise ValueError("the redirect must be http:// on 127.0.0.1, localhost or [::1]")
    port = "" if url.port else f":{oauth.redirect_port or 0}"
    return url._replace(netloc=url.netloc + port).geturl()
