"""Taking in a session file of Pi's or ours. Nothing in it is trusted: see `Header.imported`."""

import json
import math
import os
from pathlib import Path
from typing import NamedTuple

import msgspec

from ergo_runtime.errors import InputError, StoreError
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.file_store import FileStore
from ergo_runtime.sessions.jsonl import parse_header, parse_log, whole_lines
from ergo_runtime.sessions.session import Session
from ergo_runtime.text import json_text

from .pi_export import PI_VERSION
from .pi_import import own_lines
from .pi_messages import Json

MAX_BYTES = 1 << 30
_MAX_HEADER = 1 << 14
_LEFT = "It was left as it is."


class Imported(NamedTuple):
    id: str
    format: str
    entries: int
    warnings: list[str]


def import_session(store: FileStore, path: Path, cwd: Path) -> Imported:
    """As a new session, whose working folder is `cwd` whatever the file says."""
    if not cwd.is_dir():
        raise InputError("The working folder is not there.", "Name another.", path=cwd)
    first, *lines = _lines(path)
    header = entries.Header(
        format="ergo",
        version=entries.FORMAT_VERSION,
        id=os.urandom(8).hex(),
        cwd=os.path.realpath(cwd),
    )
    stamp = _fields(first) if len(first) <= _MAX_HEADER else None
    if not stamp or stamp["type"] != "session":
        raise InputError("This is not a session of Pi's or Ergo's.", _LEFT, path=path)
    warnings: list[str] = []
    if ours := stamp.get("format") == "ergo":
        earlier = parse_header(first, path).foreign or {}
        header.foreign = earlier | {"ergo": {k: v for k, v in stamp.items() if k != "foreign"}}
    else:
        _check_version(stamp.get("version", 1), path)
        header.foreign = {"pi": first.decode().strip()}
        lines = own_lines(_pi_rows(lines, path, warnings))
    try:
        log = parse_log(header, lines, path)
        header.imported = len(log.entries)
        for entry in log.entries:
            if isinstance(entry, entries.Branched) and not 0 <= entry.to < entry.seq:
                raise StoreError(f"Entry {entry.seq} refers to one that isn't there.")
        Session(log)
    except StoreError as fault:
        cause = fault.cause.replace(f" of session {header.id}", "")
        raise InputError(cause, _LEFT, path=path, line=fault.line) from None
    store.add(header.id, whole_lines([json_text(header).encode() + b"\n", *lines]))
    return Imported(
        header.id, "ergo" if ours else "pi", header.imported, [*warnings, *log.warnings]
    )


def _lines(path: Path) -> list[bytes]:
    if not path.is_file():
        raise InputError("There is no such file.", "Name a session's .jsonl file.", path=path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError("The file is larger than 1 GiB.", "Import a fork of it.", path=path)
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    return [line.removesuffix(b"\r") + b"\n" for line in data.split(b"\n")]


def _check_version(version: object, path: Path) -> None:
    if version != PI_VERSION:
        fix = "Open it once in Pi, which converts it." if version in (1, 2) else "Upgrade Ergo."
        cause = f"The session has version {version!r} of Pi's format; Ergo reads {PI_VERSION}."
        raise InputError(cause, fix, path=path)


def _pi_rows(lines: list[bytes], path: Path, warnings: list[str]) -> list[tuple[str, Json]]:
    """A torn line is passed over, unless others descend from it."""
    rows, ids = [], set()
    for number, line in enumerate(lines, 2):
        if fields := _fields(line):
            parent = fields.get("parentId")
            if parent is not None and str(parent) not in ids:
                cause = "The entry's parent is not in the file before it, so history is missing."
                raise InputError(cause, _LEFT, path=path, line=number)
            ids.add(str(fields.get("id")))
            rows.append((line.decode().strip(), fields))
        elif line.strip():
            warnings.append(f"{path}:{number}: Skipped a line that is not a whole entry.")
    return rows


def _fields(line: bytes) -> Json | None:
    try:
        try:
            fields = msgspec.json.decode(line)
        except msgspec.DecodeError:  # JavaScript writes half a surrogate pair without complaint
            fields = json.loads(line.decode(), parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) and isinstance(fields.get("type"), str) else None


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(number)
    return value
