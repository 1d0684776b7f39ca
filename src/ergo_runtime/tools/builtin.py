"""The built-in tools by name. Each is imported when an agent first has it."""

from functools import cache
from importlib import import_module

from .contract import Tool

# Each is the function of that name in the module of that name.
BUILTIN_NAMES = frozenset(
    (
        "bash",
        "edit",
        "find",
        "git_read",
        "grep",
        "ls",
        "questionnaire",
        "read",
        "subagent",
        "todo",
        "write",
    )
)


@cache
def builtin(name: str) -> Tool:
    return Tool.of(getattr(import_module(f".{name}", __package__), name))
