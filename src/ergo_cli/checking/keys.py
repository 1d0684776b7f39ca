"""Faults in one agent's frontmatter. Another harness's ordinary names are only notes."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import zip_longest

from ergo_runtime.errors import did_you_mean
from ergo_runtime.integrations.mcp.naming import mcp_parts
from ergo_runtime.resources.aliases import ALIASES, OUR_NAMES, our_tools
from ergo_runtime.resources.dialects import (
    ALLOW_KEYS,
    DENY_KEYS,
    KNOWN_KEYS,
    PERMISSION_KEYS,
    READ_KEYS,
)
from ergo_runtime.resources.profile import Profile

from .contents import read_content, written_value
from .finding import Finding, Severity
from .supplied import Supplied

_TOOL_NAMES = frozenset(ALIASES)
# Names of their own that are one slip from a name of ours.
_NO_SLIP = frozenset(
    (
        *("todos", "lsp", "tasks", "agents", "runcommand", "web-search", "subagents"),
        *("agent", "rule", "code", "node", "modes", "roles", "kinds", "game", "same", "goals"),
    )
)
_NOTES: dict[str, tuple[Severity, str]] = {
    "disarmed-key": ("note", "Nothing is needed, unless the agent relies on it."),
    "dropped-tool": ("warning", "Name the tool exactly, with a limit on paths or commands only."),
    "idle-delegates": ("warning", "Add subagent to its tools, or take the delegates out."),
    "ignored-key": ("note", "Take it out, unless another harness reads this file."),
    "loose-yaml": ("note", "Put the value in quotes, for stricter readers."),
    "no-description": ("warning", "Add 'description:', which callers read to choose a delegate."),
}
_DENIED = re.compile(r"([\w/-]+)(?:\(.*\))? is denied\.")


def key_findings(profile: Profile, supplied: Supplied) -> Iterator[Finding]:
    for note in profile.source.notes:
        severity, fix = _NOTES.get(note.code, (None, ""))
        if severity:
            yield Finding(severity, note.code, profile.path, note.line or 1, note.text, fix)
        elif note.code == "dropped-delegate":
            severity = "error" if profile.source.dialect == "ergo" else "warning"
            fix = "A main calls subs and metas, and a sub calls metas: state roles that allow it."
            yield Finding(severity, "role-violation", profile.path, note.line or 1, note.text, fix)
    yield from _unknown_keys(profile)
    yield from _unknown_tools(profile, supplied)
    yield from _unknown_servers(profile, supplied)
    yield from _misspelt_denials(profile, supplied)


def _unknown_keys(profile: Profile) -> Iterator[Finding]:
    for key, line in profile.source.lines.items():
        if key in KNOWN_KEYS:
            continue
        hint = _slip(key, READ_KEYS) or ("" if profile.is_lenient else did_you_mean(key, READ_KEYS))
        severity: Severity = "error" if hint else "note" if profile.is_lenient else "warning"
        fix = hint.strip() or "Take it out, unless another program reads it."
        message = f"The key '{key}' is unknown, and does nothing."
        yield Finding(severity, "unknown-key", profile.path, line, message, fix)


def _unknown_tools(profile: Profile, supplied: Supplied) -> Iterator[Finding]:
    for tool in profile.all_tools:
        if (
            tool in OUR_NAMES
            or tool.startswith(("mcp:", "mcp__"))
            or tool.lower() in supplied.tools
        ):
            continue
        hint = _slip(tool, _TOOL_NAMES | supplied.tools)
        severity: Severity = "error" if hint else "note"
        if tool in profile.tools:
            severity = "error" if hint or not supplied.more_tools else "warning"
            ours = " and ".join(f"'{name}'" for name in our_tools(tool))
            hint = f"Did you mean {ours}? " if ours else hint
            hint = hint or did_you_mean(tool, OUR_NAMES | supplied.tools)
            message = f"The tool '{tool}' is unknown: the agent starts only if its host has it."
            fix = f"{hint}Supply it through [tool.ergo] tools, or list it under 'optional-tools'."
        else:
            message = f"The tool '{tool}' is unknown, so the agent goes without it."
            fix = hint.strip() or "Supply it from the host, if the agent needs it."
        line = _line_of(profile, tool, exactly=severity != "note")
        yield Finding(severity, "unknown-tool", profile.path, line, message, fix)


def _unknown_servers(profile: Profile, supplied: Supplied) -> Iterator[Finding]:
    """Users' own files may have it, so only a near miss is more than a note."""
    names = {parts[0]: tool for tool in profile.all_tools if (parts := mcp_parts(tool))}
    for name, tool in names.items():
        if name != "*" and name.lower() not in supplied.servers:
            hint = _slip(name, supplied.servers)
            message = f"The MCP server '{name}' is not the project's: each user must set it up."
            fix = hint.strip() or f"Add it with `ergo mcp add {name} --project`, if all need it."
            line = _line_of(profile, tool, exactly=bool(hint))
            severity: Severity = "warning" if hint else "note"
            yield Finding(severity, "unknown-server", profile.path, line, message, fix)


def _misspelt_denials(profile: Profile, supplied: Supplied) -> Iterator[Finding]:
    notes = (note.text for note in profile.source.notes if note.code == "denied")
    names = [found[1] for found in map(_DENIED.fullmatch, notes) if found]
    for key in filter(profile.source.lines.__contains__, PERMISSION_KEYS):
        rules = written_value(profile, key)
        names += rules if isinstance(rules, dict) else ()
    for name in dict.fromkeys(names):
        if not our_tools(name) and (hint := _slip(name, _TOOL_NAMES | supplied.tools)):
            message = f"The tool '{name}' is unknown, so this rule limits nothing."
            line = _line_of(profile, name, exactly=True)
            yield Finding("error", "unknown-tool", profile.path, line, message, hint.strip())


def _line_of(profile: Profile, tool: str, *, exactly: bool) -> int:
    """A list may run over many lines, and only the file says on which one a name is."""
    lines = profile.source.lines
    keys = (*ALLOW_KEYS, "optional-tools", *DENY_KEYS, *PERMISSION_KEYS)
    starts = [lines[key] for key in keys if key in lines] or [1]
    if not exactly:
        return starts[0]
    text = (read_content(profile.path) or b"").splitlines()
    word = re.compile(rb"(?<![\w-])%b(?![\w-])" % re.escape(tool.encode()))
    for start in starts:
        end = min((line for line in lines.values() if line > start), default=len(text) + 1)
        for number, line in enumerate(text[start - 1 : end - 1], start):
            if word.search(line):
                return number
    return starts[0]


@lru_cache(maxsize=4096)
def _slip(written: str, known: frozenset[str]) -> str:
    """A suggestion, only for what is surely a slip: `did_you_mean` alone is too willing."""
    word = written.lower().rpartition("/")[2]
    if word in _NO_SLIP or word in known:
        return ""
    near = [name for name in known if _is_near(word, name)]
    near.sort(key=lambda name: (abs(len(name) - len(word)), name not in OUR_NAMES, name))
    return f"Did you mean '{near[0]}'? " if near else ""


def _is_near(word: str, name: str) -> bool:
    """One letter added, lost, changed or swapped; or in a long name, two."""
    if abs(len(word) - len(name)) > 2 or len(word) < 3:
        return False
    same = next(i for i, (a, b) in enumerate(zip_longest(word, name)) if a != b)
    a, b = word[same:], name[same:]
    if a[1:] == b or a == b[1:] or (same and a[1:] == b[1:]) or a[1::-1] + a[2:] == b:
        return True
    return len(name) > 7 and same > 1 and SequenceMatcher(None, word, name).ratio() > 0.85
