"""What this process counts for Prometheus. No label's value comes from a request."""

from collections.abc import Sequence

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from ergo_runtime.messages import AssistantMessage, Usage
from ergo_runtime.sessions.entries import EntryBase, MessageAdded, Spent
from ergo_runtime.sessions.session import PROGRAM

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)

requests = Counter(
    "ergo_http_requests", "Requests answered.", ["method", "route", "status"], registry=REGISTRY
)
request_seconds = Histogram(
    "ergo_http_request_seconds",
    "Time until the reply's headers.",
    ["route"],
    buckets=_SECONDS,
    registry=REGISTRY,
)
open_streams = Gauge("ergo_open_streams", "Event streams that are open.", registry=REGISTRY)
active_runs = Gauge("ergo_active_runs", "Runs that this process is advancing.", registry=REGISTRY)
run_outcomes = Counter(
    "ergo_run_outcomes", "Times that a run came to rest here.", ["status"], registry=REGISTRY
)
commit_size = Histogram(
    "ergo_commit_group_size",
    "Writes that shared a commit.",
    buckets=(1, 2, 5, 10, 25, 50, 100, 250, 500),
    registry=REGISTRY,
)
commit_seconds = Histogram(
    "ergo_commit_seconds", "Time for a group's transaction.", buckets=_SECONDS, registry=REGISTRY
)
_tokens = Counter("ergo_tokens", "Tokens of models' replies.", ["kind"], registry=REGISTRY)
_TOKENS = {kind: _tokens.labels(kind) for kind in ("input", "output", "cache_read", "cache_write")}
_cost = Counter("ergo_cost_dollars", "What those replies cost, where known.", registry=REGISTRY)
_unpriced = Counter("ergo_unpriced_replies", "Replies of unknown cost.", registry=REGISTRY)


def count_spending(entries: Sequence[EntryBase]) -> None:
    """From the log, which also has summaries and the requests that were broken off."""
    for entry in entries:
        match entry:
            case MessageAdded(message=AssistantMessage() as reply) if reply.model != PROGRAM:
                _count(reply.usage, reply.cost)
            case Spent():
                _count(entry.usage, entry.cost)


def _count(usage: Usage | None, cost: float | None) -> None:
    for kind, counter in _TOKENS.items():
        if (count := getattr(usage, kind, 0)) > 0:
            counter.inc(count)
    if cost is None:
        _unpriced.inc()
    elif cost > 0:
        _cost.inc(cost)
