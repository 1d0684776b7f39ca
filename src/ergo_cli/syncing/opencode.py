"""An agent for OpenCode, whose permissions are ordered rules: the last that matches decides.

They come after the user's own rules, so `allow` would skip a question that the user asked for.
Only what reads is allowed; the rest asks. In a pattern, `*` also crosses folders.
"""

import re
from fnmatch import fnmatchcase

from ergo_runtime.integrations.mcp.naming import mcp_parts
from ergo_runtime.resources.aliases import our_tools
from ergo_runtime.resources.grants import WHOLE

from .target import Draft
from .text import Value, markdown

_ALLOWED = {
    "grep": "grep",
    "find": "glob",
    "ls": "list",
    "todo": "todowrite",
    "questionnaire": "question",
}
_ASKED = {"web_search": "websearch", "webfetch": "webfetch"}
# OpenCode's own guards, which the deny-all rule and `read: allow` would otherwise replace.
_GUARDS = {"external_directory": "ask", "doom_loop": "ask"}
_READ = {"*": "allow", "*.env": "ask", "*.env.*": "ask", "*.env.example": "allow"}
_NOT_MCP = (*_GUARDS, "apply_patch", "plan_enter", "plan_exit")

_PART = r"[^*?\[\\/]"
_SAME_PATHS = re.compile(rf"((?:{_PART}+/)*)(?:({_PART}*)|\*\*?|\*\*/(\*?{_PART}+))")
_OUTSIDE = re.compile(r"^[/~$]|(?:^|/)\.\.(?:/|$)|\\")


def opencode_agent(draft: Draft) -> str:
    rules: dict[str, Value] = {"*": "deny", **_GUARDS}
    rules |= {"read": _rules(draft, "read"), "skill": "allow" if "read" in draft.whole else None}
    rules |= {"bash": _rules(draft, "bash"), "edit": _rules(draft, "edit", "write")}
    rules |= dict.fromkeys(draft.allowlist(_ASKED, _mcp), "ask")
    rules |= {name: "allow" for tool, name in _ALLOWED.items() if draft.take(tool)}
    if draft.delegates and draft.take("subagent"):
        rules["task"] = {"*": "deny", **dict.fromkeys(draft.delegates, "allow")}
    mode = "primary" if draft.profile.role == "main" else "subagent"
    header = {"description": draft.description, "mode": mode, "model": draft.model}
    return markdown({**header, "permission": rules}, draft.body)


def _mcp(server: str, tool: str) -> str | None:
    name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', server)}_{re.sub(r'[^A-Za-z0-9_*-]', '_', tool)}"
    taken = our_tools(name) or mcp_parts(name) or any(fnmatchcase(n, name) for n in _NOT_MCP)
    return None if server == "*" or taken else name


def _rules(draft: Draft, *tools: str) -> Value:
    """One permission's rules. Where it covers two tools, it gets only what they both have."""
    tool = tools[0]
    if draft.take(*tools):
        return _READ if tool == "read" else "ask"
    granted = [draft.grants.get(each, []) for each in tools]
    offered = list(dict.fromkeys(pattern for patterns in granted for pattern in patterns))
    shared = [p for p in offered if all(p in each or WHOLE in each for each in granted)]
    spell = _granted_commands if tool == "bash" else _granted_paths
    allowed = {pattern: spell(pattern) for pattern in shared}
    denied = [
        (_denied_commands if tool == "bash" else _denied_paths)(pattern)
        for pattern in draft.denials(tool)
    ]
    if not any(allowed.values()) or not all(denied):
        return None
    if WHOLE in shared:
        rules = dict(_READ) if tool == "read" else {"*": "ask"}
    else:
        rules = {"*": "deny", **{form: "ask" for forms in allowed.values() for form in forms}}
        denied.append(["*>*"] if tool == "bash" else ["../*"])
        for pattern in (pattern for pattern in offered if not allowed.get(pattern)):
            draft.notes.append(f"{' and '.join(tools)} can't be granted for '{pattern}' there.")
    last = {form: "deny" for forms in denied for form in forms}
    rules = {pattern: action for pattern, action in rules.items() if pattern not in last} | last
    if set(rules.values()) == {"deny"}:
        return None
    draft.kept.update(tools)
    return rules


def _command(pattern: str) -> str:
    return re.sub(r":\*$", " *", " ".join(re.sub(r"""['"\\]""", "", pattern).split()))


def _granted_commands(pattern: str) -> list[str]:
    """There `?` is any character, and a leading `~` or `$HOME` is expanded."""
    command = _command(pattern)
    return [command] if command.strip("* ") and not re.search(r"\?|^[~$]", command) else []


def _denied_commands(pattern: str) -> list[str]:
    """Empty if it can't be written. JavaScript moves a key of digits to the front."""
    command = _command(pattern.removeprefix("^"))
    forms = [command, f"* {command}", f"*/{command}"]
    return forms if command and not command.isdigit() else []


def _granted_paths(pattern: str) -> list[str]:
    """Empty for a pattern such as `docs/*.md`, which would match more there."""
    if pattern == WHOLE:
        return [WHOLE]
    found = _SAME_PATHS.fullmatch(pattern.removeprefix("./"))
    if not found or _OUTSIDE.search(pattern) or not found[0].strip("./"):
        return []
    folder, name, at_any_depth = found.groups()
    if name:
        return [found[0], f"{found[0]}/**"]
    if at_any_depth:
        deeper = [] if at_any_depth.startswith("*") else [found[0]]
        return [folder + at_any_depth, *deeper]
    return [f"{folder}**"] if folder else []


def _denied_paths(pattern: str) -> list[str]:
    """Empty if it can't be written: there a path is matched from the repository's top."""
    if _OUTSIDE.search(pattern):
        return []
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    glob = re.sub(r"\*\*/|\*+|\[.*\]", "*", "/".join(parts).removeprefix("**/"))
    if not glob.strip("*") or glob.isdigit():
        return []
    return [glob, f"*/{glob}", *([] if glob.endswith("*") else [f"{glob}/*", f"*/{glob}/*"])]
