"""Reading a log from its lines."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import msgspec

from ..errors import InputError, StoreError
from .entries import FORMAT_VERSION, EntryBase, Header, KnownEntry
from .store import Log

_decode_entry = msgspec.json.Decoder(KnownEntry).decode
_KNOWN_TYPES = {kind.__struct_config__.tag for kind in get_args(KnownEntry)}


class _Stamp(msgspec.Struct):
    type: str
    format: str = ""
    version: int = 0


def parse_header(line: bytes, path: Path) -> Header:
    try:
        stamp = msgspec.json.decode(line, type=_Stamp)
        if stamp.format == "ergo" and stamp.version > FORMAT_VERSION:
            raise InputError(
                f"The log has format version {stamp.version}.", "Upgrade Ergo.", path=path
            )
        return msgspec.json.decode(line, type=Header)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise InputError(
            "This is not an Ergo session log.", "It was left as it is.", path=path
        ) from None


def parse_entry(line: bytes) -> EntryBase | None:
    """None for a line that is not a whole entry."""
    try:
        try:
            entry: EntryBase = _decode_entry(line)
        except msgspec.ValidationError:
            if msgspec.json.decode(line, type=_Stamp).type in _KNOWN_TYPES:
                return None
            entry = msgspec.json.decode(line, type=EntryBase)
    except (msgspec.DecodeError, ValueError, RecursionError, InputError):
        return None
    return entry if entry.seq else None


def whole_lines(lines: Iterable[bytes]) -> list[bytes]:
    """The header and the entries, without what was torn."""
    kept = [line for at, line in enumerate(lines) if not at or parse_entry(line)]
    kept[-1] = kept[-1].removesuffix(b"\n") + b"\n"
    return kept


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Decoding makes no cycles, yet searching for them would take two thirds of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def parse_log(header: Header, lines: Iterable[bytes], path: Path) -> Log:
    """A torn write is skipped. It can be told from damage, since it leaves no gap in `seq`."""
    entries: list[EntryBase] = []
    skipped = 0
    for number, line in enumerate(lines, 2):
        if (entry := parse_entry(line)) is None:
            skipped = number if line.strip() else skipped
        elif entry.seq == len(entries) + 1:
            entries.append(entry)
            skipped = 0
        else:
            cause = f"The log is damaged: entry {entry.seq} follows entry {len(entries)}."
            fix = "It was left as it is. Restore it, or start a new session."
            raise StoreError(cause, fix, path=path, line=skipped or number)
    warnings = [f"{path}:{skipped}: Skipped an incomplete last entry."] if skipped else []
    return Log(header, entries, warnings)
