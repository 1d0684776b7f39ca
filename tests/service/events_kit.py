"""Reading streams, and replies that put them to the test."""

import threading
from contextlib import contextmanager
from itertools import islice

from ..core.model_server import CHAT, END, HEAD, chunk


def read(api, path, last=None, count=None):
    with api.events(path, {} if last is None else {"Last-Event-ID": str(last)}) as events:
        return list(islice(events, count))


def up_to(events, wanted):
    seen = []
    for event in events:
        seen.append(event)
        if wanted(event):
            return seen
    raise AssertionError(seen)


@contextmanager
def halting(puppet, monkeypatch):
    """Each reply is "one two three", and halts before its last word until the event is set."""
    go_on = threading.Event()

    def play(*_):
        yield HEAD + chunk(*CHAT.start(), *CHAT.text("one ", "two "))
        go_on.wait(100)
        yield chunk(*CHAT.text("three"), *CHAT.end()) + END

    monkeypatch.setattr(puppet, "play", play)
    try:
        yield go_on
    finally:
        go_on.set()


def is_halfway(event):
    return event["type"] == "text_delta" and "two" in event["text"]


def overfill(api, puppet, monkeypatch, session):
    """More events than a socket's buffers hold."""
    monkeypatch.setattr(puppet, "play", lambda *_: CHAT.says("word " * 200_000))
    for _ in range(5):
        assert api.run("x", sessionId=session, after=0)["status"] == "completed"
