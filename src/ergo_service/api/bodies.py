"""What a request to start or steer a run may say. Any other field is refused."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from ergo_runtime.permissions.policy import Mode
from ergo_runtime.providers.model import ThinkingLevel

from ..work.workspaces import NAME

ID = r"^[0-9a-f]{16}$"
MAX_PROMPT = 2_000_000

Id = Annotated[str, Field(pattern=ID)]
Name = Annotated[str, Field(min_length=1, max_length=128)]
Prompt = Annotated[str, Field(max_length=MAX_PROMPT)]
Metadata = Annotated[dict[Name, Annotated[str, Field(max_length=1000)]], Field(max_length=32)]
WorkspaceName = Annotated[str, Field(pattern=f"^{NAME}$")]


class Body(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        alias_generator=to_camel,
        use_attribute_docstrings=True,
    )


class Limits(Body):
    """Over the run's whole tree, and no higher than the server's."""

    turns: int | None = Field(default=None, gt=0, le=10**9)
    tokens: int | None = Field(default=None, gt=0, le=10**15)
    cost: float | None = Field(default=None, gt=0)
    seconds: float | None = Field(default=None, gt=0, le=10**9)


class NewRun(Body):
    prompt: Prompt = ""
    agent: Name | None = None
    """By default the session's last, or else the server's. `plain-model` has no tools."""
    graph: Name | None = None
    session_id: Id | None = None
    """Go on in this session, after the runs that it already has."""
    after: int | None = Field(default=None, ge=0, le=2**53)
    """Begin a new branch after the session's event with this `seq`. 0 is the start."""
    workspace: WorkspaceName | None = None
    """For a new session: one of the caller's own folders, made on first use."""
    attachments: list[Id] = Field(default=[], max_length=20)
    model: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """PROVIDER/ID, of those that the server offers."""
    thinking: ThinkingLevel | None = None
    permission_mode: Mode | None = None
    """No looser than the server's."""
    deny: list[Annotated[str, Field(max_length=1000)]] = Field(default=[], max_length=100)
    """Rules on top of the server's."""
    budget: Limits = Limits()
    plan: bool = False
    """Change nothing until a plan has been approved."""
    literal: bool = False
    """The prompt is data: `/name` at its start is not a template or a skill."""
    output_schema: dict[str, Any] | None = None
    """A JSON Schema that the answer is held to."""
    metadata: Metadata = {}
    """The caller's own notes, given back with the run and in webhooks."""

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.agent and self.graph:
            raise ValueError("give an agent or a graph, not both")
        return self


class Message(Body):
    text: Prompt


class Resumption(Body):
    budget: Limits | None = None
    """Replaces the limits that it names. What was used still counts."""


class ModeChange(Body):
    permission_mode: Mode
