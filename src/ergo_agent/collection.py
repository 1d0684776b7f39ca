"""Finding the resources in a folder that wasn't laid out for Ergo, such as a public repository."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ergo_runtime.errors import InputError
from ergo_runtime.resources.dialects import ALLOW_KEYS, DENY_KEYS, KNOWN_KEYS, PERMISSION_KEYS
from ergo_runtime.resources.header import read_document, read_text
from ergo_runtime.resources.layout import Layout, find_layout, markdown_files
from ergo_runtime.resources.profile import name_key
from ergo_runtime.resources.profile_file import presumed_names
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.skills import SKILL_FILE

from .project import HARNESS_FOLDERS

MAX_FILES = 200_000

_AGENT_FOLDERS = frozenset(("agent", "agents", "subagents", "chatmodes"))
_TEMPLATE_FOLDERS = frozenset(("command", "commands", "prompts"))
_RESOURCE_FOLDERS = _AGENT_FOLDERS | _TEMPLATE_FOLDERS | {"skills"}
_NOT_RESOURCES = frozenset(("node_modules", "__pycache__", "venv", "fixtures", "testdata"))
_NOT_AGENT_FOLDERS = frozenset(
    ("rules", "instructions", "hooks", "output-styles", "issue_template", "skills", "workflows")
)
_AGENT_KEYS = frozenset(
    (*ALLOW_KEYS, *DENY_KEYS, *PERMISSION_KEYS, "role", "model", "mode", "color")
)
_LOOKS_LIKE_AN_AGENT = re.compile(r"^(?:tools|model):", re.MULTILINE | re.IGNORECASE)


def open_root(path: str | os.PathLike[str]) -> Root:
    """A resource root, a package, or else a collection."""
    folder = Path(os.path.abspath(path))
    plain = any(markdown_files(str(folder / "agents"))) and not (folder / ".claude-plugin").exists()
    if folder.is_dir() and not plain:
        layout = collection_layout(folder)
        if layout.agents or layout.skills:
            return Root(folder, layout)
    return Root(path)


def mirror_notice(layout: Layout) -> str | None:
    if not layout.mirrors:
        return None
    return (
        f"Passed over {len(layout.mirrors):,} files, such as {layout.mirrors[0]}, "
        "since a folder nearer the top has the same names. Name their folder to get them."
    )


def collection_layout(folder: Path) -> Layout:
    """What a manifest declares; else every agent, skill and template that can be told as one."""
    declared = find_layout(folder)
    if declared != Layout():
        return declared
    agents: list[str] = []
    skills: list[str] = []
    templates: list[str] = []
    seen = 0
    for parent, folders, files in os.walk(folder):
        if (seen := seen + len(files) + len(folders)) > MAX_FILES:
            cause = f"It holds over {MAX_FILES:,} files and folders."
            raise InputError(cause, "Name a subfolder.", path=folder)
        folders[:] = sorted(name for name in folders if _may_hold_resources(name))
        here = Path(parent).relative_to(folder)
        if skill := next((name for name in files if name.lower() == SKILL_FILE.lower()), None):
            skills.append(str(here / skill))
            if here.parts:  # what is in a skill's folder belongs to the skill
                folders.clear()
                continue
        parts = [part.lower() for part in (folder.name, *here.parts)]
        kind = next((part for part in parts if part in _AGENT_FOLDERS | _TEMPLATE_FOLDERS), None)
        if kind == parts[0]:  # the folder's own name counts only if none inside it says more
            kind = next((p for p in parts[1:] if p in _AGENT_FOLDERS | _TEMPLATE_FOLDERS), kind)
        for name in sorted(name for name in files if name.lower().endswith(".md")):
            if name.lower().endswith((".agent.md", ".chatmode.md")) or kind in _AGENT_FOLDERS:
                agents.append(str(here / name))
            elif kind in _TEMPLATE_FOLDERS:
                if "system" not in parts and name.lower() != "readme.md":
                    templates.append(str(here / name))
            elif _NOT_AGENT_FOLDERS.isdisjoint(parts) and _is_an_agent(Path(parent, name)):
                agents.append(str(here / name))
    # Within one folder a copy is still a clash, as it is in a root.
    agents, skills, templates = (
        [path for path in paths if resource_folder(same.get(path, path)) == resource_folder(path)]
        for paths in (agents, skills, templates)
        for same in [copies(folder, paths)]
    )
    mirrors = {
        *_mirrors(agents, lambda path: presumed_names(str(folder / path))[-1]),
        *_mirrors(skills, lambda path: Path(path).parent.name),
        *_mirrors(templates, lambda path: Path(path).stem),
    }
    agents, skills, templates = (
        [p for p in paths if p not in mirrors] for paths in (agents, skills, templates)
    )
    return Layout(tuple(agents), tuple(skills), tuple(templates), mirrors=tuple(sorted(mirrors)))


def copies(folder: Path, paths: Sequence[str]) -> dict[str, str]:
    """Each file that repeats another's name and text, with the one nearest the top."""
    namesakes: dict[str, list[str]] = {}
    for path in paths:
        parent, name = os.path.split(path)
        is_skill = name.lower() == SKILL_FILE.lower()
        namesakes.setdefault(os.path.basename(parent) if is_skill else name, []).append(path)
    found = {}
    for group in (group for group in namesakes.values() if group[1:]):
        firsts: dict[str, str] = {}
        for path in sorted(group, key=_rank):
            with suppress(InputError):  # for its root to report
                if (first := firsts.setdefault(read_text(folder / path), path)) != path:
                    found[path] = first
    return found


def resource_folder(path: str) -> str:
    """The agents/, skills/ or commands/ folder that has it, or else its own."""
    return "/".join(path.split("/")[:-1][: _rank(path) + 1])


def _mirrors(paths: list[str], name_of: Callable[[str], str]) -> list[str]:
    """Translations, and copies for other harnesses: a name that a folder nearer the top has too."""
    ranks = {path: _rank(path) for path in paths}
    if len(set(ranks.values())) < 2:
        return []
    names = {path: name_key(name_of(path)) for path in paths}
    best: dict[str, int] = {}
    for path, name in names.items():
        best[name] = min(ranks[path], best.get(name, ranks[path]))
    return [path for path in paths if ranks[path] > best[names[path]]]


def _rank(path: str) -> int:
    """How deep its agents/, skills/ or commands/ folder lies."""
    parts = path.lower().split("/")
    return next((n for n, part in enumerate(parts) if part in _RESOURCE_FOLDERS), len(parts))


def _may_hold_resources(name: str) -> bool:
    return name in HARNESS_FOLDERS or not (name.startswith(".") or name in _NOT_RESOURCES)


def _is_an_agent(path: Path) -> bool:
    """Outside an agents folder, frontmatter alone isn't enough: web pages have it too."""
    try:
        document = read_document(path, KNOWN_KEYS, frozenset())
    except InputError as fault:  # a broken agent should be reported, not passed over
        return fault.code != "unreadable" and bool(_LOOKS_LIKE_AN_AGENT.search(read_text(path)))
    keys = document.values.keys() if document else set[str]()
    named = {"name", "description"} <= keys and "title" not in keys
    return named or "tools" in keys or ("description" in keys and bool(keys & _AGENT_KEYS))
