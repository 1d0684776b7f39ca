"""What has changed in any number of sessions, found with a few queries for all of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Row, Select, and_, bindparam, func, or_, select

from ..records import ACTIVE, RunInfo
from ..storage import runs
from ..storage.tables import entries, relay, sessions
from ..storage.tables import runs as run_table
from .replaying import PAGE_ENTRIES

_ENDLESS = 2**62
_KEYS_AT_ONCE = 1000
_ENTRIES_AT_ONCE = 1000
"""They are folded on the event loop."""

_STATES = select(*sessions.c["id", "seq", "token", "status", "updated", "run_id"]).where(
    sessions.c.id.in_(bindparam("keys", expanding=True))
)
# With its session's `seq` from the same moment, which places a change among the entries.
RUNS = select(*runs.SHOWN, sessions.c.seq).join(sessions, sessions.c.id == run_table.c.session_id)
_UNSETTLED = RUNS.where(
    run_table.c.session_id == bindparam("key"),
    or_(run_table.c.status.in_(ACTIVE), run_table.c.id == sessions.c.run_id),
)
_LAST_RUN = select(func.max(run_table.c.number)).where(run_table.c.session_id == bindparam("key"))

Span = tuple[str, int, int]
"""A session, and the numbers that are wanted: above the first, and up to the second."""


class RunAt(NamedTuple):
    run: RunInfo
    number: int
    seq: int

    @staticmethod
    def of(row: Any) -> "RunAt":
        return RunAt(runs.info_of(row._mapping), row.number, row.seq)


class Known(NamedTuple):
    """How far a feed has got."""

    seq: int
    wants_entries: bool
    stamp: object
    """Of its session's row, when the runs were last read."""
    runs_after: int
    relay_after: int
    own_token: int
    """Of the last lease under which this process advanced the session."""


@dataclass(slots=True)
class News:
    state: Row[Any]
    bodies: list[bytes] = field(default_factory=list)
    runs: list[RunAt] | None = None
    relayed: list[Row[Any]] | None = None
    """None unless another process advances the session."""


def stamp_of(state: Row[Any]) -> object:
    return state.updated, state.status


def unsettled_runs(db: Connection, session_id: str) -> tuple[list[RunAt], int]:
    """Those that can still change, and the number of the session's last run."""
    last = db.scalar(_LAST_RUN, {"key": session_id}) or 0
    return [RunAt.of(row) for row in db.execute(_UNSETTLED, {"key": session_id})], last


def by_keys(db: Connection, query: Select[Any], keys: Sequence[str]) -> Iterator[Row[Any]]:
    for at in range(0, len(keys), _KEYS_AT_ONCE):
        yield from db.execute(query, {"keys": keys[at : at + _KEYS_AT_ONCE]}).all()


def news(
    db: Connection, known: dict[str, Known], is_held: Callable[[str], object]
) -> dict[str, News]:
    """A session that is missing has been deleted."""
    found = {state.id: News(state) for state in by_keys(db, _STATES, list(known))}
    logs, moved, remote = list[Span](), list[Span](), list[Span]()
    room = _ENTRIES_AT_ONCE
    for key, one in found.items():
        had, state = known[key], one.state
        if had.wants_entries and (count := min(state.seq - had.seq, PAGE_ENTRIES, room)) > 0:
            logs.append((key, had.seq, had.seq + count))
            room -= count
        if stamp_of(state) != had.stamp:
            moved.append((key, had.runs_after, _ENDLESS))
            one.runs = []
        # The last words of a run that has just ended may still be there.
        under_way = state.status == "running" or (had.relay_after and state.seq > had.seq)
        if under_way and state.token != had.own_token and not is_held(key):
            remote.append((key, had.relay_after, _ENDLESS))
            one.relayed = []
    for row in _within(db, "entries", logs):
        found[row.session_id].bodies.append(row.body)
    for row in _within(db, "runs", moved):
        found[row.session_id].runs.append(RunAt.of(row))  # type: ignore[union-attr]
    # After the entries, so that nothing that came before one of them is missed.
    for row in _within(db, "relay", remote):
        found[row.session_id].relayed.append(row)  # type: ignore[union-attr]
    return found


_SOURCES: dict[str, tuple[Select[Any], Column[Any]]] = {
    "entries": (select(entries), entries.c.seq),
    "runs": (RUNS, run_table.c.number),
    "relay": (select(relay), relay.c.number),
}


def _within(db: Connection, source: str, spans: list[Span]) -> Iterator[Row[Any]]:
    """Spans are padded to a few sizes, so that each statement is compiled once."""
    for at in range(0, len(spans), 64):
        some = spans[at : at + 64]
        size = next(size for size in (1, 8, 64) if size >= len(some))
        values: dict[str, object] = {}
        for place, span in enumerate(some + [("", 0, 0)] * (size - len(some))):
            values |= dict(zip((f"key{place}", f"low{place}", f"high{place}"), span, strict=True))
        rows = db.execute(_statement(source, size), values).all()
        # An ORDER BY would tempt the planner away from the session's index.
        yield from sorted(rows, key=lambda row: getattr(row, _SOURCES[source][1].name))


@cache
def _statement(source: str, size: int) -> Select[Any]:
    query, number = _SOURCES[source]
    key = number.table.c.session_id
    spans = (
        and_(
            key == bindparam(f"key{n}"),
            number > bindparam(f"low{n}"),
            number <= bindparam(f"high{n}"),
        )
        for n in range(size)
    )
    return query.where(or_(*spans))
