"""Taking a server's own secrets out of the environment, before other people's code runs."""

import ctypes
import os
import re

from ergo_runtime.errors import InputError


def take(name: str) -> str:
    """Also from the block that the process started with, which `ps` and /proc go on showing."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    if address := getenv(os.fsencode(name)):
        ctypes.memset(address, 0, len(ctypes.string_at(address)))
    return os.environ.pop(name, "").strip()


def check_token(token: str) -> None:
    if not re.fullmatch("[!-~]*", token):
        raise InputError("ERGO_TOKEN can't be sent in a header.", "Use ASCII, with no spaces.")
