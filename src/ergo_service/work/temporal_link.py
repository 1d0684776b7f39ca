"""The connection to Temporal, and the names by which this deployment's work goes there."""

import asyncio
import logging
import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import Connection, insert, select
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    Runtime,
    TelemetryConfig,
    TelemetryFilter,
)
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from ergo_runtime.errors import InputError, StoreError

from ..config import Config
from ..errors import Unavailable
from ..storage.database import Database
from ..storage.tables import deployment
from .temporal_workflow import SIGNAL, WORKFLOW

_CONNECT_SECONDS = 15
_CALL_TIMEOUT = timedelta(seconds=5)
_STEP_TIMEOUT = timedelta(seconds=3)
"""For a workflow's step, which a frozen worker's open poll may have swallowed."""
_KINDS = (TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY)


class Link:
    def __init__(self, client: Client, config: Config) -> None:
        self.client, self._config = client, config
        self.task_queue = ""
        """It ends in the database's id, so no other database's workers are given its tasks."""

    async def join(self, database: Database, *, may_found: bool) -> bool:
        """False if no instance has ever served from this database."""
        if may_found and not await database.read(_deployment):
            with suppress(StoreError):  # another instance was first
                await database.write(_found_deployment)
        if key := await database.read(_deployment):
            self.task_queue = f"{self._config.temporal_task_queue}-{key}"
        return bool(key)

    async def signal(self, session_id: str) -> None:
        await self.client.start_workflow(
            WORKFLOW,
            session_id,
            id=f"{self.task_queue}-{session_id}",
            task_queue=self.task_queue,
            start_signal=SIGNAL,
            task_timeout=_STEP_TIMEOUT,
            rpc_timeout=_CALL_TIMEOUT,
        )

    async def load(self) -> tuple[int, int]:
        """The tasks that wait for a worker, and the workers that have lately asked for one."""
        tasks, workers = 0, set[str]()
        for kind in _KINDS:
            request = DescribeTaskQueueRequest(
                namespace=self.client.namespace,
                task_queue=TaskQueue(name=self.task_queue),
                task_queue_type=kind,
                report_stats=True,
            )
            describe = self.client.workflow_service.describe_task_queue
            found = await describe(request, timeout=_CALL_TIMEOUT)
            tasks += found.stats.approximate_backlog_count
            workers.update(poller.identity for poller in found.pollers)
        return tasks, len(workers)

    async def check(self) -> None:
        namespace, address = self.client.namespace, self._config.temporal
        request = DescribeNamespaceRequest(namespace=namespace)
        try:
            await self.client.workflow_service.describe_namespace(request, timeout=_CALL_TIMEOUT)
        except RPCError as error:
            cause, fix = f"Temporal at {address} is not available: {error.message}.", ""
            if error.status == RPCStatusCode.NOT_FOUND:
                cause = f"Temporal at {address} has no namespace '{namespace}'."
                fix = "Create it, or set --temporal-namespace."
            elif error.status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED):
                fix = "Check ERGO_TEMPORAL_API_KEY, or the client certificate."
            raise Unavailable(cause, fix, code="temporal") from None


async def connect(config: Config) -> Link:
    host, _, port = config.temporal.rpartition(":")
    if not (host and port.isascii() and port.isdigit()) or "/" in host or "@" in host:
        raise InputError("--temporal takes HOST:PORT.", "For TLS, add --temporal-tls.")
    # Its own lines would not be JSON.
    forwarding = LogForwardingConfig(logging.getLogger("temporalio"))
    logs = LoggingConfig(TelemetryFilter("ERROR", "ERROR"), forwarding)
    connecting = Client.connect(
        config.temporal,
        namespace=config.temporal_namespace,
        api_key=config.temporal_api_key or None,
        tls=_tls(config),
        runtime=Runtime(telemetry=TelemetryConfig(logging=logs)),
    )
    try:
        link = Link(await asyncio.wait_for(connecting, _CONNECT_SECONDS), config)
    except (RuntimeError, ValueError, TimeoutError) as error:
        detail = str(error).removeprefix("Failed client connect: ")[:300] or "no answer"
        cause = f"Temporal at {config.temporal} can't be reached ({detail})."
        fix = "Check the address and the TLS options, and that it is running."
        raise InputError(cause, fix, code="temporal") from None
    try:
        await link.check()
    except Unavailable as error:
        raise InputError(error.cause, error.fix, code=error.code) from None
    return link


def _tls(config: Config) -> TLSConfig | bool:
    files = config.temporal_ca, config.temporal_cert, config.temporal_key
    if bool(config.temporal_cert) != bool(config.temporal_key):
        raise InputError("--temporal-cert and --temporal-key go together.", "Give both.")
    if not any(files):
        return config.temporal_tls or bool(config.temporal_api_key)
    authority, cert, key = (_read(path) if path else None for path in files)
    return TLSConfig(server_root_ca_cert=authority, client_cert=cert, client_private_key=key)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{error.strerror}.", "Name a PEM file.", path=path) from None


def _deployment(db: Connection) -> str | None:
    return db.scalars(select(deployment.c.id)).first()


def _found_deployment(db: Connection) -> None:
    db.execute(insert(deployment), {"number": 1, "id": os.urandom(6).hex()})
