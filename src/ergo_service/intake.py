"""From a caller's request to a queued run, within the server's ceiling."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, select

from ergo_runtime.budget import Budget
from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import InputError
from ergo_runtime.messages import Message, Part
from ergo_runtime.resources.team import find_profile
from ergo_runtime.sessions.entries import FORMAT_VERSION, Header
from ergo_runtime.shapes import shape_of

from .callers import Caller
from .errors import NotFound
from .hosting import PLAIN_MODEL
from .records import Job, Kind
from .roster import roster_of
from .service import Service
from .storage import attachments, runs, submitting
from .storage.submitting import Accepted, Submission
from .storage.tables import sessions

if TYPE_CHECKING:
    from .api.bodies import NewRun


def new_header(service: Service, owner: str, workspace: str) -> Header:
    folder = service.workspaces.folder(owner, workspace)
    return Header(format="ergo", version=FORMAT_VERSION, id=os.urandom(8).hex(), cwd=folder)


def visible_session(db: Connection, session_id: str, caller: Caller) -> Any:
    row = db.execute(select(sessions).where(sessions.c.id == session_id)).first()
    if row is None or not caller.sees(row.owner):
        raise NotFound("session", session_id)
    return row


class Carried(NamedTuple):
    """What a request brings with it, in place of a session and uploads."""

    past: Sequence[Message] = ()
    parts: tuple[Part, ...] = ()


_NOTHING = Carried()
_checking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


async def submit(
    service: Service,
    caller: Caller,
    asked: "NewRun",
    key: str = "",
    carried: Carried = _NOTHING,
    *,
    is_local: bool = False,
) -> Accepted:
    """`key` is the idempotency key. The run is durable once this returns."""
    database, keyed = service.database, {}
    if key:
        request = msgspec.json.encode((asked.model_dump(), carried), order="sorted")
        keyed = {
            "idempotency": _digest(f"{caller.name} {key}".encode()),
            "fingerprint": _digest(request),
        }
    try:
        submission = await _submission(service, caller, asked, carried, is_local)
    except InputError:  # what was good when it was first sent may not be now
        if keyed and (
            first := await database.read(lambda db: submitting.earlier(db, *keyed.values()))
        ):
            return Accepted(first, False)
        raise
    submission.run.update(keyed)
    accepted: Accepted = await database.batch(submitting.submit, submission, size=submission.size)
    await service.queue.wake(accepted.run.session_id, accepted.run.caller)
    return accepted


async def _submission(
    service: Service, caller: Caller, asked: "NewRun", carried: Carried, is_local: bool
) -> Submission:
    owner, header, session, session_id = caller.name, None, None, asked.session_id or ""
    if session_id:
        session = await service.database.read(lambda db: visible_session(db, session_id, caller))
        owner = session.owner
        if asked.workspace not in (None, session.workspace):
            raise InputError("A session keeps its workspace.", "Leave `workspace` out.")
    else:
        header = new_header(service, owner, asked.workspace or "")
        session_id, header.imported = header.id, len(carried.past)
    if asked.after is not None and asked.after > (last := session.seq if session else 0):
        raise InputError(f"The session has no entry {asked.after}.", f"Its last is {last}.")
    target: tuple[Kind, str] | None = ("graph", asked.graph) if asked.graph else None
    if session and not (target or asked.agent):
        target = await service.database.read(lambda db: runs.last_target(db, session_id))
        if not target and session.agent:  # a fork, which has no runs of its own yet
            offer = (await roster_of(service.hosting)).find(session.agent, None, external=True)
            target = "graph" if offer.graph else "agent", session.agent
    if asked.output_schema is not None:
        await _try_schema(caller, asked.output_schema)
    model = service.hosting.model_within(caller, asked.model, is_local)
    job = _job(service, asked, owner, target, *model)
    job = replace(job, parts=carried.parts) if carried.parts else job
    files: list[Part] = []
    if job.attachments:
        read = partial(attachments.stand_ins, owner=owner, keys=job.attachments)
        files = await service.database.read(read)
    _check(service, job, files)
    hooks, notes = " ".join(service.config.hooks), msgspec.json.encode(asked.metadata)
    run = runs.new_row(session_id, owner, job, hooks, notes)
    past = await in_thread(lambda: submitting.past_of(carried.past)) if carried.past else None
    return Submission(
        run, header, asked.workspace or "", service.config.max_queue, past, job.attachments
    )


def _job(
    service: Service,
    asked: "NewRun",
    owner: str,
    chosen: tuple[Kind, str] | None,
    model: str | None,
    base_url: str | None,
) -> Job:
    hosting = service.hosting
    kind, target = chosen or ("agent", asked.agent or hosting.default_agent())
    if kind == "agent" and target == PLAIN_MODEL.name:
        kind = "model"
    elif kind == "agent":
        target = find_profile(target, hosting.host.roots)[1].name
    isolated = service.workspaces.isolates(owner)
    return Job(
        kind=kind,
        target=target,
        prompt=asked.prompt,
        literal=asked.literal,
        attachments=tuple(asked.attachments),
        model=model,
        base_url=base_url,
        thinking=asked.thinking,
        policy=hosting.policy_within(asked.permission_mode, asked.deny, isolated),
        budget=hosting.budget_within(Budget(**dict(asked.budget))),
        plan=asked.plan,
        output_schema=asked.output_schema,
        after=asked.after,
    )


def _check(service: Service, job: Job, files: list[Part]) -> None:
    """An instance that only serves the API may have no keys, and leaves the rest to a worker."""
    hosting = service.hosting
    entry = hosting.entry(job)
    if service.works:
        hosting.runtime.check(entry, job.prompt, **hosting.options(job, files))
        return
    if not (job.prompt.strip() or files or job.parts or job.kind == "graph"):
        raise InputError("The prompt is empty.", "Say what the agent should do.")


async def _try_schema(caller: Caller, schema: dict[str, Any]) -> None:
    """A hostile one takes a second of another process, so each caller has one checked at a time."""
    async with _checking.setdefault(caller.name, asyncio.Lock()):
        await in_thread(lambda: shape_of(schema))


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()
