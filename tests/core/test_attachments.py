import base64
import struct
import zlib

import pytest

from ergo_runtime import InputError, Runtime
from ergo_runtime.messages import File, Image, Text
from ergo_runtime.testing import ScriptedModel, call

from .kit import play, write_agent

WAV, PDF = b"RIFF\x24\0\0\0WAVEfmt ", b"%PDF-1.7\n"
JPEG = b"\xff\xd8\xff\xe0\0\4ab\xff\xc0\0\x0b\x08\0\2\0\3\1\1\x11\0\xff\xd9"
GIF = b"GIF89a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
WEBP = b"RIFF\x1a\0\0\0WEBPVP8L\r\0\0\0/\0\0\0\x10\x07\x10\x11\x11\x88\x88\xfe\x07\0"


def png(width=1, height=1):
    def chunk(kind, data=b""):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width + 1) * height)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND")


def send(root, workspace, data, prompt="Look.", inputs=None):
    write_agent(root, "agent", tools="none")
    (workspace / "file.bin").write_bytes(data)
    model = ScriptedModel(["ok"])
    model.inputs = inputs
    Runtime(root, model=model).run_sync("agent", prompt, attachments=["file.bin"])
    return model.requests[0].messages[0].content


@pytest.mark.parametrize(
    ("data", "mime_type"),
    [
        (png(), "image/png"),
        (JPEG, "image/jpeg"),
        (GIF, "image/gif"),
        (WEBP, "image/webp"),
        (WAV, "audio/wav"),
        (PDF, "application/pdf"),
        (b"\xef\xbb\xbf\r\n" + PDF, "application/pdf"),
    ],
)
def test_a_files_kind_is_told_by_its_content(root, workspace, data, mime_type):
    said, part = send(root, workspace, data)
    assert (said, part.mime_type, base64.b64decode(part.data)) == (Text("Look."), mime_type, data)
    assert isinstance(part, Image if "image" in mime_type else File)


def test_h8_text_goes_as_text_to_any_model_and_the_prompt_may_be_empty(root, workspace):
    [part] = send(root, workspace, "\ufeffGIF89a is a format, é".encode(), "", inputs=set())
    assert part == Text("The file file.bin:\n\nGIF89a is a format, é", file_name="file.bin")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (png()[:-20], "damaged"),
        (JPEG[:12], "damaged"),
        (JPEG[:2] + b"\xff\xe1\0\x1b" + JPEG + JPEG[2:-2], "damaged"),  # with a whole thumbnail
        (GIF[:-4], "damaged"),
        (png(1, 9000), "1 by 9000"),
        (png() + bytes(4_000_000), "over 3,750,000"),
        (PDF + bytes(24_000_000), "over 24,000,000"),
        (b"PK\3\4\0", "a file of this kind"),
        (b"", "empty"),
        (WAV, "takes no audio"),
    ],
    ids=range(10),
)
def test_h10_what_the_model_cannot_take_is_refused_before_any_request(root, workspace, data, cause):
    with pytest.raises(InputError, match=f"file.bin: .*{cause}"):
        send(root, workspace, data, inputs={"image", "pdf"})


def test_h10_read_leaves_a_note_for_an_image_that_no_provider_takes(root, workspace):
    write_agent(root, "agent", tools="read")
    (workspace / "tall.png").write_bytes(png(1, 9000))
    played = play(root, [call("read", path="tall.png"), "ok"])
    assert played.result.status == "completed" and "9000" in played.tool_results[0].text
