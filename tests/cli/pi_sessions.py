"""Seeded sessions in Pi's format, with every kind of entry and some that nobody knows."""

import json
import random

from ergo_agent.exporting.importing import import_session
from ergo_agent.exporting.pi_export import pi_lines

from ..core.session_kit import WORDS

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
USAGE = {"input": 5, "output": 2, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": 0.25}}


class PiSession:
    def __init__(self, **header):
        self.header = {"type": "session", "version": 3, "id": "u-u-i-d", "cwd": "/there", **header}
        self.entries, self.path = [], []

    def add(self, kind, **fields):
        key, parent = f"{len(self.entries) + 1:08x}", self.path[-1]["id"] if self.path else None
        link = {"id": key, "parentId": parent, "timestamp": "2026-01-02T03:04:05.678Z"}
        self.entries.append({"type": kind, **link, **fields})
        self.path.append(self.entries[-1])
        return key

    def say(self, role, content, **fields):
        if role == "assistant":
            fields = {"provider": "p", "model": "m", "usage": USAGE, "stopReason": "stop", **fields}
        return self.add("message", message={"role": role, "content": content, **fields})

    def go_to(self, key):
        by_id, self.path = {entry["id"]: entry for entry in self.entries}, []
        while key:
            self.path.insert(0, by_id[key])
            key = by_id[key]["parentId"]

    def save(self, path):
        path.write_text("".join(f"{json.dumps(line)}\n" for line in [self.header, *self.entries]))
        return path


def text(words):
    return [{"type": "text", "text": words}]


def role_of(entry):
    return entry.get("message", {}).get("role")


def random_session(seed, steps=30):
    """Every text has a number of its own."""
    dice, pi = random.Random(seed), PiSession(later={"field": seed})
    count = iter(range(10**6))

    def words():
        return f"{dice.choice([*WORDS, chr(0xD83D)])} #{next(count)}#"

    for _ in range(steps):
        whole = [entry for entry in pi.path if role_of(entry) != "toolResult"]
        match dice.randrange(14):
            case 0 | 1:
                picture = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
                pi.say("user", dice.choice([words(), [*text(words()), picture]]), later=2**70)
            case 2:
                stop = dice.choice(["stop", "length", "error", "aborted"])
                pi.say("assistant", text(words()), stopReason=stop)
            case 3:
                key = f"call|{next(count)}"
                calling = {"type": "toolCall", "id": key, "name": "t", "arguments": {"n": 1.0}}
                caller = pi.say("assistant", [*text(words()), calling], stopReason="toolUse")
                if dice.random() < 0.3:
                    pi.add("custom", customType="aside")
                    pi.go_to(caller)
                pi.say("toolResult", text(words()), toolCallId=key, toolName="t", isError=False)
            case 4:
                hidden = dice.random() < 0.3
                ran = {"command": words(), "output": words(), "excludeFromContext": hidden}
                pi.add("message", message={"role": "bashExecution", "exitCode": 1, **ran})
            case 5:
                pi.add("custom_message", customType="x", content=words(), display=False)
            case 6 if pi.entries:
                pi.go_to(dice.choice([None, *(entry["id"] for entry in pi.entries[-9:])]))
                if dice.random() < 0.5:
                    pi.add("branch_summary", fromId=pi.entries[-1]["id"], summary=words())
            case 7 if whole:
                kept = dice.choice(
                    [*(entry["id"] for entry in whole), f"{len(pi.entries) + 1:08x}"]
                )
                pi.add("compaction", summary=words(), firstKeptEntryId=kept, tokensBefore=9)
            case 8 | 9 if plain := [
                entry
                for entry in pi.path
                if entry["type"] in ("message", "custom_message")
                and role_of(entry) not in ("system", "bashExecution")
                and entry.get("message", {}).get("stopReason") != "toolUse"
            ]:
                change = dice.choice([None, {"content": words()}, {"content": text(words())}])
                pi.add("context_edit", targetId=dice.choice(plain[-3:])["id"], replacement=change)
            case 10:
                pi.say("system", "", sections={"preamble": "You are Pi."})
            case 11:
                pi.add("session_info", name=words())
            case _:
                kind = dice.choice(["label", "model_change", "usage", "run_started", "later"])
                pi.add(kind, seq=1, thread=7, spec={"baseUrl": "x"})
    return pi


def take_in(store, path):
    return import_session(store, path, path.parent).id


def give_out(store, session, path):
    path.write_bytes(b"".join(pi_lines(store.read_sync(session), store.lines(session))))
    return path
