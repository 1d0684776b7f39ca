"""What probes and Prometheus ask for."""

import asyncio
from collections.abc import Iterator
from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from ergo_runtime.errors import StoreError

from .. import metrics
from ..errors import Unavailable
from ..readiness import PATIENCE_SECONDS
from ..records import Shown
from ..service import Service
from ..storage.backlog import Backlog, backlog
from .context import Reading
from .replies import Json, returns

router = APIRouter(tags=["operations"])


class Health(Shown):
    status: Literal["ok"] = "ok"


@router.get("/healthz", **returns(Health))
async def check_health() -> Json:
    """The process answers. It needs no token."""
    return Json(Health())


@router.get("/readyz", **returns(Health))
async def check_readiness(request: Request) -> Json:
    """503 while the database or the queue is out of reach, and in a drain. It needs no token."""
    service: Service = request.app.state.service
    if service.draining:
        raise Unavailable("This instance is shutting down.", "Use another.", code="draining")
    if failing := await service.readiness.failing():
        cause = f"Not available: the {' and the '.join(failing)}."
        raise Unavailable(cause, "The log has the cause.", code=failing[0])
    return Json(Health())


@router.get("/metrics", **returns(str, media_type="text/plain"))
async def read_metrics(call: Reading) -> Response:
    """In Prometheus's text format, for any valid token."""
    try:
        waiting = await asyncio.wait_for(call.service.database.read(backlog), PATIENCE_SECONDS)
    except (StoreError, TimeoutError):
        waiting = None  # the process's own figures matter most just then
    metrics.active_runs.set(len(call.service.worker.running))
    text = generate_latest(metrics.REGISTRY) + generate_latest(_Shared(waiting))
    return Response(text, media_type="text/plain; version=0.0.4")


class _Shared:
    """The figures that are the same from every instance."""

    def __init__(self, waiting: Backlog | None) -> None:
        self._waiting = waiting

    def collect(self) -> Iterator[Metric]:
        waiting = self._waiting
        yield GaugeMetricFamily("ergo_database_up", "It answered.", int(waiting is not None))
        if waiting is None:
            return
        yield _by("status", "ergo_runs", "Runs that have not ended.", waiting.runs)
        yield GaugeMetricFamily("ergo_queue_depth", "Sessions awaiting a worker.", waiting.sessions)
        yield GaugeMetricFamily("ergo_queue_age_seconds", "The longest wait.", waiting.seconds)
        yield _by("state", "ergo_outbox_messages", "Webhooks not delivered.", waiting.webhooks)


def _by(label: str, name: str, text: str, counts: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(name, text, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
