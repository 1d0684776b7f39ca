"""What to generate: the user's choices, checked and completed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ergo_runtime.errors import InputError, did_you_mean
from ergo_runtime.providers.catalog import split_model
from ergo_runtime.resources.profile import DEFAULT_TOOLS, MAY_DELEGATE_TO, Role
from ergo_runtime.text import well_formed
from ergo_runtime.tools.builtin import BUILTIN_NAMES

from ..core_parts import chosen_parts
from .names import check_module, check_name, module_for

DEFAULT_ROLE: Role = "meta"
EXAMPLE_TOOL = "get_weather"
MAX_TEXT = 10_000

_READING_TOOLS = ("read", "grep", "find", "ls")
_DELEGATES: dict[Role, tuple[str, ...]] = {
    "main": ("investigator", "finder", "checker"),
    "sub": ("finder", "checker"),
    "meta": (),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Blueprint:
    name: str
    role: Role
    tools: tuple[str, ...]
    module: str | None
    """None for a package, which has no Python."""
    description: str | None
    model: str | None
    license: str | None
    core: Requirement | None
    """None if the app carries the core."""
    parts: tuple[str, ...]
    """The optional parts of the core that it uses."""

    @property
    def delegates(self) -> dict[str, str]:
        """From the job to the name of the agent that does it, which is never the entry's."""
        return {
            job: f"{job}-helper" if job == self.name.lower() else job
            for job in _DELEGATES[self.role]
        }


def draw_up(
    name: str,
    role: str = DEFAULT_ROLE,
    *,
    tools: str | None = None,
    module: str | None = None,
    description: str | None = None,
    model: str | None = None,
    license: str | None = None,
    core: str | None = None,
    parts: Sequence[str] = (),
    package_only: bool = False,
) -> Blueprint:
    """Raises `InputError` for any choice that would give a project that doesn't work."""
    check_name(name)
    checked_role = check_role(role)
    if not package_only:
        module = module_for(name) if module is None else check_module(module)
    elif module is not None or core is not None or parts:
        flag = "--with" if parts else "--core" if module is None else "--module"
        raise InputError(f"A package has no Python, so {flag} does nothing.", "Leave it out.")
    granted = _tools(tools, checked_role, () if package_only else (EXAMPLE_TOOL,))
    model = _model(_text("--model", model))
    return Blueprint(
        name=name,
        role=checked_role,
        tools=granted,
        module=module,
        description=_text("--description", description),
        model=model,
        license=_text("--license", license),
        core=_core(_text("--core", core)),
        parts=chosen_parts([*parts, *_needed_parts(model, granted)]),
    )


def check_role(text: str) -> Role:
    for role in MAY_DELEGATE_TO:
        if role == text.strip().lower():
            return role
    fix = f"{did_you_mean(text, MAY_DELEGATE_TO)}Use one of {', '.join(MAY_DELEGATE_TO)}."
    raise InputError(f"'{text}' is not a role.", fix)


def _needed_parts(model: str | None, tools: Sequence[str]) -> list[str]:
    parts = ["cases"]  # every app's tests
    if not {"bash", "edit", "write"}.isdisjoint(tools):
        parts.append("undo")  # a case that accepts edits keeps checkpoints
    if (provider := (model or "").partition("/")[0]) in ("bedrock", "local", "vertex"):
        parts.append(provider)
    return parts


def _tools(listed: str | None, role: Role, python_tools: tuple[str, ...]) -> tuple[str, ...]:
    names = [*_READING_TOOLS, *python_tools] if listed is None else _split(listed)
    known = sorted((*BUILTIN_NAMES, *python_tools))
    for name in names:
        if name == EXAMPLE_TOOL and name not in known:
            raise InputError(
                f"'{name}' is the app's Python tool, and a package has no Python.",
                "Take it out of --tools, or leave out --package-only.",
            )
        if name not in known:
            fix = f"{did_you_mean(name, known)}Choose from {', '.join(known)}; or none."
            raise InputError(f"'{name}' in --tools is not a tool.", fix)
    if MAY_DELEGATE_TO[role]:
        names.append("subagent")
    elif "subagent" in names:
        raise InputError(
            "A meta agent delegates to nobody, so it can't have 'subagent'.",
            "Use --role sub, or take it out of --tools.",
        )
    return tuple(dict.fromkeys(names))


def _split(listed: str) -> list[str]:
    """`none` and `*` mean what they do in a profile."""
    words = listed.lower().replace(",", " ").split()
    if "none" in words and len(words) > 1:
        raise InputError("--tools has both 'none' and some tools.", "Give one or the other.")
    return [
        name
        for word in words
        if word != "none"
        for name in (DEFAULT_TOOLS if word == "*" else (word,))
    ]


def _text(flag: str, text: str | None) -> str | None:
    if text is None:
        return None
    if well_formed(text) != text:
        raise InputError(f"{flag} is not UTF-8 text.", "Type it again.")
    if len(text) > MAX_TEXT:
        raise InputError(f"{flag} is longer than {MAX_TEXT:,} characters.", "Shorten it.")
    return text.strip() or None


def _model(text: str | None) -> str | None:
    if text is not None and "/" not in text:  # the catalog's advice is about `ergo run`'s flags
        raise InputError(
            f"--model '{text}' is not PROVIDER/ID.",
            "Write anthropic/ID, or openai-chat/ID for an OpenAI-compatible server.",
        )
    return text and "/".join(split_model(text))


def _core(text: str | None) -> Requirement | None:
    if text is None:
        return None
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if requirement and canonicalize_name(requirement.name) == "ergo-core":
        return requirement
    local = text.endswith((".whl", ".tar.gz")) and ":" not in text
    url = Path(text).absolute().as_uri() if local else "URL"
    raise InputError(
        f"--core '{text}' is not a requirement for ergo-core.",
        f"Write 'ergo-core @ {url}' or 'ergo-core==VERSION'.",
    )
