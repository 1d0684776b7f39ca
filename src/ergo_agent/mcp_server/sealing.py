"""The seal on `requestState`. A client may pause at a form, and start a new server to go on."""

import os
from contextlib import suppress

from mcp.server.request_state import RequestStateSecurity

from ergo_runtime.errors import InputError

from ..files import replace_file
from ..home import Home

_FORM_SECONDS = 30 * 24 * 3600


def sealing_for(home: Home) -> RequestStateSecurity:
    path = home.state / "mcp" / "seal-1.key"
    try:
        if not path.exists():
            replace_file(fresh := path.with_suffix(f".{os.getpid()}"), os.urandom(32))
            with suppress(FileExistsError):  # another server was quicker
                os.link(fresh, path)
            fresh.unlink()
        return RequestStateSecurity(keys=[path.read_bytes()], ttl=_FORM_SECONDS)
    except (OSError, ValueError) as error:
        cause = f"The server's key can't be used: {getattr(error, 'strerror', 'it is cut short')}."
        raise InputError(
            cause, "Delete it, and check that its folder is yours.", path=path
        ) from None
