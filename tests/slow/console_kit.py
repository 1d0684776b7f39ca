"""A service for the chat's tests: a model that can stop in mid-reply, and a few agents."""

import json
import struct
import threading
import zlib
from collections import defaultdict
from contextlib import contextmanager

from playwright.sync_api import expect

from ..conftest import Ergo
from ..core.acp_kit import Peer
from ..core.model_server import CHAT, END, HEAD, chunk
from ..service.kit import Puppet, Server, prepare, script

GRAPH = """
description: Draft, then review.
nodes:
  draft: {agent: helper, next: review, on_error: rescue}
  review: {agent: helper, input: Review it.}
  rescue: {agent: helper}
"""
STEPS = [
    {"content": "Read the code", "status": "completed", "priority": "low"},
    {"content": "Fix the bug", "status": "in_progress", "priority": "high"},
]
COMMANDS = [{"name": "web", "description": "Search the web"}]
OUTSIDER = [
    ["update", "plan", {"entries": STEPS}],
    ["update", "available_commands_update", {"availableCommands": COMMANDS}],
    ["update", "tool_call", {"toolCallId": "t", "title": "Grep for bugs", "status": "completed"}],
    ["say", "The outsider has spoken."],
]


def held(before, gate, after, thinking=""):
    """A step that says `before`, and says `after` once `Stage.open(gate)` is called."""
    return {"before": before, "gate": gate, "after": after, "thinking": thinking}


class Stage(Puppet):
    def __init__(self):
        super().__init__()
        self.gates = defaultdict(threading.Event)

    def open(self, gate):
        self.gates[gate].set()

    def play(self, step, place):
        if isinstance(step, dict) and "gate" in step:
            return self.in_two_parts(**step)
        return super().play(step, place)

    def in_two_parts(self, before, gate, after, thinking):
        yield HEAD + chunk(*CHAT.start(), *CHAT.thinking(thinking), *CHAT.text(before))
        self.gates[gate].wait(100)
        usage = {"choices": [], "usage": {"prompt_tokens": 1200, "completion_tokens": 34}}
        yield chunk(*CHAT.text(after), usage, *CHAT.end()) + END


@contextmanager
def staged(folder, *flags, model=None):
    ergo = Ergo(folder.resolve())
    with model or Stage() as stage:
        arguments = (*prepare(ergo, stage), "--allow", "bash", *flags)
        (ergo.home / "root/graphs").mkdir()
        (ergo.home / "root/graphs/article.yaml").write_text(GRAPH)
        (templates := ergo.home / "root/prompts/templates").mkdir(parents=True)
        (templates / "greet.md").write_text("---\ndescription: Say hello\n---\nHi $1")
        peer = Peer(folder / "peer", OUTSIDER)
        settings = {"ergo": {"externalAgents": {"outsider": peer.entry}}}
        ergo.config.mkdir(parents=True, exist_ok=True)
        (ergo.config / "settings.json").write_text(json.dumps(settings))
        with Server(ergo, *arguments) as server:
            server.ergo, server.arguments, server.model, server.peer = ergo, arguments, stage, peer
            yield server


def box(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def await_sending(page):
    """A reply can be shown before the send is acknowledged, and until then no other is taken."""
    expect(page.locator(".composer [aria-busy]")).to_have_count(0)


def say(page, text, key="Enter"):
    await_sending(page)
    box(page).fill(text)
    box(page).press(key)


def act(page, *steps):
    say(page, script(*steps))


def replies(page):
    return page.get_by_role("region", name="Conversation").locator(".reply > .markdown")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def png(side=48):
    def part(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\x20\x90\x70" * side) * side)
    return b"\x89PNG\r\n\x1a\n" + part(b"IHDR", header) + part(b"IDAT", pixels) + part(b"IEND", b"")
