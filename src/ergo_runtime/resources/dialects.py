"""The keys of each harness's agent files, and telling from them which harness a file is for."""

import re
from collections.abc import Mapping, Sequence

from .aliases import dialect_of_tool
from .profile import Dialect

# All in lower case, with `-` for `_`.
OUR_KEYS = frozenset(
    (
        *("name", "description", "role", "tools", "optional-tools", "scoped-tools", "delegates"),
        *("thinking-level", "system-prompt", "skills", "templates", "provider", "model"),
        *("model-hint", "external-delegates"),
    )
)
ALLOW_KEYS = ("tools", "allowedtools", "allowed-tools", "builtin-tools")
DENY_KEYS = (
    *("disallowedtools", "disallowed-tools", "deny-tools", "restricted-tools"),
    *("excludetools", "exclude-tools"),
)
DELEGATE_KEYS = ("agents", "spawns", "subagent-agents")
PERMISSION_KEYS = ("permission", "permissions")

# Misreading one of these could grant more than was meant.
LIMIT_KEYS = frozenset(
    (
        *(*ALLOW_KEYS, *DENY_KEYS, *PERMISSION_KEYS, "optional-tools", "scoped-tools"),
        *(*DELEGATE_KEYS, "role", "delegates", "spawning", "readonly", "system-prompt"),
        *("mode", "kind", "disable", "disabled", "enabled"),
    )
)
READ_KEYS = OUR_KEYS | LIMIT_KEYS | {"thinking"}

# These would run a program or loosen the gate in their own harness.
DISARMED_KEYS = frozenset(
    ("hooks", "mcpservers", "mcp-servers", "extensions", "permissionmode", "permission-mode", "cli")
)

_TELLING_KEYS: dict[Dialect, tuple[str, ...]] = {
    "opencode": ("permission", "permissions", "steps", "maxsteps", "top-p", "disable", "hidden"),
    "gemini": ("timeout-mins",),
    "copilot": (
        *("agents", "handoffs", "target", "infer", "argument-hint", "mcp-servers"),
        *("user-invocable", "user-invokable", "disable-model-invocation"),
    ),
    "pi": (
        *("thinking", "spawning", "deny-tools", "builtin-tools", "auto-exit", "output", "skill"),
        *("systempromptmode", "inheritprojectcontext", "inheritskills", "defaultreads"),
        *("defaultprogress", "defaultcontext", "prompt-mode", "extensions", "cli"),
        *("display-name", "spawns", "subagent-agents"),
    ),
    "claude": (
        *("color", "disallowedtools", "allowedtools", "allowed-tools", "permissionmode", "hooks"),
        *("maxturns", "memory", "mcpservers", "effort", "isolation", "background"),
    ),
}
_LABELS = ("id", "version", "author", "license", "category", "tags", "type", "title", "metadata")

KNOWN_KEYS = READ_KEYS.union(
    DISARMED_KEYS, _LABELS, ("temperature", "max-turns", "aliases"), *_TELLING_KEYS.values()
)

_NOT_COPILOTS = frozenset(("bash", "find", "glob", "grep", "ls", "multiedit", "write"))
_CLAUDE_MODEL = re.compile("inherit|haiku|sonnet|opus", re.IGNORECASE)


def tell_dialect(values: Mapping[str, object], tools: Sequence[str], file_name: str) -> Dialect:
    """For a file that states no role. Many mix dialects, so the surest signs come first."""
    by_tool = set(map(dialect_of_tool, tools))
    by_key = {name for name, keys in _TELLING_KEYS.items() if not values.keys().isdisjoint(keys)}
    copilot_file = file_name.lower().endswith((".agent.md", ".chatmode.md"))
    if str(values.get("kind")).lower() == "local" or (
        "gemini" in by_tool and "copilot" not in by_tool
    ):
        return "gemini"
    opencode_mode = str(values.get("mode")).lower() in ("primary", "subagent", "all")
    if isinstance(values.get("tools"), dict) or (opencode_mode and not copilot_file):
        return "opencode"
    copilot = (
        copilot_file or "copilot" in by_tool or not values.keys().isdisjoint(("agents", "handoffs"))
    )
    claudes_edit = "Edit" in tools and not copilot_file
    if copilot and not claudes_edit and _NOT_COPILOTS.isdisjoint(map(str.lower, tools)):
        return "copilot"
    if not values.keys().isdisjoint(("delegates", "optional-tools", "thinking-level", "provider")):
        return "ergo"
    if "claude" in by_tool or _CLAUDE_MODEL.fullmatch(str(values.get("model"))):
        return "claude"
    plain: Dialect = "claude" if any(name[:1].isupper() for name in tools) else "ergo"
    # Never Copilot on a weak sign: there `edit` also grants `write`.
    return next((name for name in _TELLING_KEYS if name in by_key - {"copilot"}), plain)
