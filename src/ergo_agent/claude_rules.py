"""The denials in Claude Code's settings, as Ergo's rules. Nothing that allows is read."""

import json
import re
from pathlib import Path

import msgspec

from ergo_runtime.errors import InputError
from ergo_runtime.permissions.rules import FILE_TOOLS, anchored, parse_rule, split_rules
from ergo_runtime.providers.config import plain_json
from ergo_runtime.resources.aliases import our_tools, server_tool
from ergo_runtime.resources.header import read_text

_RULE = re.compile(r"([\w.*-]+)\s*(?:\((.*)\))?", re.DOTALL)
_ONE_FOLDER = re.compile(r"(?!~/|\.\.?/|!)[^/]+/\*\*")
_ALL_AROUND = re.compile(r"\.\.(?:/\.\.)*(?:/\*{0,2})*")
_ABOUT_SKILLS = ("skill", "slashcommand")


class _Permissions(msgspec.Struct):
    deny: list[object] | str | None = None
    ask: list[object] | str | None = None


class _Settings(msgspec.Struct):
    permissions: _Permissions | None = None


def claude_denials(path: Path, top: Path, notices: list[str]) -> list[str]:
    """`top` is what one leading `/` stands for. What can't be enforced goes to `notices`."""
    try:
        document = json.loads(plain_json(read_text(path)).strip() or "{}")
        permissions = msgspec.convert(document, _Settings).permissions or _Permissions()
    except (InputError, ValueError, RecursionError) as error:
        cause = error.cause if isinstance(error, InputError) else f"{error}."
        notices.append(f"{path}: Its deny rules are not in force, as it can't be read: {cause}")
        return []
    # Ergo has no `ask` list. Of all that one may name, only a read would go through unasked.
    asked = [rule for rule in _listed(permissions.ask) if rule.lower().startswith("read(")]
    rules, left = list[str](), list[str]()
    for written in (*_listed(permissions.deny), *asked):
        translated = _translated(written, top)
        rules += translated or ()
        left += [repr(written)] if translated is None else ()
    if left:
        notices.append(f"{path}: Ergo has no rule like these, and skips them: {', '.join(left)}.")
    return rules


def _listed(rules: list[object] | str | None) -> list[str]:
    return split_rules(rules) if isinstance(rules, str) else [str(r).strip() for r in rules or ()]


def _translated(written: str, top: Path) -> list[str] | None:
    """Empty for a tool that Ergo lacks, which leaves nothing to deny."""
    found = _RULE.fullmatch(written)
    if not found or found[1].lower() in _ABOUT_SKILLS:
        return None
    name, pattern = found[1], (found[2] or "*").strip()
    whole = server_tool(name) or ("*" in name and name)
    tools = (whole,) if whole else our_tools(name)
    if pattern == "*" or not tools:
        return list(tools)
    tool = tools[0]
    # `../**` is meant for all but the project, which a rule of ours would take in too.
    if tool not in ("bash", *FILE_TOOLS) or _ALL_AROUND.fullmatch(pattern):
        return None
    # There `Bash(python *)` leaves `uv run python` alone, and is often written to enforce it.
    start = "^" if tool == "bash" and not pattern.startswith("*") else ""
    rule = f"{tool}({start}{pattern})"
    try:
        parse_rule(rule)
    except InputError:
        return None
    if split_rules(f"{rule},next") != [rule, "next"]:
        return None
    if tool == "bash" or pattern.startswith("//"):
        return [rule]
    if pattern.startswith("/"):
        return anchored(f"{tool}(.{pattern})", str(top))
    if _ONE_FOLDER.fullmatch(pattern):  # which Claude Code denies at any depth
        return [f"{tool}(**/{pattern})"]
    return [rule]
