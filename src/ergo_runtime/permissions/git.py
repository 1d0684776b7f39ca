"""What git needs in order to work in the sandbox, and what it would run outside it."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from .paths import content
from .rules import from_home

CONFIGS = ("config", "config.worktree")

_SECTION = re.compile(rb"\s*\[([\w-]+)[^\]]*\]")
_SETTING = re.compile(rb"\s*([\w-]+)\s*(?:=\s*(.*?))?\s*")
_LOCAL_SECTIONS = frozenset(
    b"""
    core extensions index feature status diff log color init safe user branch remote submodule
    pull push fetch merge rebase commit gc
    """.split()
)
_CREDENTIAL = re.compile(
    rb"://(?!git@)[^/\s]*@|://\S*\?|token|secret|passw|askpass|proxy|command|\\$", re.IGNORECASE
)
_ASSUME_UNCHANGED = 0x80
_MAX_INDEX_BYTES = 1 << 29


def holds_credentials(text: bytes) -> bool:
    return _CREDENTIAL.search(text) is not None


def _lines(config: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each line with its section's name. A continued line counts as one."""
    section = b""
    for line in re.sub(rb"\\\r?\n", b"", config.removeprefix(b"\xef\xbb\xbf")).splitlines():
        if header := _SECTION.match(line):
            section = header[1].lower()
            if holds_credentials(header[0].partition(b"://")[1] and header[0]):
                section = b""
            yield section, header[0]
            line = line[header.end() :]
        if line.strip() and not line.lstrip().startswith((b"#", b";")):
            yield section, line


def public_config(config: bytes) -> bytes:
    """The settings that local commands need, less any that may hold a credential."""
    return b"".join(
        line + b"\n"
        for section, line in _lines(config)
        if section in _LOCAL_SECTIONS and (_SECTION.match(line) or not holds_credentials(line))
    )


def is_public(config: bytes) -> bool:
    return public_config(config) == config


def _values(config: bytes, section: bytes, key: bytes) -> Iterator[str]:
    for name, line in _lines(config):
        found = _SETTING.fullmatch(line) if name.startswith(section) else None
        if found and found[1].lower() == key and found[2]:
            value = re.sub(rb'"([^"]*)"|\s*[#;].*', lambda part: part[1] or b"", found[2])
            yield os.fsdecode(value)


def personal_configs(env: Mapping[str, str]) -> list[str]:
    home = env.get("HOME", "")
    settings = env.get("XDG_CONFIG_HOME") or os.path.join(home, ".config")
    paths = (os.path.join(home, ".gitconfig"), os.path.join(settings, "git/config"))
    return [os.path.normpath(path) for path in paths if os.path.isabs(path)]


def trusted_in(work_tree: str, env: Mapping[str, str]) -> Iterator[str]:
    """The hooks and further configuration that git's settings name, if this is a work tree."""
    own = [os.path.join(folder, name) for folder in folders_of(work_tree) for name in CONFIGS]
    home = env.get("HOME", "")
    for path in (*personal_configs(env), *own) if own else ():
        config = content(path)
        for hooks in _values(config, b"core", b"hookspath"):
            # husky's hooks in `.husky/_` run those beside that folder.
            yield os.path.join(work_tree, from_home(hooks, home).rstrip("/").removesuffix("/_"))
        for included in _values(config, b"include", b"path"):
            yield os.path.join(os.path.dirname(path), from_home(included, home))


def folders_of(work_tree: str) -> list[str]:
    """Its own git folder and, for a linked work tree, the one that it shares."""
    own = os.path.join(work_tree, ".git")
    if named := content(own).removeprefix(b"gitdir:").strip():
        own = os.path.join(work_tree, os.fsdecode(named))
    shared = os.path.join(own, os.fsdecode(content(os.path.join(own, "commondir")).strip()))
    folders = dict.fromkeys(map(os.path.realpath, (own, shared)))
    return [folder for folder in folders if os.path.isfile(os.path.join(folder, "HEAD"))]


def index_overlooking(index_path: str, names: Iterable[str]) -> bytes | None:
    """The index with these files marked "assume unchanged", or None if it tracks none of them.

    Otherwise `git diff` would show each hidden file as rewritten, with its committed text.
    """
    index, marked = bytearray(content(index_path, _MAX_INDEX_BYTES)), False
    for name in map(os.fsencode, names):
        # An entry ends with two bytes of flags, which hold the name's length, and the name.
        if (flags := index.find(len(name).to_bytes(2) + name + b"\0")) > 0:
            if not marked:
                is_sha256 = hashlib.sha256(index[:-32]).digest() == index[-32:]
            index[flags] |= _ASSUME_UNCHANGED
            marked = True
    if not marked:
        return None
    body = bytes(index[: -32 if is_sha256 else -20])
    return body + hashlib.new("sha256" if is_sha256 else "sha1", body).digest()
