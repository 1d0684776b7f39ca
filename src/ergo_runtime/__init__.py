"""The Ergo runtime: runs Markdown agents, and enforces who delegates and which tools run."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .budget import Budget as Budget
    from .errors import Declined as Declined
    from .errors import ErgoError as ErgoError
    from .errors import InputError as InputError
    from .errors import RunFailed as RunFailed
    from .errors import RunPaused as RunPaused
    from .errors import Throttled as Throttled
    from .errors import ToolError as ToolError
    from .events import Approval as Approval
    from .events import Decision as Decision
    from .events import Event as Event
    from .events import Proposal as Proposal
    from .events import Question as Question
    from .events import Result as Result
    from .options import Options as Options
    from .patterns.asking import ask as ask
    from .permissions.policy import Policy as Policy
    from .programs import Program as Program
    from .providers.config import ModelConfig as ModelConfig
    from .providers.model import Model as Model
    from .resources.profile import Profile as Profile
    from .run import Run as Run
    from .runtime import Runtime as Runtime
    from .sessions.file_store import FileStore as FileStore
    from .sessions.store import MemoryStore as MemoryStore
    from .sessions.store import Store as Store
    from .tools.context import ToolContext as ToolContext
    from .tools.contract import Preview as Preview
    from .tools.contract import tool as tool

_HOMES = {
    "Approval": "events",
    "Budget": "budget",
    "Decision": "events",
    "Declined": "errors",
    "ErgoError": "errors",
    "Event": "events",
    "FileStore": "sessions.file_store",
    "InputError": "errors",
    "MemoryStore": "sessions.store",
    "Model": "providers.model",
    "ModelConfig": "providers.config",
    "Options": "options",
    "Policy": "permissions.policy",
    "Preview": "tools.contract",
    "Profile": "resources.profile",
    "Program": "programs",
    "Proposal": "events",
    "Question": "events",
    "Result": "events",
    "Run": "run",
    "RunFailed": "errors",
    "RunPaused": "errors",
    "Runtime": "runtime",
    "Store": "sessions.store",
    "Throttled": "errors",
    "ToolContext": "tools.context",
    "ToolError": "errors",
    "ask": "patterns.asking",
    "tool": "tools.contract",
}

if not TYPE_CHECKING:  # a type checker should still flag a misspelt name
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
