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

# No profile can name these: the runtime hands them out.
_PATTERN_TOOLS = {
    "graph": "..patterns.graph.running",
    "memory": "..patterns.graph.sharing",
    "send_message": "..patterns.graph.sharing",
    "pair": "..patterns.pair_rounds",
}


@cache
def builtin(name: str) -> Tool:
    module = _PATTERN_TOOLS.get(name, f".{name}")
    return Tool.of(getattr(import_module(module, __package__), name))
