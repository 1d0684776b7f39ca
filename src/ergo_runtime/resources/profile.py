"""The one agent type."""

import re
import unicodedata
from typing import Literal

from ..messages import FrozenRecord
from ..providers.model import ThinkingLevel

Role = Literal["main", "sub", "meta"]
Dialect = Literal["ergo", "claude", "copilot", "opencode", "gemini", "pi"]

MAY_DELEGATE_TO: dict[Role, tuple[Role, ...]] = {
    "main": ("sub", "meta"),
    "sub": ("meta",),
    "meta": (),
}
DEFAULT_TOOLS = ("read", "bash", "edit", "write", "grep", "find", "ls")
EVERY_AGENT = "*"
OWN_ROOT = "./*"
"""As a delegate: every agent of the caller's own root that the role allows."""

# The notes that a run or a build repeats. `ergo show` gives them all.
_WARNING_CODES = ("dropped-delegate", "dropped-tool", "idle-delegates", "no-description")

_NAME = re.compile(r"[A-Za-z0-9_](?!.*\.\.)[A-Za-z0-9._-]{0,99}")


class Note(FrozenRecord, frozen=True):
    """One thing that was translated, dropped or passed over as a file was read."""

    code: str
    text: str
    line: int | None = None


class Source(FrozenRecord, frozen=True):
    """How a profile was read from its file."""

    dialect: Dialect = "ergo"
    notes: tuple[Note, ...] = ()
    lines: dict[str, int] = {}  # noqa: RUF012 (msgspec copies it)
    """By key, in lower case with `-` for `_`."""
    role_inferred: bool = False
    aliases: tuple[str, ...] = ()
    """The other harnesses' tool names that it grants, as written."""
    barred_delegates: tuple[str, ...] = ()
    """Until the root has taken them out of `delegates`."""


class Profile(FrozenRecord, frozen=True, kw_only=True):
    """An agent: read from its Markdown file, or made in code."""

    name: str
    description: str = ""
    role: Role = "meta"
    instructions: str
    tools: tuple[str, ...] = ()
    """Those without which the agent doesn't start."""
    optional_tools: tuple[str, ...] = ()
    scoped_tools: tuple[str, ...] = ()
    """Tools that it has only in part: `bash(git *)` grants and `!bash(git push *)` denies.
    `edit(*)` grants all that is not denied."""
    delegates: tuple[str, ...] = ()
    external_delegates: tuple[str, ...] = ()
    """Further ones, which the host must supply as external agents."""
    thinking_level: ThinkingLevel | None = None
    harness: str | None = None
    """The text of its harness prompt, if not the core's own."""
    skills: tuple[str, ...] | None = None
    templates: tuple[str, ...] | None = None
    provider: str | None = None
    model: str | None = None
    model_hint: str | None = None
    """Another harness's name for a model, which a host may map to a route."""
    region: str | None = None
    """Where its model must be served. Only code sets this."""
    bound_model: str | None = None
    """The host's choice for one run, which outranks every other."""
    external: str = ""
    """The command line of the program that is this agent, if one is. No file can set this."""
    path: str = ""
    source: Source = Source()

    @property
    def all_tools(self) -> tuple[str, ...]:
        """Those that it has outright."""
        return (*self.tools, *self.optional_tools)

    @property
    def grants(self) -> dict[str, list[str]]:
        """Every tool that it can call at all, with the patterns that it may: `*` is any call."""
        grants = {tool: ["*"] for tool in self.all_tools}
        for rule in self.scoped_tools:
            tool, _, pattern = rule[:-1].partition("(")
            if not tool.startswith("!"):
                grants.setdefault(tool, []).append(pattern)
        return grants

    @property
    def denials(self) -> list[str]:
        return [rule[1:] for rule in self.scoped_tools if rule.startswith("!")]

    @property
    def is_lenient(self) -> bool:
        """Its author chose none of our roles, so a call that they forbid is only dropped."""
        return self.source.role_inferred or self.source.dialect != "ergo"

    @property
    def delegates_line(self) -> int | None:
        keys = ("delegates", "agents", "spawns", "permission", "permissions", "tools")
        return next(filter(None, map(self.source.lines.get, keys)), None)

    @property
    def warnings(self) -> list[str]:
        codes = (
            (*_WARNING_CODES, "unknown-key") if self.source.dialect == "ergo" else _WARNING_CODES
        )
        return [note.text for note in self.source.notes if note.code in codes]

    def route(self, run_model: str | None) -> str | None:
        """The PROVIDER/ID that this agent runs on."""
        provider, _, model = (run_model or "").partition("/")
        if self.model and "/" in self.model and not self.provider:
            return self.model
        provider, model = self.provider or provider, self.model or model
        return f"{provider}/{model}" if provider and model else run_model


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def slug(text: str) -> str:
    """The name itself if it is valid, else its nearest valid form, which may be empty."""
    if is_name(text):
        return text
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub(r"[^a-z0-9_]+", "-", plain.lower()).strip("-")


def name_key(text: str) -> str:
    """Names match in any letter case, since some file systems can't tell them apart."""
    return slug(text).lower()
