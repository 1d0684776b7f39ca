"""Server-sent events, from bytes that may be cut anywhere."""

from ..errors import ProviderError

MAX_EVENT_BYTES = 32 * 2**20
_BOM = b"\xef\xbb\xbf"
_CR, _LF = b"\r\n"
_DELTA_NAMES = {
    b"event: content_block_delta",
    b"event: response.output_text.delta",
    b"event: response.function_call_arguments.delta",
    b"event: response.reasoning_summary_text.delta",
}
"""Nearly every named event has one of these, and reading it line by line takes twice as long."""


class ErrorData(bytes):
    """The data of an event that the server marked as an error."""


class EventSplitter:
    """Gives each event's data, as bytes: a whole event never ends inside a character."""

    __slots__ = ("_after_cr", "_open")

    def __init__(self) -> None:
        self._open = bytearray()
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        if self._after_cr or _CR in data:
            data = self._with_lf_endings(data)
        if held := self._open:
            seam = len(held) - 1
            held += data
            end = held.find(b"\n\n", seam)  # only new bytes are searched, so time stays linear
            if (len(held) if end < 0 else end) > MAX_EVENT_BYTES:
                raise event_too_large()
            if end < 0:
                return []
            data = bytes(held)
            held.clear()
        blocks = data.split(b"\n\n")
        held += blocks.pop()
        events = []
        for block in blocks:
            if _LF not in block and block[:6] == b"data: ":
                event = block[6:]
            else:
                name, _, event = block.partition(b"\ndata: ")
                if _LF in event or name not in _DELTA_NAMES:
                    event = _data_of(block)
            if event:
                events.append(event)
        return events

    def finish(self) -> list[bytes]:
        """The last event, if no blank line followed it. It may be incomplete."""
        return self.feed(b"\n\n") if self._open else []

    def _with_lf_endings(self, data: bytes) -> bytes:
        if not data:
            return data
        rest = data.removeprefix(b"\n") if self._after_cr else data
        self._after_cr = data[-1] == _CR
        return rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def event_too_large() -> ProviderError:
    return ProviderError(f"The server sent an event of over {MAX_EVENT_BYTES >> 20} MiB.")


def _data_of(block: bytes) -> bytes:
    name, lines = b"", []
    for line in block.removeprefix(_BOM).split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"data":
            lines.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.strip()
        elif field == b"error":  # not in the standard, but llama.cpp has sent it
            return ErrorData(value.strip())
    data = b"\n".join(lines)
    if name == b"error":
        return ErrorData(data or b"error")
    return b"" if name == b"ping" else data
