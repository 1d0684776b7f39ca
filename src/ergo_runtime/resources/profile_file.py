"""Reading a profile from its Markdown file, in any dialect."""

import os
import re
from pathlib import Path
from typing import get_args

from ..errors import InputError, did_you_mean
from ..permissions.rules import relative_to
from ..permissions.workspace import is_secret_name
from ..providers.model import ThinkingLevel
from .dialects import (
    ALLOW_KEYS,
    DISARMED_KEYS,
    KNOWN_KEYS,
    LIMIT_KEYS,
    OUR_KEYS,
    READ_KEYS,
    tell_dialect,
)
from .header import read_document, read_text
from .profile import MAY_DELEGATE_TO, Profile, Role, Source, is_name, slug
from .reading import NO, YES, Reading
from .tool_keys import ToolKeys, entries

_LEVELS: tuple[ThinkingLevel, ...] = get_args(ThinkingLevel)
_MODEL_HINT = re.compile(r"haiku|sonnet|opus|.*\s.*", re.IGNORECASE)
_SUFFIX = re.compile(r"(?:\.agent|\.chatmode)?\.md$", re.IGNORECASE)
_NAME_LINE = re.compile(r"^name[ \t]*:[ \t\"']*(.*\w)", re.MULTILINE | re.IGNORECASE)
_DENIAL_LIKE = re.compile(
    r"^(?=.*tool).*(?:disal|den[iy]|block|forbid|exclude|restrict)|^read.only$"
)
_LIMIT_LIKE = re.compile(
    rf"{_DENIAL_LIKE.pattern}|^t[ols]{{2,5}}$|^(?=.*tool).*(?:allow|avail|enabl)|^sandbox"
)
_TOOLS_AFTER_HEADER = re.compile(r"(?:(?!```|#).*\n)*?tools:.*\n(?:.+\n)*?---")
_PATH_LIKE = re.compile(r"^\.?[/\\]|\.\.[/\\]|^\.+$")


class NotAnAgent(InputError):
    """The file is fine, but it isn't meant to be loaded."""


def read_profile(path: Path, root: Path) -> Profile:
    """`root` has its links resolved. If no role is stated, it is the root that settles it."""
    document = read_document(path, KNOWN_KEYS, LIMIT_KEYS)
    if document is None:
        fix = "Start it with a '---' line, 'name:' and 'description:', and another '---'."
        raise NotAnAgent("It has no frontmatter, so it is not an agent.", fix, path=path)
    reading = Reading(document, path)
    if (
        reading.word("disable") in YES
        or reading.word("disabled") in YES
        or reading.word("enabled") in NO
    ):
        raise NotAnAgent(
            "This agent is switched off.", "Take out 'disable' or 'enabled'.", path=path
        )
    if reading.word("kind") == "remote":
        cause = "It is a remote agent, which has no instructions to run here."
        raise reading.fault("remote-agent", "kind", cause, "Leave it to Gemini CLI.")
    if document.loose:
        reading.note(
            "loose-yaml",
            document.loose,
            f"'{document.loose}' is not valid YAML, and is read as plain text.",
        )
    role = _stated_role(reading)
    _check_keys(reading)
    access = ToolKeys(reading, exact=role is not None).access()
    delegating = "subagent" in (*access.tools, *access.optional_tools)
    if access.delegates and not delegating:
        reading.note(
            "idle-delegates",
            "delegates",
            "It lists delegates but lacks the subagent tool, so it can't call them.",
        )
    if role is None and reading.word("mode") == "primary" and reading.dialect != "gemini":
        role = "main"
        reading.note("translated", "mode", "mode: primary is the role main.")
    model, hint = _model(reading)
    return Profile(
        name=_name(reading),
        description=_description(reading),
        role=role or ("sub" if delegating else "meta"),
        instructions=reading.body,
        tools=access.tools,
        optional_tools=access.optional_tools,
        scoped_tools=access.scoped_tools,
        delegates=access.delegates,
        external_delegates=_external_delegates(reading, delegating and role != "meta"),
        thinking_level=_thinking_level(reading),
        harness=_harness(reading, root),
        skills=_bundled(reading, "skills"),
        templates=_bundled(reading, "templates"),
        provider=reading.text("provider").lower() or None if reading.dialect == "ergo" else None,
        model=model,
        model_hint=hint,
        path=str(path),
        source=Source(
            dialect=reading.dialect,
            notes=tuple(reading.notes),
            lines=reading.lines,
            role_inferred=role is None,
            aliases=tuple(reading.aliases),
            barred_delegates=access.barred_delegates,
        ),
    )


def file_name(path: str | Path) -> str:
    """The name of an agent that states none."""
    return _SUFFIX.sub("", os.path.basename(path))


def presumed_names(path: str) -> list[str]:
    """What a file that can't be read may have meant its agent to be called."""
    try:
        return [file_name(path), *_NAME_LINE.findall(read_text(Path(path)))[:1]]
    except InputError:
        return [file_name(path)]


def _stated_role(reading: Reading) -> Role | None:
    """Also tells the dialect: a file that states a role is ours."""
    if reading.word("role") not in MAY_DELEGATE_TO:
        key = next((key for key in ALLOW_KEYS if key in reading.values), "tools")
        tools = [name.partition("(")[0].strip() for name, _ in entries(reading, key)]
        reading.dialect = tell_dialect(reading.values, tools, reading.path.name)
        # Elsewhere `role` is a job title.
        if "role" in reading.values and (reading.dialect != "ergo" or " " in reading.word("role")):
            reading.note(
                "ignored-key",
                "role",
                "'role' is none of main, sub and meta, so the role is inferred.",
            )
            return None
    return reading.choice("role", list(MAY_DELEGATE_TO))


def _check_keys(reading: Reading) -> None:
    listed = not reading.values.keys().isdisjoint(ALLOW_KEYS)
    if reading.values.keys().isdisjoint(LIMIT_KEYS) and _TOOLS_AFTER_HEADER.match(
        reading.body[:10_000]
    ):
        cause, fix = "'tools:' comes after the frontmatter's end.", "Remove the stray '---' line."
        raise InputError(cause, fix, path=reading.path, line=1, code="broken-frontmatter")
    for key in reading.values:
        if key in READ_KEYS:
            continue
        if key in DISARMED_KEYS:
            text = f"'{key}' does nothing: an agent's file can't start programs or loosen the gate."
            reading.note("disarmed-key", key, text)
        elif key in KNOWN_KEYS:
            reading.note(
                "ignored-key", key, f"'{key}' is for another harness, and does nothing here."
            )
        else:
            hint = did_you_mean(key, OUR_KEYS | LIMIT_KEYS)
            # Passing over a misspelt limit would leave the agent with more tools.
            if (_DENIAL_LIKE if listed else _LIMIT_LIKE).search(key) and reading.word(
                key
            ) not in NO:
                fix = hint or "List exactly the tools that the agent may use under 'tools'."
                raise reading.fault(
                    "bad-tools", key, f"Ergo doesn't read the tool limits in '{key}'.", fix
                )
            reading.note("unknown-key", key, f"The key '{key}' does nothing. {hint}".rstrip())


def _external_delegates(reading: Reading, delegating: bool) -> tuple[str, ...]:
    key = "external-delegates"
    names = reading.names(key) or ()
    if names and not delegating:
        fix = "Give it the subagent tool, and the role sub or main."
        raise reading.fault("bad-value", key, "It has external delegates, but can't delegate.", fix)
    if wrong := next((name for name in names if not is_name(name)), None):
        raise reading.fault("bad-value", key, f"'{wrong}' is not an agent's name.", "Name each.")
    return names


def _name(reading: Reading) -> str:
    written = reading.text("name") or file_name(reading.path)
    name = slug(written)
    if not is_name(name) and any(map(str.isalpha, written)):  # too long, or has no ASCII form
        name = slug(file_name(reading.path))
    if not is_name(name) or _PATH_LIKE.search(written):
        fix = "Use up to 100 letters, digits, '.', '_' and '-', starting with a letter or digit."
        raise reading.fault("bad-name", "name", f"'{written}' can't be an agent's name.", fix)
    if name != written:
        reading.note("translated", "name", f"The name '{written}' is {name}.")
    return name


def _description(reading: Reading) -> str:
    value = reading.values.get("description")
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return " ".join(map(str, value))
    if description := reading.text("description"):
        return description
    text = "It has no description, so the first line of its body stands in."
    reading.note("no-description", "description", text)
    return reading.body.partition("\n")[0].lstrip("# ").strip()


def _model(reading: Reading) -> tuple[str | None, str | None]:
    """The route, or else the hint. Another harness's model may be one that this user lacks."""
    value = reading.values.get("model", "")
    model = str(next(iter(value), "") if isinstance(value, list) else value).strip()
    if not model or model.lower() == "inherit" or isinstance(value, dict):
        return None, reading.text("model-hint") or None
    stated = "role" in reading.values and not _MODEL_HINT.fullmatch(model)
    if reading.dialect == "ergo" and (stated or reading.word("provider")):
        return model, None
    text = f"The model '{model}' is a hint: it has the run's model unless modelHints maps it."
    reading.note("model-hint", "model", text)
    return None, model


def _thinking_level(reading: Reading) -> ThinkingLevel | None:
    level = next((level for level in _LEVELS if level == reading.word("thinking")), None)
    if "thinking" in reading.values:
        text = f"thinking is thinking-level {level}." if level else "'thinking' is not a level."
        reading.note("translated" if level else "ignored-key", "thinking", text)
    return reading.choice("thinking-level", _LEVELS) or level


def _bundled(reading: Reading, key: str) -> tuple[str, ...] | None:
    try:
        return None if reading.word(key) in YES else reading.names(key)
    except InputError:
        if reading.dialect == "ergo":
            raise
        reading.note("ignored-key", key, f"'{key}' is not a list of names, and does nothing.")
        return None


def _harness(reading: Reading, root: Path) -> str | None:
    key = "system-prompt"
    if not (written := reading.text(key)):
        return None
    if "role" not in reading.values and len(written.split()) > 3:
        reading.note("ignored-key", key, "It is text, not a path: the body is what the agent gets.")
        return None
    if written.lower() in ("append", "replace"):
        reading.note(
            "ignored-key",
            key,
            f"'{written}' is Pi's mode, not a path: it has the core's harness prompt.",
        )
        return None
    path = os.path.realpath(root / written.replace("\0", ""))
    inside = relative_to(path, str(root))
    if inside is None or os.path.isabs(written):
        problem = "is outside its root"
    elif not os.path.isfile(path):
        problem = "is not a file"
    elif is_secret_name(inside):
        problem = "is a secret file"
    else:
        return read_text(Path(path))
    fix = f"Name a file inside {root}, such as prompts/system/NAME.md."
    raise reading.fault("bad-prompt", key, f"The system prompt '{written}' {problem}.", fix)
