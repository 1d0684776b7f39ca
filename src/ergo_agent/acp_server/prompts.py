"""From a prompt's blocks to text and attachments."""

import base64
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from acp import schema

from ergo_runtime.errors import InputError

_FILE = re.compile(r"file://(?:localhost)?(/[^?#]*)(?:\?[^#]*)?(#.*)?", re.DOTALL)


class Prompt:
    def __init__(self, blocks: Sequence[object]) -> None:
        self._files: list[tuple[str, bytes]] = []
        words, after_text = [], False
        for block in blocks:
            if isinstance(block, schema.TextContentBlock):
                words += ["\n" * after_text, block.text]
            elif mention := self._take(block):
                words += [" ", mention, " "]
            after_text = isinstance(block, schema.TextContentBlock)
        self.text = "".join(words).strip(" ")

    def _take(self, block: object) -> str:
        """What stands for it in the text. A link is only named, so reading it passes the gate."""
        match block:
            case schema.ResourceContentBlock():
                return _place(block.uri)
            case schema.ImageContentBlock() | schema.AudioContentBlock():
                self._files.append((block.type, _decoded(block.data, block.type)))
            case schema.EmbeddedResourceContentBlock(resource=resource):
                place = _place(resource.uri)
                if isinstance(resource, schema.TextResourceContents):
                    data = resource.text.encode()
                else:
                    data = _decoded(resource.blob, place)
                self._files += [(place, data)] if data else []
                return place
        return ""

    @contextmanager
    def attachments(self) -> Iterator[list[Path]]:
        """As files, which gives them the checks and limits of `--attach`."""
        if not self._files:
            yield []
            return
        with TemporaryDirectory(prefix="ergo-acp-") as folder:
            places = {}
            for number, (place, data) in enumerate(self._files):
                name = re.sub(r"[^\w.#: -]", "_", place.rpartition("/")[2])[-60:]
                path = Path(folder, str(number), name if name.strip(".") else "resource")
                path.parent.mkdir()
                path.write_bytes(data)
                places[str(path)] = place
            try:
                yield list(map(Path, places))
            except InputError as error:
                if error.path not in places:
                    raise
                raise InputError(error.cause, error.fix, path=places[error.path]) from None


def _place(uri: str) -> str:
    found = _FILE.fullmatch(uri)
    return unquote(found[1]) + (found[2] or "") if found else uri


def _decoded(data: str, place: str) -> bytes:
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise InputError("Its data is not base64.", "Attach it again.", path=place) from None
