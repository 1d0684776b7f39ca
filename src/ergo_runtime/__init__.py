"""The Ergo runtime: runs Markdown agents, and enforces who delegates and which tools run."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .binding import Binding as Binding
    from .budget import Budget as Budget
    from .errors import Declined as Declined
    from .errors import ErgoError as ErgoError
    from .errors import InputError as InputError
    from .errors import ProviderError as ProviderError
    from .errors import RunFailed as RunFailed
    from .errors import RunPaused as RunPaused
    from .errors import SessionBusy as SessionBusy
    from .errors import StoreError as StoreError
    from .errors import Throttled as Throttled
    from .errors import ToolError as ToolError
    from .events import Approval as Approval
    from .events import Decision as Decision
    from .events import Event as Event
    from .events import Proposal as Proposal
    from .events import Question as Question
    from .events import Result as Result
    from .extensions import Ask as Ask
    from .extensions import Deny as Deny
    from .extensions import Extension as Extension
    from .integrations.acp.config import ExternalAgent as ExternalAgent
    from .messages import AssistantMessage as AssistantMessage
    from .messages import Text as Text
    from .messages import ToolCall as ToolCall
    from .messages import ToolResult as ToolResult
    from .messages import Usage as Usage
    from .messages import UserMessage as UserMessage
    from .options import Options as Options
    from .patterns.asking import ask as ask
    from .patterns.graph.definition import Graph as Graph
    from .patterns.graph.definition import Node as Node
    from .patterns.graph.loading import load_graph as load_graph
    from .patterns.graph.sharing import Memory as Memory
    from .patterns.graph.table import Table as Table
    from .patterns.pairing import NoAgreement as NoAgreement
    from .patterns.pairing import Pair as Pair
    from .patterns.pairing import pair as pair
    from .permissions.policy import Policy as Policy
    from .programs import Program as Program
    from .providers.config import ModelConfig as ModelConfig
    from .providers.model import Deltas as Deltas
    from .providers.model import Model as Model
    from .providers.model import Request as Request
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
    "Ask": "extensions",
    "AssistantMessage": "messages",
    "Binding": "binding",
    "Budget": "budget",
    "Decision": "events",
    "Declined": "errors",
    "Deltas": "providers.model",
    "Deny": "extensions",
    "ErgoError": "errors",
    "Event": "events",
    "Extension": "extensions",
    "ExternalAgent": "integrations.acp.config",
    "FileStore": "sessions.file_store",
    "Graph": "patterns.graph.definition",
    "InputError": "errors",
    "Memory": "patterns.graph.sharing",
    "MemoryStore": "sessions.store",
    "Model": "providers.model",
    "ModelConfig": "providers.config",
    "NoAgreement": "patterns.pairing",
    "Node": "patterns.graph.definition",
    "Options": "options",
    "Pair": "patterns.pairing",
    "Policy": "permissions.policy",
    "Preview": "tools.contract",
    "Profile": "resources.profile",
    "Program": "programs",
    "Proposal": "events",
    "ProviderError": "errors",
    "Question": "events",
    "Request": "providers.model",
    "Result": "events",
    "Run": "run",
    "RunFailed": "errors",
    "RunPaused": "errors",
    "Runtime": "runtime",
    "SessionBusy": "errors",
    "Store": "sessions.store",
    "StoreError": "errors",
    "Table": "patterns.graph.table",
    "Text": "messages",
    "Throttled": "errors",
    "ToolCall": "messages",
    "ToolContext": "tools.context",
    "ToolError": "errors",
    "ToolResult": "messages",
    "Usage": "messages",
    "UserMessage": "messages",
    "ask": "patterns.asking",
    "load_graph": "patterns.graph.loading",
    "pair": "patterns.pairing",
    "tool": "tools.contract",
}

if not TYPE_CHECKING:  # a type checker should still flag a misspelt name

    def _is_here(name: str) -> bool:
        from .errors import InputError

        try:
            __getattr__(name)
        except InputError:  # its part was left out of this copy
            return False
        return True

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return list(filter(_is_here, _HOMES))
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
