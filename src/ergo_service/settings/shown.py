"""The settings as the API shows them. None of these has a place for a secret."""

from collections.abc import Sequence
from typing import Generic, Literal, TypeVar

from ..records import Shown

T = TypeVar("T")
Auth = Literal["none", "bearer", "oauth"]


class Item(Shown):
    name: str
    source: str
    """The file that it is in, or else the variable that sets it up."""
    revision: str | None
    """To send with a change. Null unless it is in the user's own file."""
    locked: str | None
    """Why it can't be changed from here."""
    fault: str | None
    """Why it isn't in use."""


class ProviderInfo(Item):
    built_in: bool
    self_hosted: bool
    base_url: str
    usual_base_url: str
    api: str
    key: Literal["text", "variable", "command"] | None
    """How the file gives it."""
    key_variable: str | None
    """The provider's own variable, if that is set."""
    headers: list[str]
    models: list[str]
    suggested_model: str


class McpServerInfo(Item):
    transport: Literal["stdio", "http", "sse"]
    enabled: bool
    command: str
    args: list[str]
    env: list[str]
    url: str
    headers: list[str]
    auth: Auth
    scopes: list[str]
    redirect_port: int
    client_id: str
    has_client_secret: bool
    signed_in: bool = False


class AgentInfo(Item):
    command: str
    args: list[str]
    env: list[str]
    workspace_root: str
    description: str
    auth_method: str


class Listing(Shown, Generic[T]):
    file: str
    """Where changes go."""
    fault: str | None
    """Why that file can't be read, and so won't be changed."""
    items: list[T]


class DefaultModel(Shown):
    in_use: str | None
    saved: str
    revision: str
    locked: str | None


class Fixed(Shown):
    """A setting that outranks the user's files."""

    name: str
    value: str
    source: str


class Overview(Shown):
    local: bool
    """Whether this request may change what starts a program, or reads the server's variables."""
    own_workers: bool
    """Whether runs are advanced by workers, which read files of their own."""
    load_error: str | None
    """Why the files aren't in force. The settings that last loaded still serve."""
    protocols: list[str]
    default_model: DefaultModel
    providers: Listing[ProviderInfo]
    mcp_servers: Listing[McpServerInfo]
    agents: Listing[AgentInfo]
    fixed: list[Fixed]


class Named(Shown):
    id: str
    description: str


class Trial(Shown):
    """What came of trying a model, a server or an agent."""

    ok: bool
    message: str
    items: Sequence[Named] = ()
    """The models, tools or sign-in methods that it has."""
    needs_sign_in: bool = False


class SignInPage(Shown):
    url: str
    """For the user's browser, which is then sent to a port on the server's loopback."""
