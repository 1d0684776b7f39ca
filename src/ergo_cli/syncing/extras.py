"""Skills and templates for a target. They grant nothing and run nothing in Ergo, so nor there."""

import re
from pathlib import Path

from ergo_runtime.resources.commands import PLACEHOLDER, counted_from_one
from ergo_runtime.resources.header import Document
from ergo_runtime.resources.reading import NO, YES
from ergo_runtime.resources.skills import SKILL_FILE, Skill, Template, read_prompt, read_skill

from ..packaging.sources import File, Sources
from .target import Target
from .text import Value, defused, markdown, toml

_LABELS = ("argument-hint", "license", "compatibility")
_SWITCHES = {"disable-model-invocation": (YES, True), "user-invocable": (NO, False)}
_UNREPORTED = ("name", "description", "metadata", "version", "author")
_MAX_DESCRIPTION = 1024


def skill_files(
    skill: Skill, name: str, home: Sources, target: Target, notes: list[str]
) -> dict[str, File]:
    """By their paths from the project's folder."""
    source, folder = Path(skill.path).parent, f"{target.places.skills}/{name}"
    files: dict[str, File] = {}
    for path in home.files_under(source):
        inside = path.relative_to(source)
        # With a hidden manifest, Claude Code would load the folder as a plugin, hooks and all.
        if any(part.startswith(".") for part in inside.parts):
            notes.append("Its hidden files are left out.")
            continue
        file = home.read(path, text=path.suffix.lower() == ".md")
        if path.name.lower() == SKILL_FILE.lower():  # some harnesses also load a nested one
            inside = inside.with_name(SKILL_FILE)
            called = "-".join((name, *inside.parent.parts))
            file = File(_skill_text(path, called, folder, target, notes).encode())
        files[f"{folder}/{inside.as_posix()}"] = file
    if skill.manual and not target.manual_skills:
        notes.append("The model can load it unasked: nothing in a skill prevents that there.")
    return files


def _skill_text(path: Path, name: str, folder: str, target: Target, notes: list[str]) -> str:
    document, description = read_prompt(path), read_skill(path).description or name
    if len(description) > _MAX_DESCRIPTION:
        notes.append(f"Its description is cut to {_MAX_DESCRIPTION:,} characters.")
    header = {"name": name, "description": description[:_MAX_DESCRIPTION]}
    body = document.body.replace("{baseDir}", target.skill_folder or folder)
    return markdown({**header, **_harmless_keys(document, notes)}, defused(body, notes))


def command_text(template: Template, home: Sources, target: Target, notes: list[str]) -> str:
    home.check_file(Path(template.path))
    document = read_prompt(Path(template.path))
    header = {"description": template.description or template.name}
    labels = _harmless_keys(document, notes)
    body = counted_from_one(document.body or header["description"], template.path)
    body = _with_arguments(body, target, notes)
    if target.command_suffix == ".toml":
        body, count = re.subn(r"[!@](?=\{)", r"\g<0> ", body)
        if count:
            notes.append("A space is put in !{ and @{, which would run a command or read a file.")
        return toml({**header, "prompt": body})
    body = defused(body, notes)
    # Cursor sends the whole file as the prompt.
    return f"{body}\n" if target.name == "cursor" else markdown({**header, **labels}, body)


def _harmless_keys(document: Document, notes: list[str]) -> dict[str, Value]:
    """Others, such as `hooks` and `allowed-tools`, would take effect in the target."""
    kept: dict[str, Value] = {}
    dropped = []
    for key, value in document.values.items():
        if key in _SWITCHES:
            words, setting = _SWITCHES[key]
            kept[key] = setting if str(value).lower() in words else None
        elif key in _LABELS and isinstance(value, str):
            kept[key] = value
        elif key not in (*_UNREPORTED, *_LABELS):
            dropped.append(key)
    if dropped:
        notes.append(f"Keys that do nothing in Ergo are left out: {', '.join(dropped)}.")
    return kept


def _with_arguments(body: str, target: Target, notes: list[str]) -> str:
    """A placeholder that the target lacks is put into words, for the model to fill in."""
    parts, end, worded = [], 0, False
    for found in PLACEHOLDER.finditer(body):
        which = found["bare"] or found["braced"]
        if found["start"]:
            count = f"{found['count']} " if found["count"] else ""
            ours, words = None, f"the {count}arguments from number {found['start']} on"
        elif which.isdigit():
            ours = target.nth_argument(int(which)) if target.nth_argument else None
            words = f"argument {which}"
        else:
            ours, words = target.all_arguments, "the arguments"
        default = f" (if that is empty: {found['default']})" if found["default"] else ""
        parts += [_literal(body[end : found.start()], target), ours or f"<{words}>"]
        parts.append(_literal(default, target))
        end, worded = found.end(), worded or not ours
    parts.append(_literal(body[end:], target))
    if worded:
        notes.append("A placeholder that the target lacks is put into words.")
        parts.append(f"\n\nThe arguments: {target.all_arguments or ''}".rstrip())
    return "".join(parts)


def _literal(text: str, target: Target) -> str:
    return re.sub(r"\$(?=\d)", lambda _: target.dollar, text)
