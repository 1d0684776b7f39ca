"""Having glibc give back the memory that a long-lived process has freed."""

import asyncio
import os
from contextlib import suppress
from typing import Any

_M_ARENA_MAX = -8
_TRIM_SECONDS = 5


def use_one_heap() -> None:
    """Before any thread starts. Otherwise each gets its own, and keeps its own gaps."""
    if glibc := _glibc():
        glibc.mallopt(_M_ARENA_MAX, 1)


async def keep_trimmed() -> None:
    """By itself it keeps all that lies below a block in use, such as a large request's copies."""
    glibc = _glibc()
    while glibc:
        await asyncio.sleep(_TRIM_SECONDS)
        glibc.malloc_trim(0)


def _glibc() -> Any:
    with suppress(ValueError, OSError, ImportError):
        if os.confstr("CS_GNU_LIBC_VERSION"):
            from ctypes import CDLL

            return CDLL(None)
    return None
