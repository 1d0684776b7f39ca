"""From a profile's tool keys, in any dialect, to tools and delegates.

The rule: load what the author meant, and never grant more.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from ..errors import did_you_mean, nearest
from ..permissions.rules import split_rules
from ..tools.builtin import BUILTIN_NAMES
from .aliases import ALIASES, OUR_NAMES, our_tools, server_tool
from .dialects import ALLOW_KEYS, DELEGATE_KEYS, DENY_KEYS, PERMISSION_KEYS
from .grants import WHOLE, Grants
from .header import Value
from .profile import DEFAULT_TOOLS, EVERY_AGENT, OWN_ROOT
from .reading import NO, NOTHING, YES, Reading

_ENTRY = re.compile(r"([^()]+?)\s*(?:\((.*)\))?", re.DOTALL)
_WORD = re.compile(r"[^\s(]+(?:\([^)]*\))?")
_DENIED_WORD = re.compile(r"[\w./:*-]+(?:\([^)]*\))?")
_TOOL_NAME = re.compile(r"[\w./-]+|mcp:(?:\*|[\w.-]+)", re.ASCII)
_EVERYTHING = ("*", "**", "**/*", ":*", "*:*")


class Access(Struct, frozen=True):
    tools: tuple[str, ...]
    optional_tools: tuple[str, ...]
    scoped_tools: tuple[str, ...]
    delegates: tuple[str, ...]
    """As written: the root matches them with its agents."""
    barred_delegates: tuple[str, ...]


def entries(reading: Reading, key: str) -> Iterator[tuple[str, bool]]:
    """Each name under a tool key, and whether it is switched on."""
    value = reading.values.get(key, "")
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str):
            names = [name for line in item.split("\n") for name in split_rules(line)]
            yield from ((n.lstrip("!"), n[0] != "!") for n in names if n.lower() not in NOTHING)
        elif isinstance(item, dict) and all(str(v).lower() in YES + NO for v in item.values()):
            yield from ((name.strip(), str(on).lower() in YES) for name, on in item.items())
        else:
            cause = f"'{key}' is not a list of names, nor a map of names to true or false."
            raise reading.fault("bad-tools", key, cause, f"Write '{key}: read, grep'.")


class ToolKeys:
    """`exact` is for a file that states its role: there `search` may be a host's own tool."""

    def __init__(self, reading: Reading, *, exact: bool) -> None:
        self._reading, self._exact = reading, exact
        self._grants = Grants()
        self._delegates: list[str] = []
        self._barred: list[str] = []

    def access(self) -> Access:
        reading, grants = self._reading, self._grants
        self._read_allowlist()
        optional = [
            tool
            for name, _ in entries(reading, "optional-tools")
            for tool in self._apply("optional-tools", name, True)
        ]
        for name, on in entries(reading, "scoped-tools"):
            self._apply("scoped-tools", name, on)
        for key in filter(reading.values.__contains__, DENY_KEYS):
            for name, _ in entries(reading, key):
                self._apply(key, name, False)
        for key in filter(reading.values.__contains__, PERMISSION_KEYS):
            self._read_permissions(key)
        self._read_capabilities()
        self._read_switches()
        whole, scoped = grants.settle()
        needed = [t for t in whole if t not in optional and (self._exact or t in BUILTIN_NAMES)]
        delegates = reading.names("delegates")
        if delegates is None:
            delegates = tuple(dict.fromkeys(self._delegates)) if "subagent" in whole else ()
        rest = tuple(tool for tool in whole if tool not in needed)
        return Access(tuple(needed), rest, tuple(scoped), delegates, tuple(self._barred))

    def _read_allowlist(self) -> None:
        reading = self._reading
        key, *others = [key for key in ALLOW_KEYS if key in reading.values] or ["tools"]
        listed = list(entries(reading, key))
        for other in others:
            reading.note("ignored-key", other, f"'{other}' adds nothing, as there is '{key}'.")
        switches = isinstance(reading.values.get(key), dict) and reading.values[key]
        if key not in reading.values or (switches and ("*", False) not in listed):
            self._apply(key, "*", True)
        switched_on = {name.lower() for name, on in listed if on}
        for name, on in listed:
            if name != "*" or on:
                self._apply(key, name, on)
            if switches and name.lower() == "edit" and not on and "write" not in switched_on:
                self._apply(key, "write", False)  # it could overwrite any file
        if agents := reading.names(next((k for k in DELEGATE_KEYS if k in reading.values), "")):
            if key not in reading.values or "*" in switched_on:  # Copilot's every tool
                self._grants.grant("subagent")
            self._delegates = [OWN_ROOT if name == EVERY_AGENT else name for name in agents]
        elif agents is not None:
            self._delegates = []

    def _apply(self, key: str, written: str, on: bool) -> tuple[str, ...]:
        """Grant or deny one entry, and give the tools that it names."""
        reading = self._reading
        words = (_WORD if on else _DENIED_WORD).findall(written)
        known = [word for word in words if our_tools(word.partition("(")[0])]
        apart = len(words) > 1 or (words != [written] and "(" not in written)
        if apart and known and (known == words or not on):  # spaces where commas belong
            return tuple(tool for word in words for tool in self._apply(key, word, on))
        if not (entry := _ENTRY.fullmatch(written)):
            raise reading.fault(
                "bad-tools", key, f"'{written}' is not a tool's name.", "Check its brackets."
            )
        name, scope = entry.groups()
        tools = self._tools_named(key, name, on)
        for tool in tools:
            if tool == "subagent" and (scope or name.lower() != tool):
                self._apply_delegation(scope, on)
                continue
            for pattern in [WHOLE] if scope is None else self._patterns(key, tool, scope, on):
                self._limit(key, tool, pattern, on)
        return tools

    def _tools_named(self, key: str, name: str, on: bool) -> tuple[str, ...]:
        reading = self._reading
        if name == "*":
            return DEFAULT_TOOLS if on else ("*",)
        copilot_edit = name.lower() == "edit" and reading.dialect == "copilot"
        tools = ("edit", "write") if copilot_edit else our_tools(name)
        if self._exact and on and name.islower() and name not in OUR_NAMES:
            tools = () if name in ALIASES else tools
        if tools:
            if tools != (name.lower(),):
                reading.aliases += [name] if on else []
                reading.note("translated", key, f"{name} is {' and '.join(tools)}.")
            return tools
        as_written = on and self._exact and _TOOL_NAME.fullmatch(name)
        ours = name if as_written else server_tool(name) or name
        if not on and (meant := nearest(name, BUILTIN_NAMES)):
            reading.note("denied", key, f"'{name}' is taken to deny {meant}.")
            return (ours, meant)
        if on and not _TOOL_NAME.fullmatch(ours):
            if self._exact:
                raise reading.fault(
                    "bad-tools",
                    key,
                    f"'{name}' is not a tool's name.",
                    "Give whole tool names, with commas between them.",
                )
            reading.note("dropped-tool", key, f"'{name}' is dropped: no tool can have that name.")
            return ()
        if ours != name:
            reading.note("translated", key, f"{name} is {ours}.")
        elif on and not name.startswith("mcp"):
            fate = (
                "the host must supply it"
                if self._exact and key != "optional-tools"
                else "it is used only if the host has it"
            )
            hint = did_you_mean(name, OUR_NAMES)
            reading.note(
                "unknown-tool",
                key,
                f"'{name}' is not one of Ergo's tools, so {fate}. {hint}".rstrip(),
            )
        return (ours,)

    def _patterns(self, key: str, tool: str, scope: str, on: bool) -> list[str]:
        """A scope's patterns, in the syntax of our rules."""
        if key == "scoped-tools":
            return [scope]
        dialect, patterns = self._reading.dialect, []
        for pattern in split_rules(scope) or [""]:
            if pattern in _EVERYTHING:
                pattern = WHOLE
            elif tool == "bash":
                prefix = dialect == "gemini" or (not on and dialect != "ergo")
                pattern = re.sub(r":\*$", " *", pattern)
                pattern += " *" if prefix and pattern and not pattern.endswith("*") else ""
            elif dialect == "claude" and pattern.startswith("/"):  # one slash is the project
                pattern = pattern[1:] if pattern.startswith("//") else f".{pattern}"
            patterns.append(pattern)
        return patterns

    def _limit(self, key: str, tool: str, pattern: str, on: bool) -> None:
        note, rule = self._reading.note, tool if pattern == WHOLE else f"{tool}({pattern})"
        if not (self._grants.grant if on else self._grants.deny)(tool, pattern):
            note("dropped-tool", key, f"{tool} is dropped: the limit {rule} can't be enforced.")
        elif not on:
            note("denied", key, f"{rule} is denied.")

    def _apply_delegation(self, scope: str | None, on: bool) -> None:
        names = [
            OWN_ROOT if name == "*" else name
            for name in split_rules("*" if scope is None else scope)
        ]
        if on:
            self._grants.grant("subagent")
            self._delegates += names
        elif OWN_ROOT in names:
            self._grants.deny("subagent")
        else:
            self._barred += names

    def _read_permissions(self, key: str) -> None:
        """OpenCode's. They only narrow, except that `task` also lists the delegates."""
        rules = self._rules(key, _as_map(self._reading.values[key]), nested=True)
        named: set[str] = set()
        for name, value in rules.items():
            if name == "*":
                continue
            tools = ("edit", "write") if name.lower() in ("edit", "patch") else our_tools(name)
            calls = {p: v not in NO for p, v in self._rules(key, value, nested=False).items()}
            named.update(tools or (name,))
            if tools == ("subagent",):
                self._read_task_permission(calls, rules.get("*") in NO)
            elif " " in name and calls.get("*") is False:  # a command, put beside the tools
                self._limit(key, "bash", name, False)
            else:
                for tool in tools or (name,):
                    self._narrow(key, tool, calls, closed=rules.get("*") in NO)
        if "*" in rules and any(
            v in NO for v in self._rules(key, rules["*"], nested=False).values()
        ):
            for tool in self._grants.tools:
                if tool not in named:
                    self._limit(key, tool, WHOLE, False)

    def _rules(self, key: str, value: Value, *, nested: bool) -> dict[str, Value]:
        rules: Value = {"*": value} if isinstance(value, str) and value else value or {}
        if isinstance(rules, dict):
            lowered = {k: v.lower() if isinstance(v, str) else v for k, v in rules.items()}
            if all(v in YES + NO or (nested and isinstance(v, dict)) for v in lowered.values()):
                return lowered
        cause = f"'{key}' holds something other than allow, ask or deny."
        raise self._reading.fault("bad-tools", key, cause, "Write, say, 'bash: deny' under it.")

    def _narrow(self, key: str, tool: str, calls: dict[str, bool], *, closed: bool) -> None:
        if tool not in self._grants.tools and not ("*" in tool or tool in ("edit", "write")):
            return
        default = all(
            [on for pattern, on in calls.items() if pattern in _EVERYTHING] or [not closed]
        )
        some = {pattern: on for pattern, on in calls.items() if pattern not in _EVERYTHING}
        allowed = [pattern for pattern, on in some.items() if on]
        if tool not in ("bash", "edit", "read", "write") and not (default and all(some.values())):
            self._limit(key, tool, WHOLE, False)  # its patterns are not about paths
        elif not default and not allowed:
            self._limit(key, tool, WHOLE, False)
        else:
            if not default:
                self._grants.narrow(tool, allowed)
            for pattern in (pattern for pattern, on in some.items() if not on):
                self._limit(key, tool, pattern, False)

    def _read_task_permission(self, calls: dict[str, bool], closed: bool) -> None:
        self._barred += [name for name, on in calls.items() if not on and name != "*"]
        allowed = [OWN_ROOT if name == "*" else name for name, on in calls.items() if on]
        if allowed:
            self._grants.grant("subagent")
            self._delegates = allowed
        elif closed or "*" in calls:
            self._grants.deny("subagent")

    def _read_capabilities(self) -> None:
        """Some collections keep tool lists here. That is no standard, so they only narrow."""
        key, nested = "capabilities", self._reading.values.get("capabilities")
        for written, value in nested.items() if isinstance(nested, dict) else ():
            names = (
                [str(name) for name in value]
                if isinstance(value, list)
                else split_rules(str(value))
            )
            named = {tool for name in names for tool in our_tools(name.partition("(")[0])}
            if (inner := written.lower().replace("_", "-")) in (*ALLOW_KEYS[1:], *DENY_KEYS):
                for tool in self._grants.tools:
                    if (tool in named) == (inner in DENY_KEYS):
                        self._limit(key, tool, WHOLE, False)

    def _read_switches(self) -> None:
        reading = self._reading
        if reading.word("spawning") in NO or reading.dialect == "gemini":
            self._grants.deny("subagent")
        if reading.word("readonly") in YES:
            for tool in ("bash", "edit", "write"):
                self._limit("readonly", tool, WHOLE, False)
        if reading.word("permissionmode") == "plan":  # the one mode that only narrows
            for tool in ("edit", "write"):
                self._limit("permissionmode", tool, WHOLE, False)


def _as_map(permissions: Value) -> Value:
    """OpenCode also takes a list of rules, each with an action, a resource and an effect."""
    if not isinstance(permissions, list):
        return permissions
    actions: dict[str, dict[str, Value]] = {}
    for rule in permissions:
        if not (isinstance(rule, dict) and "action" in rule and "effect" in rule):
            return permissions
        actions.setdefault(str(rule["action"]), {})[str(rule.get("resource", "*"))] = rule["effect"]
    return {
        action: calls["*"] if list(calls) == ["*"] else calls for action, calls in actions.items()
    }
