"""Taking in a session file of Pi's or ours. Nothing in it is trusted: see `Header.imported`."""

import json
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from ergo_runtime.errors import InputError, StoreError
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.file_store import FileStore
from ergo_runtime.sessions.jsonl import parse_entry, parse_header, parse_log
from ergo_runtime.sessions.session import Session
from ergo_runtime.text import json_text

from .pi_export import PI_VERSION
from .pi_import import own_lines
from .pi_messages import Json

MAX_BYTES = 512 << 20
_MAX_HEADER = 1 << 14
_MAX_WARNINGS = 20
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
    header = entries.Header(
        format="ergo",
        version=entries.FORMAT_VERSION,
        id=os.urandom(8).hex(),
        cwd=os.path.realpath(cwd),
    )
    with _opened(path) as file:
        first = file.readline(_MAX_HEADER + 1).removeprefix(b"\xef\xbb\xbf")
        stamp = _fields(first) if len(first) <= _MAX_HEADER else None
        if not stamp or stamp["type"] != "session":
            raise InputError("This is not a session of Pi's or Ergo's.", _LEFT, path=path)
        lines: Iterable[bytes] = (line.rstrip(b"\r\n") + b"\n" for line in file)
        warnings: list[str] = []
        if ours := stamp.get("format") == "ergo":
            earlier = parse_header(first, path).foreign or {}
            header.foreign = earlier | {"ergo": {k: v for k, v in stamp.items() if k != "foreign"}}
        else:
            _check_version(stamp.get("version", 1), path)
            header.foreign = {"pi": first.decode().strip()}
            lines = own_lines(_pi_rows(lines, path, warnings))
        whole = _checked(header, lines, path, warnings)
    store.add(header.id, [json_text(header).encode() + b"\n", *whole])
    return Imported(header.id, "ergo" if ours else "pi", len(whole), warnings)


def _opened(path: Path) -> BinaryIO:
    if not path.is_file():
        raise InputError("There is no such file.", "Name a session's .jsonl file.", path=path)
    if path.stat().st_size > MAX_BYTES:
        cause = f"The file is larger than {MAX_BYTES >> 20} MiB."
        raise InputError(cause, "Import a fork of it.", path=path)
    return path.open("rb")


def _checked(
    header: entries.Header, lines: Iterable[bytes], path: Path, warnings: list[str]
) -> list[bytes]:
    """The lines that are whole entries, if they add up to a session."""
    whole: list[bytes] = []

    def sifted() -> Iterator[bytes]:
        for line in lines:
            if parse_entry(line):
                whole.append(line)
            yield line

    try:
        log = parse_log(header, sifted(), path)
        header.imported = len(whole)
        for entry in log.entries:
            if isinstance(entry, entries.Branched) and not 0 <= entry.to < entry.seq:
                raise StoreError(f"Entry {entry.seq} refers to one that isn't there.")
        Session(log)
    except StoreError as fault:
        cause = fault.cause.replace(f" of session {header.id}", "")
        raise InputError(cause, _LEFT, path=path, line=fault.line) from None
    warnings += log.warnings
    return whole


def _check_version(version: object, path: Path) -> None:
    if version != PI_VERSION:
        fix = "Open it once in Pi, which converts it." if version in (1, 2) else "Upgrade Ergo."
        cause = f"The session has version {version!r} of Pi's format; Ergo reads {PI_VERSION}."
        raise InputError(cause, fix, path=path)


def _pi_rows(lines: Iterable[bytes], path: Path, warnings: list[str]) -> list[tuple[str, Json]]:
    """A torn line is passed over, unless others descend from it."""
    rows, ids, torn = [], set(), 0
    for number, line in enumerate(lines, 2):
        if fields := _fields(line):
            parent = fields.get("parentId")
            if parent is not None and str(parent) not in ids:
                cause = "The entry's parent is not in the file before it, so history is missing."
                raise InputError(cause, _LEFT, path=path, line=number)
            ids.add(str(fields.get("id")))
            rows.append((line.decode().strip(), fields))
        elif line.strip() and (torn := torn + 1) <= _MAX_WARNINGS:
            warnings.append(f"{path}:{number}: Skipped a line that is not a whole entry.")
    if torn > _MAX_WARNINGS:
        warnings.append(f"{path}: Skipped {torn:,} such lines in all.")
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
