"""The files whose text can reach a model."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from ergo_agent.graphs import graph_paths
from ergo_runtime.resources.dialects import KNOWN_KEYS, LIMIT_KEYS
from ergo_runtime.resources.header import Value, read_document
from ergo_runtime.resources.layout import files_under
from ergo_runtime.resources.profile import Profile
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.skills import SKILL_FILE

MAX_TEXT_BYTES = 16 << 20

_NOT_OF_A_SKILL = frozenset((".git", ".venv", ".DS_Store", "__pycache__", "node_modules"))


def read_content(path: str) -> bytes | None:
    """None for what is binary, very large or no regular file. Markdown is never binary."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_TEXT_BYTES:
            return None
        with open(path, "rb", buffering=0) as file:
            content = file.readall()
    except OSError:
        return None
    return content if path[-3:].lower() == ".md" or b"\0" not in content[:8192] else None


def skill_files(skill_file: str) -> Iterator[str]:
    """Hidden files too, since a skill can name them. A link to a folder is given, not followed."""
    for parent, folders, files in os.walk(os.path.dirname(skill_file)):
        folders[:] = sorted(set(folders) - _NOT_OF_A_SKILL)
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (os.path.join(parent, n) for n in sorted({*files, *links} - _NOT_OF_A_SKILL))


def prompt_files(root: Root) -> list[str]:
    """Its harness prompts, skills, templates and graphs, with those that didn't load."""
    skills = [p for p in _files(root, root.layout.skills) if p.lower().endswith(SKILL_FILE.lower())]
    files = _files(root, ["prompts/system"])
    known = set(map(read_content, files))
    files += (
        os.path.normpath(root.path / str(written_value(profile, "system-prompt")).strip())
        for profile in root.agents.usable.values()
        if profile.harness is not None and profile.harness.encode() not in known
    )
    files += (path for path in _files(root, root.layout.templates) if path[-3:].lower() == ".md")
    files += (path for skill in skills for path in skill_files(skill))
    return list(dict.fromkeys([*files, *map(str, graph_paths(root.path))]))


def _files(root: Root, places: tuple[str, ...] | list[str]) -> list[str]:
    found = (path for place in places for path in files_under(os.path.normpath(root.path / place)))
    return [path for path in found if path not in root.skip]


def written_value(profile: Profile, key: str) -> Value:
    """Reads the file again, for the few things that a profile doesn't keep."""
    document = read_document(Path(profile.path), KNOWN_KEYS, LIMIT_KEYS)
    return document.values.get(key, "") if document else ""
