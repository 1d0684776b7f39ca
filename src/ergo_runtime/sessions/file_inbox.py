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
    for path in sorted(Path(folder).glob("*.json")):
        try:
            with suppress(FileNotFoundError):  # withdrawn meanwhile
                messages.append(msgspec.json.decode(path.read_bytes(), type=Posted))
        except msgspec.DecodeError:
            raise StoreError("This is not a queued message.", "Remove it.", path=path) from None
    return messages


def remove(folder: str, posted_id: str) -> None:
    for path in Path(folder).glob("*.json"):
        if path.stem.partition("-")[2] == posted_id:
            path.unlink(missing_ok=True)
