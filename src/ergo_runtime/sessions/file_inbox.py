"""An inbox as a folder with a file for each message, so that senders need no lock."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from ..errors import StoreError
from ..folders import flush_folder
from .store import Posted


def put(folder: str, posted: Posted) -> None:
    Path(folder).mkdir(0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, suffix=".part") as file:
        file.write(msgspec.json.encode(posted))
        file.flush()
        os.fsync(file.fileno())
        os.link(file.name, Path(folder, f"{time.time_ns():020}-{posted.id}.json"))
    for place in (folder, Path(folder).parent):  # the names, too, must outlast a power cut
        flush_folder(place)


def waiting(folder: str) -> list[Posted]:
    messages = []
    for path in sorted(_files(folder)):
        try:
            with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:  # or withdrawn
                messages.append(msgspec.json.decode(file.readall(), type=Posted))
        except msgspec.DecodeError:
            raise StoreError("This is not a queued message.", "Remove it.", path=path) from None
    return messages


def remove(folder: str, posted_id: str) -> None:
    for path in _files(folder, f"-{posted_id}.json"):
        Path(path).unlink(missing_ok=True)


def _files(folder: str, ending: str = ".json") -> list[str]:
    """Plain strings, as a full inbox is listed again for each message."""
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder) if name.endswith(ending)]
    except FileNotFoundError:
        return []
