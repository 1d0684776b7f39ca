"""The quick look at a folder that was listed before: has anything in it been touched?

Two such looks at every file are nearly all that a checkpoint costs, and threads can't share them.
So this file is also a script for helper processes, and imports only what Python has built in.
"""

import marshal
import posix
import sys

Row = tuple[bytes, bytes, int | None]
"""A folder's path, the names in it with `/` between them, and its last fingerprint."""


def touched(root: bytes, rows: list[Row]) -> list[bytes]:
    return [
        path for path, names, last in rows if not _is_as_it_was(root + b"/" + path, names, last)
    ]


def _is_as_it_was(path: bytes, names: bytes, last: int | None) -> bool:
    if last is None:
        return False
    lstat = posix.lstat
    try:
        folder = posix.open(path, posix.O_RDONLY | posix.O_DIRECTORY)
    except OSError:
        return False
    try:
        times = [
            ((status := lstat(name, dir_fd=folder)).st_mtime_ns, status.st_ctime_ns)
            for name in names.split(b"/")
        ]
        return fingerprint(posix.fstat(folder).st_ino, times) == last
    except OSError:
        return False
    finally:
        posix.close(folder)


def fingerprint(inode: int, times: list[tuple[int, int]]) -> int:
    """If another Python hashes numbers differently, every folder gets one closer look."""
    return hash((inode, *times))


if __name__ == "__main__":
    sys.stdout.buffer.write(marshal.dumps(touched(*marshal.loads(sys.stdin.buffer.read()))))
    sys.stdout.buffer.flush()
    posix._exit(0)
