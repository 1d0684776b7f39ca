"""What the operator chose. No request can change any of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ergo_agent.settings import Settings

from .webhooks.endpoints import Webhook

SECRET_VARIABLE = re.compile(r"ERGO_(TOKEN$|DATABASE_URL$|TEMPORAL_API_KEY$|WEBHOOK)")


@dataclass(frozen=True, kw_only=True)
class Config:
    env: Mapping[str, str] = field(repr=False)
    """For models and tools. The service's own secrets are not in it."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables that `SECRET_VARIABLE` matches."""
    data: Path
    """The folder for the default database, the default workspace root, and checkpoints."""
    database: str = field(default="", repr=False)
    """A URL. By default, SQLite in `data`."""
    temporal: str = ""
    """HOST:PORT. Without it, runs are advanced in the process that serves."""
    temporal_namespace: str = "default"
    temporal_task_queue: str = "ergo"
    temporal_tls: bool = False
    """Each of the next four implies it."""
    temporal_ca: Path | None = None
    temporal_cert: Path | None = None
    temporal_key: Path | None = None
    temporal_api_key: str = field(default="", repr=False)
    """From ERGO_TEMPORAL_API_KEY."""

    settings: Settings = field(default_factory=Settings)
    agent: str | None = None
    root: Path | None = None
    cwd: Path | None = None
    trust: bool = False
    allow_models: tuple[str, ...] = ()
    """Patterns for the models that a request may choose, beside the server's own."""

    workspace_root: Path | None = None
    share_workspace: bool = False
    """Every caller works in the working folder, as the operator does."""

    token: str = field(default="", repr=False)
    loopback: bool = True
    """Only this machine can reach the listener."""
    allow_hosts: tuple[str, ...] = ()
    """Patterns for the names under which clients reach the server."""
    rate_limit: int = 1000
    """Requests a second, for each caller on each instance. 0 is no limit."""
    webhooks: tuple[Webhook, ...] = ()
    webhook_attempts: int = 40

    max_queue: int = 10_000
    """Runs that are queued or running, over all instances."""
    concurrency: int = 200
    """Runs that one worker advances at once."""
    drain_seconds: float = 20
    keep_days: float | None = None

    @property
    def hooks(self) -> tuple[str, ...]:
        """The names of the webhooks, which each new run records."""
        return tuple(hook.name for hook in self.webhooks)
