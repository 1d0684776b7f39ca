"""Webhook messages, written in the transaction of the change that they tell of."""

import os
import time
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, insert

from ..records import moment
from .tables import outbox


def announce(db: Connection, run: Row[Any], kind: str, data: object) -> None:
    if not run.hooks:
        return
    now = time.time()
    body = msgspec.json.encode({"type": kind, "timestamp": moment(now), "data": data})
    shared = {"run_id": run.id, "kind": kind, "body": body, "created": now}
    waiting = {"state": "pending", "attempts": 0, "due": now}
    for hook in run.hooks.split():
        key = f"msg_{os.urandom(12).hex()}"
        db.execute(insert(outbox), {"id": key, "hook": hook, **shared, **waiting})
