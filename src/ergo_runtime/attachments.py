"""Files that go to the model with a prompt. Their kind is told by content, not by name."""

import base64
import os
import re
import stat
from pathlib import Path

from .errors import InputError
from .images import MAX_IMAGE_BYTES, image_fault, image_type
from .messages import File, Image, Part, Text, kind_of
from .providers.model import Model
from .text import well_formed

MAX_ATTACHMENT_BYTES = 24_000_000  # 32 MB in base64

_SIGNATURES = {
    "application/pdf": rb"(\xef\xbb\xbf)?\s*%PDF-\d",
    "audio/wav": rb"RIFF.{4}WAVE",
    "audio/mpeg": rb"ID3[\x02-\x04]\0|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/flac": rb"fLaC[\0\x80]",
    "audio/ogg": rb"OggS\0",
    "audio/mp4": rb".{4}ftypM4A ",
}


def attach(item: str | os.PathLike[str] | Part, model: Model | None) -> Part:
    """Raises `InputError` for what can't be read, or what this model can't take."""
    path = None if isinstance(item, Part) else Path(item)
    image_limit = getattr(model, "max_image_bytes", MAX_IMAGE_BYTES)
    part = item if isinstance(item, Part) else _read(Path(item), image_limit)
    inputs = getattr(model, "inputs", None)
    if not isinstance(part, Text) and inputs is not None and kind_of(part) not in inputs:
        cause = f"{getattr(model, 'name', 'The model')} takes no {kind_of(part)} input."
        fix = f"It takes {', '.join(['text', *sorted(inputs)])}. Choose another model."
        raise InputError(cause, fix, path=path)
    return part


def _read(path: Path, image_limit: int) -> Part:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError("It is not a regular file.", "Attach a file.", path=path)
        with path.open("rb") as file:
            data = file.read(MAX_ATTACHMENT_BYTES + 1)
    except OSError as error:
        raise InputError(f"{error.strerror}.", "Check the path.", path=path) from None
    return part_of(data, path, image_limit)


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
