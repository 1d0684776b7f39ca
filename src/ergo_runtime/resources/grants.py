"""Adding up what a profile grants and denies. Denials apply last, whatever the order."""

import re
from fnmatch import fnmatchcase

from ..errors import InputError
from ..permissions.rules import parse_rule, split_rules
from .aliases import server_tool

WHOLE = "*"

# The tools whose calls the gate can match with a pattern.
_SCOPABLE = frozenset(("bash", "edit", "find", "grep", "ls", "read", "write"))
_RULE_NAME = re.compile(r"[\w.:*-]+")
_ALSO_LIMITED = {"read": ("grep", "git_read"), "edit": ("write",), "write": ("edit",)}


class Grants:
    def __init__(self) -> None:
        self._patterns: dict[str, list[str]] = {}
        """For each granted tool, the calls that it is granted for."""
        self._denied: list[str] = []
        self._denied_calls: list[tuple[str, str]] = []

    @property
    def tools(self) -> list[str]:
        return list(self._patterns)

    def grant(self, tool: str, pattern: str = WHOLE) -> bool:
        """False, and no grant, for a pattern that can't be enforced."""
        if pattern != WHOLE and not _enforceable(tool, pattern):
            return False
        self._patterns.setdefault(tool, []).append(pattern)
        return True

    def deny(self, tool: str, pattern: str = WHOLE) -> bool:
        """`tool` may be a glob. False, and the whole tool denied, if that is all we can enforce."""
        if pattern != WHOLE and _enforceable(tool, pattern):
            self._denied_calls.append((tool, pattern))
            return True
        self._denied.append((server_tool(tool) or tool).lower())
        return pattern == WHOLE

    def narrow(self, tool: str, patterns: list[str]) -> None:
        """Keep a tool that is granted whole for these calls alone."""
        if (before := self._patterns.pop(tool, None)) is not None:
            for pattern in patterns:
                if WHOLE in before or pattern in before:
                    self.grant(tool, pattern)

    def is_denied(self, tool: str) -> bool:
        return any(_takes(denied, tool.lower()) for denied in self._denied)

    def settle(self) -> tuple[list[str], list[str]]:
        """The tools that are granted outright, and the rules for the others."""
        left = {t: patterns for t, patterns in self._patterns.items() if not self.is_denied(t)}
        limited: set[str] = set()
        denials: list[str] = []
        for tool, pattern in self._denied_calls:
            affected = left.keys() & {tool, *_ALSO_LIMITED.get(tool, ())}
            # The gate holds a read denial against every tool that takes a path.
            if affected or (tool == "read" and left.keys() & (_SCOPABLE - {"bash"})):
                limited |= affected
                denials.append(f"!{tool}({pattern})")
        denials += [
            f"!{denied}({WHOLE})"
            for denied in self._denied
            if any(denies_part(denied, tool) for tool in left)
        ]
        whole = [
            tool for tool, patterns in left.items() if WHOLE in patterns and tool not in limited
        ]
        scoped = [
            f"{tool}({pattern})"
            for tool, patterns in left.items()
            if tool not in whole
            for pattern in ([WHOLE] if WHOLE in patterns else patterns)
        ]
        return whole, list(dict.fromkeys([*scoped, *denials]))


def _enforceable(tool: str, pattern: str) -> bool:
    rules = [f"{tool}({pattern})", "next"]
    try:
        parse_rule(rules[0])
    except InputError:
        return False
    return (
        tool in _SCOPABLE and pattern == pattern.strip() and split_rules(", ".join(rules)) == rules
    )


def denies_part(denied: str, granted: str) -> bool:
    """Whether a denied name or glob may fit some of the MCP tools that a grant stands for."""
    denied, granted = _as_glob(denied), _as_glob(granted)
    one, other = denied.partition("*")[0], granted.partition("*")[0]
    is_server = granted.startswith("mcp__") and "*" in granted
    return is_server and (one.startswith(other) or ("*" in denied and other.startswith(one)))


def _takes(denied: str, granted: str) -> bool:
    """All of the grant goes if all is denied, or if no rule can spell the part that is."""
    if fnmatchcase(granted, denied):
        return True
    if granted.startswith("mcp") and fnmatchcase(_as_glob(granted), _as_glob(denied)):
        return True
    return denies_part(denied, granted) and not _RULE_NAME.fullmatch(denied)


def _as_glob(name: str) -> str:
    name = (server_tool(name) or name).lower()
    return f"mcp__{name[4:]}__*" if name.startswith("mcp:") else name
