"""What a harness is, and what harnesses share."""

import atexit
import random
import shutil
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from ergo_runtime import ErgoError

TOP = Path(__file__).parents[2]


class Harness(NamedTuple):
    check: Callable[[bytes], None]
    """Raises if a property doesn't hold. It lets an `ErgoError` pass where one may."""
    seeds: Callable[[], Iterable[bytes]]
    modules: tuple[str, ...]
    """Globs below `src`, for the code whose coverage is reported."""
    json: bool = False
    """Whether the input is JSON, or lines of it, so that values can be mutated as well as bytes."""
    words: tuple[str, ...] = ()
    """What regular expressions and C code look for, which coverage can't lead to."""


@cache
def scratch():
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(), ignore_errors=True)
    return Path(folder).resolve()


def written(name, data):
    (path := scratch() / name).parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # ext4 flushes a file that was truncated
    path.write_bytes(data)
    return path


def samples(*globs):
    return lambda: [path.read_bytes() for glob in globs for path in sorted(TOP.glob(glob))]


def texts(*seeds):
    return lambda: [seed.encode() for seed in seeds]


def text_of(data):
    return data.decode(errors="replace")


def pieces(data):
    """Cut at places that depend only on the data."""
    chance, at = random.Random(crc32(data)), 0
    longest = chance.choice((2, 8, 64)) + len(data) // 50
    while at < len(data):
        yield data[at : (at := at + chance.randint(1, longest))]


def accepted(read, *arguments):
    """None if it is refused, with an error that can be shown."""
    try:
        return read(*arguments)
    except ErgoError as error:
        assert error.cause and str(error)
        return None
