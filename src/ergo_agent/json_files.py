"""Changing a JSON file that its user also edits by hand."""

import json
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ergo_runtime.errors import InputError
from ergo_runtime.resources.header import MAX_FILE_BYTES

from .files import locked_folder, replace_file


def once_each(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For `object_pairs_hook`. Writing such a file back would lose one of the two."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"The key '{key}' is there twice.", "Keep one.", path=path)
        found[key] = value
    return found


class JsonFile:
    def __init__(self, path: Path, read: Callable[[Path], dict[str, Any]], private: bool) -> None:
        self._path, self._target, self._private = path, Path(os.path.realpath(path)), private
        self._before = self._content()
        self.document = read(path)

    def save(self, *, secret: bool = False) -> None:
        """It keeps the file's mode, less what would let others read a `secret`."""
        data, target = _encoded(self.document, self._before), self._target
        if len(data) > MAX_FILE_BYTES:  # it could never be read again
            cause = f"The change would make it larger than {MAX_FILE_BYTES >> 20} MiB."
            raise InputError(cause, "Remove something first.", path=self._path)
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        if self._content() != self._before:  # an editor takes no lock
            cause = "It has just been changed by something else."
            raise InputError(cause, "Try again.", path=self._path, code="changed-meanwhile")
        replace_file(
            target, data, private=self._private, mode=mode & 0o600 if mode and secret else mode
        )

    def _content(self) -> bytes:
        if not self._target.is_file():
            return b""
        with self._target.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)  # `read` refuses a longer one


@contextmanager
def locked(
    path: Path, read: Callable[[Path], dict[str, Any]], *, private: bool = True
) -> Iterator[JsonFile]:
    """One writer at a time. `private` is for the user's own files."""
    folder = Path(os.path.realpath(path)).parent
    folder.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
    with locked_folder(folder):
        yield JsonFile(path, read, private)


def _encoded(document: Mapping[str, Any], before: bytes) -> bytes:
    """With the file's own indent, line ends and comments."""
    from .json_comments import has_comments, rewritten

    old = re.sub("\r\n?", "\n", before.decode("utf-8-sig"))
    indent = found[1] if (found := re.search(r"\n([ \t]+)\S", old)) else "  "
    if has_comments(old):
        text = rewritten(old, document, indent)
    else:
        text = json.dumps(document, indent=indent, ensure_ascii=False) + "\n"
    data = text.encode(errors="backslashreplace")  # which is JSON's escape too
    return data.replace(b"\n", b"\r\n") if b"\r\n" in before else data
