"""Writing a profile so that Ergo, Go hosts and any YAML reader all read the same thing."""

import json
import re

from ergo_runtime.resources.profile import Profile

from .manifest import NOTHING

_PLAIN = re.compile(r"[A-Za-z](?:[\w ,.;()/*'-]|:(?=[\w*]))*", re.ASCII)
_NOT_TEXT = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
# JSON lets these stand in a string, but YAML refuses them or takes them for line breaks.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def harness_path(profile: Profile) -> str:
    return f"prompts/system/{profile.name}.md"


def profile_text(profile: Profile) -> str:
    keys = {
        "name": profile.name,
        "description": profile.description,
        "role": profile.role,
        "tools": _names(profile.all_tools),
        "optional-tools": ", ".join(profile.optional_tools) if profile.all_tools else NOTHING,
        "scoped-tools": ", ".join(profile.scoped_tools),
        "delegates": ", ".join(profile.delegates),
        "external-delegates": ", ".join(profile.external_delegates),
        "thinking-level": profile.thinking_level,
        "system-prompt": harness_path(profile),
        "skills": _names(profile.skills),
        "templates": _names(profile.templates),
        "provider": profile.provider,
        "model": profile.model,
        "model-hint": profile.model_hint,
    }
    header = "".join(f"{key}: {scalar(value)}\n" for key, value in keys.items() if value)
    return f"---\n{header}---\n\n{profile.instructions}".rstrip("\n") + "\n"


def _names(names: tuple[str, ...] | None) -> str | None:
    return None if names is None else ", ".join(names) or NOTHING


def scalar(text: str, *, quoted: bool = False) -> str:
    """Always one line. Not `yaml.dump`, whose bytes depend on whether libyaml is installed."""
    if not quoted and _PLAIN.fullmatch(text) and text.lower() not in _NOT_TEXT:
        return text
    return _UNSAFE.sub(
        lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False)
    )
