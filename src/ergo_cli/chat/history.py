"""What the user has typed in a folder, in a file that only they can read."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import History

from ergo_agent.files import replace_file

_KEPT_BYTES = 2 << 20


class FolderHistory(History):
    """A JSON string on each line. If the file can't be used, the chat goes on without it."""

    def __init__(self, state: Path, folder: Path) -> None:
        super().__init__()
        name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
        self._path = state / "history" / f"{name}.jsonl"

    def load_history_strings(self) -> Iterator[str]:
        data = b""
        with suppress(OSError):
            data = self._path.read_bytes()
            if len(data) > 2 * _KEPT_BYTES:
                data = data[-_KEPT_BYTES:]
                replace_file(self._path, data)
        for line in reversed(data.split(b"\n")):
            with suppress(ValueError):
                if line.startswith(b'"'):
                    yield json.loads(line)

    def store_string(self, string: str) -> None:
        with suppress(OSError):
            for folder in (self._path.parents[1], self._path.parent):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            with open(os.open(self._path, flags, 0o600), "wb") as file:
                file.write(b"\n" + json.dumps(string).encode())  # a torn line spoils no other
