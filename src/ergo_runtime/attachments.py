"""Files that go to the model with a prompt. Their kind is told by content, not by name."""

import base64
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from .errors import InputError
from .images import MAX_IMAGE_BYTES, image_fault, image_type
from .messages import File, Image, Part, Text, kind_of
from .providers.model import Model
from .text import well_formed

MAX_ATTACHMENT_BYTES = 24_000_000  # for one, and for all of a prompt's: 32 MB in base64

_SIGNATURES = {
    "application/pdf": rb"(\xef\xbb\xbf)?\s*%PDF-\d",
    "audio/wav": rb"RIFF.{4}WAVE",
    "audio/mpeg": rb"ID3[\x02-\x04]\0|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/flac": rb"fLaC[\0\x80]",
    "audio/ogg": rb"OggS\0",
    "audio/mp4": rb".{4}ftypM4A ",
}


def attach(items: Iterable[str | os.PathLike[str] | Part], model: Model | None) -> Iterator[Part]:
    """Raises `InputError` for what can't be read, or what this model can't take."""
    image_limit = getattr(model, "max_image_bytes", MAX_IMAGE_BYTES)
    room = MAX_ATTACHMENT_BYTES
    for item in items:
        if isinstance(item, Part):
            yield _taken(item, model, None)
            continue
        data = _read(path := Path(item))
        if room < len(data) <= MAX_ATTACHMENT_BYTES:
            cause = f"With it, the attachments come to over {MAX_ATTACHMENT_BYTES:,} bytes."
            raise InputError(cause, "Send some with a later prompt.", path=path)
        room -= len(data)
        yield _taken(part_of(data, path, image_limit), model, path)


def _taken(part: Part, model: Model | None, path: Path | None) -> Part:
    inputs = getattr(model, "inputs", None)
    if not isinstance(part, Text) and inputs is not None and kind_of(part) not in inputs:
        cause = f"{getattr(model, 'name', 'The model')} takes no {kind_of(part)} input."
        fix = f"It takes {', '.join(['text', *sorted(inputs)])}. Choose another model."
        raise InputError(cause, fix, path=path)
    return part


def _read(path: Path) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError("It is not a regular file.", "Attach a file.", path=path)
        with path.open("rb") as file:
            return file.read(MAX_ATTACHMENT_BYTES + 1)
    except OSError as error:
        raise InputError(f"{error.strerror}.", "Check the path.", path=path) from None


def heading(name: str) -> str:
    """What the model reads before a text file."""
    return f"The file {name}:\n\n"


def part_of(data: bytes, path: Path, image_limit: int = MAX_IMAGE_BYTES) -> Part:
    """`path` only names it."""
    if not 0 < len(data) <= MAX_ATTACHMENT_BYTES:
        cause = f"It is over {MAX_ATTACHMENT_BYTES:,} bytes." if data else "It is empty."
        raise InputError(cause, "Attach a part of it." if data else "Check the file.", path=path)
    name = well_formed(path.name)
    if mime_type := image_type(data[:1024]):
        if fault := image_fault(data, mime_type, image_limit):
            raise InputError(fault, "Save it again, smaller.", path=path)
        return Image(base64.b64encode(data).decode(), mime_type)
    for mime_type, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return File(base64.b64encode(data).decode(), mime_type, name)
    try:
        if b"\0" not in data:
            return Text(heading(name) + data.decode("utf-8-sig"), file_name=name)
    except UnicodeDecodeError:
        pass
    fix = "Attach UTF-8 text, a PDF, a PNG, JPEG, GIF or WebP image, or audio such as WAV or MP3."
    raise InputError("Ergo can't attach a file of this kind.", fix, path=path)
