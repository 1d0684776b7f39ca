"""What goes over a stream: the core's events, the service's own, and their bytes."""

from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from ergo_runtime import events
from ergo_runtime.permissions.policy import Mode

from ..records import Ending, RunInfo, Shown

UNLOGGED = "+"
"""Ends the id of a result that the log lacks, so that a reconnecting client shows it has had it."""


class PromptPart(Shown):
    """A file that came with a prompt."""

    index: int
    """For `/v1/sessions/{id}/entries/{seq}/parts/{index}`."""
    type: Literal["text", "image", "file"]
    mime_type: str
    name: str


class Prompted(events.RunStarted, tag="run_started"):
    """A run has begun. `prompt` is without the text of its attachments."""

    attachments: list[PromptPart]
    parent: int
    """The `after` with which an edited prompt takes this one's place."""


class Branched(Shown, tag="branched"):
    """The conversation goes on from entry `to`. A run that was under way there is over."""

    seq: int
    to: int


class Undone(Shown, tag="undone"):
    """The agent's changes to these files were taken back."""

    seq: int
    paths: tuple[str, ...]


class ModeChanged(Shown, tag="mode_changed"):
    """The run's permission mode from here on."""

    run_id: str
    seq: int
    mode: Mode


class RunChanged(Shown, tag="run_changed"):
    """A change that the log lacks: the run is queued, or has ended without a worker's word."""

    run: RunInfo


class StreamFailed(Shown, tag="stream_failed"):
    """The log can't be read beyond here, and the stream ends."""

    message: str


Own = Branched | Undone | ModeChanged | RunChanged | StreamFailed


class Frame(NamedTuple):
    data: bytes
    """As it is sent. Every reader shares it."""
    event: events.Event | None = None
    seq: int = 0
    """0 unless it comes from the log."""
    run_id: str = ""
    """The run whose own stream has it."""

    @property
    def json(self) -> memoryview:
        return memoryview(self.data)[self.data.index(b"{") : -2]


KEEP_ALIVE = Frame(b":\n\n")


def durable(shown: events.Event | Own, seq: int, at: datetime | None, run_id: str) -> Frame:
    return Frame(_stamped(shown, str(seq), at), _core(shown), seq, run_id)


def transient(shown: events.Event | Own, run_id: str = "") -> Frame:
    return Frame(b"data: %b\n\n" % msgspec.json.encode(shown), _core(shown), 0, run_id)


def unlogged_result(run: RunInfo, seq: int) -> Frame:
    """For a run at rest, of which the log has no last word."""
    ending = {name: getattr(run, name) for name in Ending.__struct_fields__}
    known = {"run_id": run.id, "session_id": run.session_id, "status": run.status, "seq": seq}
    result = events.Result(**ending, **known, agents=(run.agent,), thread=0)  # type: ignore[arg-type]
    return Frame(_stamped(result, f"{seq}{UNLOGGED}", run.updated_at), result, 0, run.id)


def rest_of(told: events.Result | RunInfo) -> tuple[str, str | None]:
    """The same for a result and a run's row if they tell of the same rest."""
    return "throttled" if told.retry_at else told.status, told.error


def _stamped(shown: events.Event | Own, key: str, at: datetime | None) -> bytes:
    fields, time = msgspec.json.encode(shown)[:-1], msgspec.json.encode(at)
    return b'id: %b\ndata: %b,"at":%b}\n\n' % (key.encode(), fields, time)


def _core(shown: events.Event | Own) -> events.Event | None:
    return None if isinstance(shown, Shown) else shown
