import random

import pytest

from ergo_runtime.errors import ProviderError
from ergo_runtime.providers.sse import MAX_EVENT_BYTES, ErrorData, EventSplitter


def split(pieces):
    splitter = EventSplitter()
    return [event for piece in pieces for event in splitter.feed(piece)] + splitter.finish()


@pytest.mark.parametrize(
    ("data", "events"),
    [
        (b"data: a\n\ndata:b\r\rdata:  c\r\n\r\n", [b"a", b"b", b" c"]),
        (b"data: a\ndata\ndata: b\n\n", [b"a\n\nb"]),
        (b"\xef\xbb\xbfdata: a\n\n", [b"a"]),
        (b": hello\n\n\n\nid: 1\nretry: 5\nevent: x\ndata: a\n: data: b\n\n", [b"a"]),
        (b"event: ping\ndata: {}\n\ndata: \n\ndatum: a\n\n", []),
        (b"data: a\n\ndata: b", [b"a", b"b"]),
    ],
)
def test_fields_and_line_endings(data, events):
    assert split([data]) == events


def test_error_events_are_marked():
    events = split([b"event: error\ndata: a\n\nerror: b\n\ndata: c\n\n"])
    assert [(event, isinstance(event, ErrorData)) for event in events] == [
        (b"a", True),
        (b"b", True),
        (b"c", False),
    ]


def test_s11_any_cutting_gives_the_events_that_were_sent():
    chance = random.Random(11)
    for _ in range(1000):
        sent, data = [], ""
        for _ in range(chance.randrange(1, 6)):
            ending = chance.choice(["\n", "\r", "\r\n"])
            lines = [
                "x" + "".join(chance.choices("a :é😀\u2028\u2029\x85\x0b\x0c\x1c", k=4))
                for _ in range(chance.randrange(1, 3))
            ]
            sent.append("\n".join(lines).encode())
            fields = [f"data:{chance.choice(['', ' '])}{line}" for line in lines]
            for extra in chance.sample([": comment", "event: x", "id: 7"], chance.randrange(3)):
                fields.insert(chance.randrange(len(fields) + 1), extra)
            data += ending.join(fields) + ending * chance.randrange(2, 5)
        raw = data.encode()
        cuts = sorted(chance.choices(range(len(raw) + 1), k=chance.choice([0, 3, len(raw) * 2])))
        assert split(raw[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)) == sent


def test_an_event_is_given_as_soon_as_it_ends():
    splitter = EventSplitter()
    pieces = [b"data: a\r\n", b"\r", b"\ndata: b\n", b"\n"]
    assert [splitter.feed(piece) for piece in pieces] == [[], [b"a"], [], [b"b"]]


def test_a_long_line_in_small_pieces():
    assert split([b"data: ", *[b"x" * 16] * 2**17, b"\n\n"]) == [b"x" * 2**21]


def test_an_endless_event_is_refused():
    with pytest.raises(ProviderError, match="over 32 MiB"):
        split([b"data: ", *[b"x" * 2**20] * (MAX_EVENT_BYTES >> 20)])
