"""Steering and follow-ups that are sent again with their idempotency key."""

from hashlib import sha256

import msgspec
from sqlalchemy import Connection

from ergo_runtime.sessions.entries import MessageAdded

from ..callers import Caller
from . import logs, steering


def message_id(run_id: str, key: str, text: str, follow_up: bool) -> str:
    return sha256(msgspec.json.encode([run_id, key, ascii(text), follow_up])).hexdigest()[:16]


def has_arrived(db: Connection, run_id: str, caller: Caller, message: str) -> bool:
    run = steering.visible(db, run_id, caller)
    # In this order, as a message is in the log before it leaves the inbox.
    if any(one.id == message for one in logs.waiting(db, run.session_id)):
        return True
    since = logs.tail(db, run.session_id, run.first_seq) if run.first_seq else []
    return any(isinstance(entry, MessageAdded) and entry.posted == message for entry in since)
