"""Opening, fingerprinting and replacing files."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ..errors import ToolError
from ..folders import flush_folder

MAX_EDIT_BYTES = 50 * 1024 * 1024
SNIFF_BYTES = 8192
BLOCK_BYTES = 1 << 18
ABSENT = "absent"

# The folder or the owner is not ours to set, or the file is mounted by itself.
_CANNOT_SWAP = (errno.EACCES, errno.EPERM, errno.EINVAL, errno.EBUSY, errno.EROFS, errno.ENOTSUP)


@contextmanager
def explained(shown: str) -> Iterator[None]:
    """Turn the system's errors into ones that name the file as the model knows it."""
    try:
        yield
    except FileNotFoundError:
        raise missing(shown) from None
    except OSError as error:
        fix = "Check the path and its permissions."
        raise ToolError(f"{error.strerror or error}.", fix, path=shown) from None


def missing(shown: str) -> ToolError:
    return ToolError("There is no such file or folder.", "Use `find` or `ls` to look.", path=shown)


def open_regular(path: str, shown: str) -> BinaryIO:
    """Checked before it is opened, since opening a pipe or device can block or have effects."""
    mode = os.stat(path).st_mode
    if stat.S_ISDIR(mode):
        raise ToolError("This is a folder.", "Name a file; `ls` lists them.", path=shown)
    if not stat.S_ISREG(mode):
        raise ToolError("This is a pipe, socket or device.", "Name a regular file.", path=shown)
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:SNIFF_BYTES]


def seen_key(path: str) -> str:
    """The path as valid UTF-8, without making two names into one."""
    return os.fsencode(path).decode(errors="backslashreplace")


def is_huge(file: BinaryIO) -> bool:
    return os.fstat(file.fileno()).st_size > MAX_EDIT_BYTES


def digest_of(blocks: Iterable[bytes]) -> str:
    from hashlib import sha256

    digest = sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def file_digest(file: BinaryIO) -> str:
    """Of the content, except that a file too large to edit is known by size and time alone."""
    if is_huge(file):
        status = os.fstat(file.fileno())
        return f"{status.st_size} bytes at {status.st_mtime_ns}"
    return digest_of(iter(lambda: file.read(BLOCK_BYTES) or b"", b""))


def store(path: str, data: bytes) -> None:
    """Make this the file's content, durably, keeping its mode, owner and other names."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        _swap_in(path, data, None)
        return
    if status.st_nlink == 1:
        try:
            _swap_in(path, data, status)
            return
        except OSError as error:
            if error.errno not in _CANNOT_SWAP:
                raise
    _overwrite(path, data, status.st_size)


def _swap_in(path: str, data: bytes, old: os.stat_result | None) -> None:
    from shutil import copystat

    folder = os.path.dirname(path)
    draft = os.path.join(folder, f".ergo-{os.urandom(8).hex()}.tmp")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                os.fchown(descriptor, old.st_uid, old.st_gid)
                copystat(path, draft)
                os.utime(descriptor)
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
    with suppress(OSError):  # some file systems can't sync a folder
        flush_folder(folder)


def _overwrite(path: str, data: bytes, old_size: int) -> None:
    # The file grows first, so that a full disk is met before any old byte is lost.
    try:
        with open(path, "ab") as file:
            file.write(data[old_size:])
    except OSError:
        os.truncate(path, old_size)
        raise
    with open(path, "r+b") as file:
        file.write(data[:old_size])
        file.truncate(len(data))
        file.flush()
        os.fsync(file.fileno())
